"""Does `reqd_work_group_size` help, and which group size is fastest?"""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import pandas as pd

import workbench as wb
from workbench.operators.softmax.kernels import make_kernel
from workbench.operators.softmax.spaces import upstream_config

SHAPES = {
    "BERT": (4608, 384),
    "ViT": (2364, 197),
    "diffusion text": (32768, 77),
    "diffusion image": (16384, 4096),
    "ImageNet": (256, 1000),
    "Llama vocabulary": (8, 32000),
    "Qwen vocabulary": (8, 151936),
}
_ALSO_IN_F16 = ("BERT", "diffusion image", "Qwen vocabulary")
# A processor takes seconds over a GPU's row kernel at full size.
_MOST_PROCESSOR_ELEMENTS = 1 << 21
# The rule stops at what fits the device. In a group of 1024, a dynamic build needs more registers than NVIDIA has.
_LARGEST_UPSTREAM_GROUP = 512

_STATIC: dict[str, Any] = {}
# Each is a change to upstream's configuration, before and after. None is the winner of a search.
CHANGES: dict[str, tuple[dict[str, Any], dict[str, Any] | None]] = {
    "A/A control": (_STATIC, _STATIC),
    "reqd_work_group_size": (_STATIC, {"REQD": True}),
    "constant group size": ({"STATIC": False, "FIXED_GROUP": False}, {"STATIC": False}),
    "constant row length": ({"STATIC": False}, _STATIC),
    "tuning every parameter": (_STATIC, None),
}


def study(device: wb.Device, *, quick: bool, store: wb.FilePath | None) -> dict[str, pd.DataFrame]:
    """`group_sizes` has the row kernel's trials; `gains` has a paired comparison for each change and shape."""
    if device.language != "opencl":
        device = wb.find_device(None, "opencl")
    shapes = _shapes(device, quick)
    limited = replace(device, max_group_size=min(device.max_group_size, _LARGEST_UPSTREAM_GROUP))
    kernel_at = cache(partial(make_kernel, device))
    options: dict[str, Any] = {"device": device, "store": store}
    vectors = (1, 4) if device.kind == "gpu" and not quick else (1,)

    def row_kernel(**shape: Any) -> wb.Kernel:
        return kernel_at(**shape).where(
            lambda PATH, VEC, STATIC, REQD: PATH == "row" and VEC in vectors and STATIC > REQD
        )

    group_sizes = wb.sweep(row_kernel, shapes, **options).frame
    group_sizes["upstream_wg"] = [upstream_config(limited, cols)["WG"] for cols in group_sizes["cols"]]
    tuned = wb.sweep(kernel_at, shapes, budget=2 if quick else 8, **options)
    winners = {tuple(shape.values()): run.best for shape, run in zip(shapes, tuned.runs, strict=True)}

    def side(number: int, change: str, **shape: Any) -> wb.Variant:
        edit = CHANGES[change][number]
        config = winners[tuple(shape.values())] if edit is None else upstream_config(limited, shape["cols"]) | edit
        return kernel_at(**shape).variant(**config)

    gains = wb.compare(
        partial(side, 0),
        partial(side, 1),
        shapes=[{"change": change, **shape} for shape in shapes for change in CHANGES],
        device=device,
        limit_s=0.3 if quick or device.kind == "gpu" else 1.0,
    ).frame
    return {"group_sizes": _named(group_sizes), "gains": _named(gains)}


def _shapes(device: wb.Device, quick: bool) -> list[dict[str, Any]]:
    cases = [("ViT", "float32"), ("ImageNet", "float32")]
    if not quick:
        cases = [(name, "float32") for name in SHAPES] + [(name, "float16") for name in _ALSO_IN_F16]
    shapes = []
    for name, dtype in cases:
        rows, cols = SHAPES[name]
        rows = rows if device.kind == "gpu" else min(rows, _MOST_PROCESSOR_ELEMENTS // cols)
        shapes.append({"rows": rows, "cols": cols, "dtype": dtype})
    return shapes


def _named(frame: pd.DataFrame) -> pd.DataFrame:
    """By row length, which stays the same where a processor gets fewer rows."""
    return frame.assign(case=frame["cols"].map({cols: f"{name}, {cols}" for name, (_, cols) in SHAPES.items()}))
