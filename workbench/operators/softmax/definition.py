"""Softmax's cases and peers."""

from typing import Any, cast

import numpy as np

import workbench as wb
from workbench.operators.catalog import GPU, PROCESSOR, Case, Operator, Peers
from workbench.operators.peers.onnx_models import onnx_model, onnx_peers
from workbench.operators.peers.pytorch import torch_peers
from workbench.operators.softmax.kernels import make_kernel
from workbench.operators.softmax.study import study


def _case(rows: int, cols: int, dtype: str = "float32", kinds: tuple[str, ...] = GPU + PROCESSOR) -> Case:
    return Case(f"{dtype} [{rows}, {cols}]", {"rows": rows, "cols": cols, "dtype": dtype}, kinds)


def _peers(kernel: wb.Kernel, device: wb.Device) -> Peers:
    x = cast(np.ndarray, kernel.args["x"])
    if device.kind == "gpu":
        return torch_peers(lambda tensor: tensor.softmax(-1), x)

    def model() -> Any:
        from onnx.helper import make_node

        return onnx_model([make_node("Softmax", ["x"], ["y"])], {"x": x}, x.dtype)

    y = np.empty_like(x)

    def with_numpy() -> np.ndarray:
        np.exp(np.subtract(x, x.max(axis=1, keepdims=True), out=y), out=y)
        return np.multiply(y, 1 / y.sum(axis=1, keepdims=True), out=y)

    return onnx_peers(model, {"x": x}, device) | {"NumPy": lambda: wb.Function(with_numpy, name="NumPy")}


OPERATOR = Operator(
    name="softmax",
    make_kernel=make_kernel,
    cases=(
        _case(4608, 384),
        _case(2364, 197),
        _case(32768, 77),
        _case(4096, 4096, kinds=PROCESSOR),
        _case(16384, 4096, kinds=GPU),
        _case(16384, 4096, "float16", GPU),
        _case(16384, 4093, "float16", GPU),
        _case(8, 151936),
    ),
    peers=_peers,
    study=study,
)
