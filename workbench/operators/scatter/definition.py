"""Scatter's cases and baselines."""

from functools import partial
from typing import Any, cast

import numpy as np

import workbench as wb
from workbench.operators.catalog import GPU
from workbench.operators.drawing import between, one_of
from workbench.operators.scatter.problems import make_kernel
from workbench.operators.scatter.study import study


def _random_sum(side: int, axis: int) -> wb.Case:
    shape = {"shape": (side, side), "count": side, "axis": axis, "reduction": "sum", "pattern": "random"}
    return wb.Case(f"sum [{side}, {side}] axis {axis}", shape)


def _baselines(kernel: wb.Kernel, device: wb.Device) -> wb.Baselines:
    inputs = {name: cast(np.ndarray, kernel.args[name]) for name in ("data", "indices", "updates")}
    axis, adds = kernel.shape["axis"], kernel.shape["reduction"] == "sum"

    def with_torch(data: Any, indices: Any, updates: Any) -> Any:
        return data.scatter_add(axis, indices, updates) if adds else data.scatter(axis, indices, updates)

    def model() -> Any:
        from onnx.helper import make_node

        node = make_node("ScatterElements", list(inputs), ["y"], axis=axis, reduction="add" if adds else "none")
        return wb.baselines.onnx_model([node], inputs, inputs["data"].dtype)

    if device.kind == "gpu":
        return wb.baselines.torch_baselines(with_torch, *inputs.values())
    found = wb.baselines.onnx_baselines(model, inputs, device)
    if adds and inputs["data"].dtype == np.float16:
        del found["ONNX Runtime"]  # It has no f16 sum, and finds that out in its threads, which can crash the process.
    return found


def _drawn(dtype: str, random: np.random.Generator, device: wb.Device) -> dict[str, Any]:
    """Draws a matrix whose rows are replaced, as in a cache, or that is added to, as in a gradient."""
    cols, elements = between(random, 16, 8192, 8), between(random, 1 << 17, 1 << (24 if device.kind == "gpu" else 22))
    shape = (-(-elements // cols), cols)
    reduction, pattern = one_of(random, [("none", "slices"), ("sum", "slices"), ("sum", "random")])
    axis = int(random.integers(2)) if pattern == "random" else 0
    count = between(random, max(1, shape[axis] // 16), shape[axis])
    return {"shape": shape, "count": count, "axis": axis, "reduction": reduction, "pattern": pattern, "dtype": dtype}


OPERATOR = wb.Operator(
    name="scatter",
    make_kernel=make_kernel,
    cases=(
        # PyTorch promises no order among duplicates, so on a GPU it is the second case that does equal work.
        wb.Case("R-CNN 500 of 1000", {}),
        wb.Case("R-CNN 500 of 1000, unique", {"unique": True}, GPU),
        wb.Case("R-CNN 500 of 1000, sum", {"reduction": "sum"}, GPU),
        _random_sum(1024, 0),
        _random_sum(1024, 1),
        _random_sum(1021, 1),
    ),
    baselines=_baselines,
    study=study,
    budget=12,
    draws=tuple(wb.Draw(dtype, partial(_drawn, dtype)) for dtype in ("float32", "float16", "int32")),
)
