"""The softmax study: does `reqd_work_group_size` help, and which work-group size is fastest?

The notebook has a copy of each step, for the user to edit.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

import workbench as wb
from workbench.operators.catalog import Step, run_steps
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
# At full size, a CPU takes seconds to run a kernel that was written for a GPU.
_MOST_CPU_ELEMENTS = 1 << 21
# In a work-group of 1024, a dynamic-shape build needs more registers than an NVIDIA GPU has.
_LARGEST_OPENVINO_GROUP = 512


def study(device: wb.Device, *, quick: bool, store: wb.FilePath | None) -> dict[str, pd.DataFrame]:
    """Returns three tables.

    `group_sizes` has the row kernel's trials, `gains` a paired comparison for each change and shape, and `builds`
    whether the attribute changes the machine code.
    """
    if device.language != "opencl":
        device = wb.find_device(None, "opencl")
    cases = [("ViT", "float32"), ("ImageNet", "float32")]
    if not quick:
        cases = [(name, "float32") for name in SHAPES] + [(name, "float16") for name in _ALSO_IN_F16]
    shapes = [fitted(device, *SHAPES[name], dtype) for name, dtype in cases]
    limit = {"limit_s": 0.3 if quick or device.kind == "gpu" else 1.0}
    steps: list[Step] = [
        ("group_sizes", size_grid, {"vectors": (1, 4) if device.kind == "gpu" and not quick else (1,), "store": store}),
        ("gains", attribute_gain, limit),
        ("builds", attribute_builds, {}),
        ("gains", other_gains, {"budget": 2 if quick else 8, "store": store} | limit),
    ]
    tables = run_steps(device, [(table, step, {**shape, **more}) for shape in shapes for table, step, more in steps])
    # By row length, which stays the same where a CPU gets fewer rows.
    names = {cols: f"{name}, {cols}" for name, (_, cols) in SHAPES.items()}
    return {table: frame.assign(case=frame["cols"].map(names)) for table, frame in tables.items()}


def fitted(device: wb.Device | None, rows: int, cols: int, dtype: str = "float32") -> dict[str, Any]:
    """Returns the shape as it is for a GPU, and with fewer rows for a CPU."""
    rows = rows if device and device.is_gpu else max(1, min(rows, _MOST_CPU_ELEMENTS // cols))
    return {"rows": rows, "cols": cols, "dtype": dtype}


def openvino_config(device: wb.Device, cols: int) -> wb.Config:
    """Returns the configuration that OpenVINO's rule chooses for a static shape, without the attribute."""
    return upstream_config(replace(device, max_group_size=min(device.max_group_size, _LARGEST_OPENVINO_GROUP)), cols)


def attribute_gain(
    device: wb.Device,
    pool: wb.DevicePool,
    rows: int,
    cols: int,
    dtype: str,
    group_sizes: Sequence[int] = (),
    limit_s: float = 1.0,
) -> Iterator[pd.DataFrame]:
    """Compares softmax without and with the attribute at each work-group size, and last with itself."""
    kernel = make_kernel(device, rows, cols, dtype)  # add .with_source("mine.cl") to measure an edited copy
    rule: dict[str, Any] = openvino_config(device, cols)
    sizes = list(group_sizes) or [int(rule["WG"])]
    grid: dict[str, Any] = rule | {"WG": sizes, "REQD": [False, True]}
    kernel = kernel.replace(space=wb.Space(**grid))
    for size, required in [*((size, True) for size in sizes), (sizes[0], False)]:
        a, b = kernel.variant(WG=size, REQD=False), kernel.variant(WG=size, REQD=required)
        result = wb.compare(a, b, device=device, client=pool, limit_s=limit_s, family_size=len(sizes) + 1)
        yield result.frame.assign(change="reqd_work_group_size" if required else "A/A control", WG=size, **kernel.shape)


def attribute_builds(device: wb.Device, rows: int, cols: int, dtype: str) -> pd.DataFrame:
    """Sets the builds without and with the attribute side by side."""
    kernel, rule = make_kernel(device, rows, cols, dtype), openvino_config(device, cols)
    builds = wb.compare_builds(kernel.variant(**rule), kernel.variant(**rule | {"REQD": True}), device=device)
    facts = {"same_code": builds.same_code, "finding": builds.finding, "device": device.model, "driver": device.driver}
    return pd.DataFrame([kernel.shape | facts])


def size_grid(
    device: wb.Device,
    pool: wb.DevicePool,
    rows: int,
    cols: int,
    dtype: str,
    vectors: Sequence[int] = (1,),
    store: wb.FilePath | None = None,
    on_trial: Callable[[pd.DataFrame], bool] | None = None,
) -> pd.DataFrame:
    """Times the row kernel at every legal work-group size, for these numbers of elements in one load."""
    kernel = make_kernel(device, rows, cols, dtype)
    grid = kernel.where(lambda PATH, VEC, STATIC, REQD: PATH == "row" and VEC in vectors and STATIC and not REQD)
    run = wb.tune(grid, device=device, client=pool, store=store, on_trial=on_trial)
    return run.frame.assign(upstream_wg=openvino_config(device, cols)["WG"])


def other_gains(
    device: wb.Device,
    pool: wb.DevicePool,
    rows: int,
    cols: int,
    dtype: str,
    budget: int = 8,
    limit_s: float = 1.0,
    store: wb.FilePath | None = None,
) -> Iterator[pd.DataFrame]:
    """Compares OpenVINO's configuration before and after each of three other changes."""
    kernel, static = make_kernel(device, rows, cols, dtype), openvino_config(device, cols)
    dynamic = static | {"STATIC": False}
    tuned = wb.tune(kernel, budget=budget, device=device, client=pool, store=store).best
    changes = {
        "constant group size": (dynamic | {"FIXED_GROUP": False}, dynamic),
        "constant row length": (dynamic, static),
        "tuning every parameter": (static, tuned),
    }
    for change, (before, after) in changes.items():
        a, b = kernel.variant(**before), kernel.variant(**after)
        result = wb.compare(a, b, device=device, client=pool, limit_s=limit_s, family_size=len(changes))
        yield result.frame.assign(change=change, **kernel.shape)
