"""The rotary embedding's cases and peers."""

from typing import Any, cast

import numpy as np

import workbench as wb
from workbench.operators.catalog import Case, Operator, Peers
from workbench.operators.peers.onnx_models import onnx_model, onnx_peers
from workbench.operators.peers.pytorch import import_torch, torch_peers
from workbench.operators.rope.kernels import angles, make_kernel
from workbench.operators.rope.study import study

_GPU, _PROCESSOR = ("gpu",), ("cpu", "native")


def _case(tokens: int, heads: int, dim: int, kinds: tuple[str, ...]) -> Case:
    return Case(f"float16 [{tokens}, {heads}, {dim}]", {"tokens": tokens, "heads": heads, "dim": dim}, kinds)


def _with_torch(x: Any, positions: Any, frequencies: Any) -> Any:
    angle = (positions.float()[:, None] * frequencies)[:, None]
    sine, cosine = angle.sin().half(), angle.cos().half()
    first, second = x.chunk(2, -1)
    return import_torch().cat([first * cosine - second * sine, first * sine + second * cosine], -1)


def _peers(kernel: wb.Kernel, device: wb.Device) -> Peers:
    x, positions, frequencies = (cast(np.ndarray, kernel.args[name]) for name in ("x", "positions", "frequencies"))
    if device.kind == "gpu":
        return torch_peers(_with_torch, x, positions, frequencies)

    # On the processor the peers read their sines from a table, as they are built to; we compute ours in the call.
    angle = angles(positions, frequencies)
    sines, cosines = np.sin(angle), np.cos(angle)
    tokens, heads, _ = x.shape
    inputs = {"x": x.reshape(1, tokens, -1), "rows": np.arange(tokens)[None]}

    def model() -> Any:
        from onnx.helper import make_node

        tables = {"cosines": cosines.astype(x.dtype), "sines": sines.astype(x.dtype)}
        node = make_node("RotaryEmbedding", [*inputs, *tables], ["y"], domain="com.microsoft", num_heads=heads)
        return onnx_model([node], inputs, x.dtype, weights=tables)

    y = np.empty_like(x)

    def with_numpy() -> np.ndarray:
        first, second = np.split(x.astype(np.float32), 2, axis=-1)
        sine, cosine = sines[:, None], cosines[:, None]
        return np.concatenate([first * cosine - second * sine, first * sine + second * cosine], axis=-1, out=y)

    return onnx_peers(model, inputs, device) | {"NumPy": lambda: wb.Function(with_numpy, name="NumPy")}


OPERATOR = Operator(
    name="rope",
    make_kernel=make_kernel,
    cases=(
        _case(2048, 9, 64, _PROCESSOR),
        _case(1024, 32, 128, _PROCESSOR),
        _case(1021, 31, 128, _PROCESSOR),
        _case(8192, 32, 128, _GPU),
        _case(8191, 31, 128, _GPU),
        _case(32768, 1, 64, _GPU + _PROCESSOR),
    ),
    peers=_peers,
    study=study,
    budget=16,
)
