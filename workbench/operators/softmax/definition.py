"""Softmax's cases and baselines."""

from functools import partial
from typing import Any, cast

import numpy as np

import workbench as wb
from workbench.operators.catalog import CPU, GPU
from workbench.operators.drawing import between
from workbench.operators.softmax.kernels import TYPES, make_kernel
from workbench.operators.softmax.study import study


def _case(rows: int, cols: int, dtype: str = "float32", kinds: tuple[str, ...] = GPU + CPU) -> wb.Case:
    return wb.Case(f"{dtype} [{rows}, {cols}]", {"rows": rows, "cols": cols, "dtype": dtype}, kinds)


def _baselines(kernel: wb.Kernel, device: wb.Device) -> wb.Baselines:
    x = cast(np.ndarray, kernel.args["x"])
    if device.kind == "gpu":
        return wb.baselines.torch_baselines(lambda tensor: tensor.softmax(-1), x)

    def model() -> Any:
        from onnx.helper import make_node

        return wb.baselines.onnx_model([make_node("Softmax", ["x"], ["y"])], {"x": x}, x.dtype)

    y = np.empty_like(x)

    def with_numpy() -> np.ndarray:
        np.exp(np.subtract(x, x.max(axis=1, keepdims=True), out=y), out=y)
        return np.multiply(y, 1 / y.sum(axis=1, keepdims=True), out=y)

    return wb.baselines.onnx_baselines(model, {"x": x}, device) | {
        "NumPy": lambda: wb.Function(with_numpy, name="NumPy")
    }


def _drawn(dtype: str, random: np.random.Generator, device: wb.Device) -> dict[str, Any]:
    """Draws rows from two classes to a vocabulary long."""
    cols, elements = between(random, 2, 152064), between(random, 1 << 17, 1 << (25 if device.kind == "gpu" else 23))
    return {"rows": -(-elements // cols), "cols": cols, "dtype": dtype}


OPERATOR = wb.Operator(
    name="softmax",
    make_kernel=make_kernel,
    cases=(
        _case(4608, 384),
        _case(2364, 197),
        _case(32768, 77),
        _case(4096, 4096, kinds=CPU),
        _case(16384, 4096, kinds=GPU),
        _case(16384, 4096, "float16", GPU),
        _case(16384, 4093, "float16", GPU),
        _case(512, 50257, "float16", GPU),
        _case(1000000, 3, "float16", GPU),
        _case(262144, 8, kinds=GPU),
        _case(8, 151936),
    ),
    baselines=_baselines,
    study=study,
    draws=tuple(wb.Draw(dtype, partial(_drawn, dtype)) for dtype in TYPES),
)
