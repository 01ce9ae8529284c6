"""Does `reqd_work_group_size` help, and which group size is fastest?"""

from functools import cache, partial
from typing import Any

import pandas as pd

import workbench as wb
from workbench.model.source import FilePath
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
# A processor takes seconds over a GPU's row kernel at full size.
_MOST_PROCESSOR_ELEMENTS = 1 << 21

_STATIC: dict[str, Any] = {}
# Each is a change to upstream's configuration, before and after.
CHANGES = {
    "A/A control": (_STATIC, _STATIC),
    "reqd_work_group_size": (_STATIC, {"REQD": True}),
    "constant group size": ({"STATIC": False, "FIXED_GROUP": False}, {"STATIC": False}),
    "constant row length": ({"STATIC": False}, _STATIC),
}
TUNING = "tuning every parameter"


def study(device: wb.Device, *, quick: bool, store: FilePath | None) -> dict[str, pd.DataFrame]:
    """`group_sizes` has the row kernel's trials; `gains` has a paired comparison for each change and shape."""
    if device.language != "opencl":
        device = wb.find_device(None, "opencl")
    shapes = _shapes(device, quick)
    kernel_at = cache(partial(make_kernel, device))
    options: dict[str, Any] = {"device": device, "store": store}
    vectors = (1, 4) if device.kind == "gpu" and not quick else (1,)

    def row_kernel(**shape: Any) -> wb.Kernel:
        return kernel_at(**shape).where(
            lambda PATH, VEC, STATIC, REQD: PATH == "row" and VEC in vectors and STATIC > REQD
        )

    def upstream(change: dict[str, Any], **shape: Any) -> wb.Variant:
        return kernel_at(**shape).variant(**upstream_config(device, shape["cols"]) | change)

    group_sizes = wb.sweep(row_kernel, shapes, **options).frame
    group_sizes["upstream_wg"] = [upstream_config(device, cols)["WG"] for cols in group_sizes["cols"]]
    tuned = wb.sweep(kernel_at, shapes, budget=2 if quick else 16, **options)
    winners = {tuple(shape.values()): run.best for shape, run in zip(shapes, tuned.runs, strict=True)}

    def winner(**shape: Any) -> wb.Variant:
        return kernel_at(**shape).variant(**winners[tuple(shape.values())])

    sides: dict[str, tuple[Any, Any]] = {
        name: (partial(upstream, before), partial(upstream, after)) for name, (before, after) in CHANGES.items()
    }
    sides[TUNING] = (partial(upstream, _STATIC), winner)
    limit_s = 0.3 if quick or device.kind == "gpu" else 1.0
    gains = pd.concat(
        wb.compare(a, b, shapes=shapes, device=device, limit_s=limit_s).frame.assign(change=name)
        for name, (a, b) in sides.items()
    )
    return {"group_sizes": _named(group_sizes), "gains": _named(gains.reset_index(drop=True))}


def _shapes(device: wb.Device, quick: bool) -> list[dict[str, Any]]:
    sizes = [SHAPES["ViT"], SHAPES["ImageNet"]] if quick else list(SHAPES.values())
    if device.kind != "gpu":
        sizes = [(min(rows, _MOST_PROCESSOR_ELEMENTS // cols), cols) for rows, cols in sizes]
    types = ["float32"] if quick else ["float32", "float16"]
    return [{"rows": rows, "cols": cols, "dtype": dtype} for dtype in types for rows, cols in sizes]


def _named(frame: pd.DataFrame) -> pd.DataFrame:
    """By row length, which stays the same where a processor gets fewer rows."""
    return frame.assign(case=frame["cols"].map({cols: f"{name}, {cols}" for name, (_, cols) in SHAPES.items()}))
