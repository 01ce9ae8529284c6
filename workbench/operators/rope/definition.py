"""The rotary embedding's cases and baselines."""

from typing import Any, cast

import numpy as np

import workbench as wb
from workbench.operators.catalog import CPU, GPU
from workbench.operators.drawing import between, one_of
from workbench.operators.rope.kernels import angles, make_kernel
from workbench.operators.rope.study import study


def _case(tokens: int, heads: int, dim: int, kinds: tuple[str, ...]) -> wb.Case:
    return wb.Case(f"float16 [{tokens}, {heads}, {dim}]", {"tokens": tokens, "heads": heads, "dim": dim}, kinds)


def _with_torch(x: Any, positions: Any, frequencies: Any) -> Any:
    angle = (positions.float()[:, None] * frequencies)[:, None]
    return _with_torch_tables(x, angle.sin().half(), angle.cos().half())


def _with_torch_tables(x: Any, sine: Any, cosine: Any) -> Any:
    first, second = x.chunk(2, -1)
    return wb.baselines.import_torch().cat([first * cosine - second * sine, first * sine + second * cosine], -1)


def _with_onnx_runtime(x: np.ndarray, sines: np.ndarray, cosines: np.ndarray, device: wb.Device) -> wb.Function:
    from onnx.helper import make_node

    tokens, heads, _ = x.shape
    inputs = {"x": x.reshape(1, tokens, -1), "rows": np.arange(tokens)[None]}
    tables = {"cosines": cosines.astype(x.dtype), "sines": sines.astype(x.dtype)}
    node = make_node("RotaryEmbedding", [*inputs, *tables], ["y"], domain="com.microsoft", num_heads=heads)
    return wb.baselines.onnx_runtime_baseline(
        wb.baselines.onnx_model([node], inputs, x.dtype, weights=tables), inputs, device.compute_units
    )


def _with_openvino(x: np.ndarray, sines: np.ndarray, cosines: np.ndarray, device: wb.Device) -> wb.Function:
    """Builds the graph as language models export it, [batch, head, token, dim], with tokens as the batch."""
    from onnx.helper import make_node

    pairs = sines.shape[1]
    inputs = {"x": x[:, :, None]}
    constants = {
        name: np.tile(table, 2)[:, None, None].astype(x.dtype) for name, table in (("sin", sines), ("cos", cosines))
    }
    constants |= {name: np.array([at]) for name, at in (("start", 0), ("half", pairs), ("end", 2**63 - 1), ("axis", 3))}
    nodes = [
        make_node("Slice", ["x", "start", "half", "axis"], ["first"]),
        make_node("Slice", ["x", "half", "end", "axis"], ["second"]),
        make_node("Neg", ["second"], ["negated"]),
        make_node("Concat", ["negated", "first"], ["swapped"], axis=-1),
        make_node("Mul", ["x", "cos"], ["along"]),
        make_node("Mul", ["swapped", "sin"], ["across"]),
        make_node("Add", ["along", "across"], ["y"]),
    ]
    return wb.baselines.openvino_baseline(
        wb.baselines.onnx_model(nodes, inputs, x.dtype, weights=constants), inputs, device.compute_units
    )


def _baselines(kernel: wb.Kernel, device: wb.Device) -> wb.Baselines:
    x, positions, frequencies = (cast(np.ndarray, kernel.args[name]) for name in ("x", "positions", "frequencies"))
    # The baselines may read their sines from a table. Our kernel computes them in each call.
    angle = angles(positions, frequencies)
    sines, cosines = np.sin(angle), np.cos(angle)
    if device.kind == "gpu":
        reading = wb.baselines.torch_baselines(
            _with_torch_tables, x, *(table[:, None].astype(x.dtype) for table in (sines, cosines))
        )
        computing = wb.baselines.torch_baselines(_with_torch, x, positions, frequencies)
        return computing | {f"{name}, from tables": baseline for name, baseline in reading.items()}
    y = np.empty_like(x)

    def with_numpy() -> np.ndarray:
        first, second = np.split(x.astype(np.float32), 2, axis=-1)
        sine, cosine = sines[:, None], cosines[:, None]
        return np.concatenate([first * cosine - second * sine, first * sine + second * cosine], axis=-1, out=y)

    return {
        "ONNX Runtime": lambda: _with_onnx_runtime(x, sines, cosines, device),
        "OpenVINO": lambda: _with_openvino(x, sines, cosines, device),
        "NumPy": lambda: wb.Function(with_numpy, name="NumPy"),
    }


def _drawn(random: np.random.Generator, device: wb.Device) -> dict[str, Any]:
    """Draws a batch of tokens with a language model's heads."""
    heads, dim = between(random, 1, 64), one_of(random, (64, 80, 96, 128, 256))
    most_tokens = (1 << (24 if device.kind == "gpu" else 22)) // (heads * dim)
    return {"tokens": between(random, 16, min(32768, most_tokens)), "heads": heads, "dim": dim}


OPERATOR = wb.Operator(
    name="rope",
    make_kernel=make_kernel,
    cases=(
        _case(2048, 9, 64, CPU),
        _case(1024, 32, 128, CPU),
        _case(1021, 31, 128, CPU),
        _case(8192, 32, 128, GPU),
        _case(8191, 31, 128, GPU),
        _case(32768, 1, 64, GPU + CPU),
    ),
    baselines=_baselines,
    study=study,
    budget=16,
    draws=(wb.Draw("float16", _drawn),),
)
