"""Other libraries' products of the same weights and activations. They add no bias, since not all can fuse one."""

from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numpy as np

import workbench as wb
from workbench.operators.fully_connected.layouts import for_each_chunk, pairs_of
from workbench.operators.fully_connected.problems import seeded_weights
from workbench.operators.fully_connected.weights import Int4Weights

# The baselines' tolerance, as a share of a typical output. Their rounding to int8 or bf16 costs about 0.01, and a
# misread weight or zero point about 1.
_ROUNDING = 0.06
_TORCH_INNER_K_TILES = 8


def baselines(kernel: wb.Kernel, device: wb.Device) -> wb.Baselines:
    shape, x = kernel.shape, cast(np.ndarray, kernel.args["x"])
    weights = cache(lambda: seeded_weights(shape["n"], shape["k"], shape["group_size"]))
    x = np.ascontiguousarray(x[:, : shape["k"]])
    expect = cast(Any, kernel.args["y"]).truth - kernel.args["bias"]
    checking: dict[str, Any] = {"expect": expect, "rtol": 0, "atol": _ROUNDING * float(expect.std())}

    def dense() -> np.ndarray:
        return _by_chunks(weights(), shape["k"], x.dtype, lambda rows: weights().dequantize(rows))

    def linear(name: str) -> wb.Function:
        functional = wb.baselines.import_torch().nn.functional
        return wb.baselines.torch_baselines(lambda rows, w: functional.linear(rows, w), x, dense(), **checking)[name]()

    def with_numpy() -> wb.Function:
        w, y = dense(), np.empty(expect.shape, x.dtype)
        return wb.Function(lambda: np.matmul(x, w.T, out=y), name="NumPy", **checking)

    if device.kind == "gpu":
        return {
            "PyTorch eager int4": lambda: _torch_int4(x, weights(), checking),
            "PyTorch eager f16": lambda: linear("PyTorch eager"),
            "torch.compile f16": lambda: linear("torch.compile"),
        }
    threads, dynamic_group = device.compute_units, shape["dynamic_group"]
    return {
        "ONNX Runtime": lambda: wb.baselines.onnx_runtime_baseline(
            _onnx_model(x, weights(), dynamic_group), {"x": x}, threads, **checking
        ),
        "OpenVINO": lambda: wb.baselines.openvino_baseline(
            _openvino_model(x, weights()),
            {"x": x},
            threads,
            settings={"DYNAMIC_QUANTIZATION_GROUP_SIZE": dynamic_group},
            **checking,
        ),
        "NumPy f32": with_numpy,
    }


def _by_chunks(weights: Int4Weights, columns: int, dtype: Any, make: Callable[[slice], np.ndarray]) -> np.ndarray:
    whole = np.empty((weights.shape[0], columns), dtype)
    for_each_chunk(*weights.shape, lambda rows: np.copyto(whole[rows], make(rows)))
    return whole


def _row_major(weights: Int4Weights) -> np.ndarray:
    """Returns the weights as [N, K / 2] bytes, with even k in the low nibble."""
    k = weights.shape[1]
    return _by_chunks(weights, k // 2, np.uint8, lambda rows: pairs_of(weights.unpack(rows), rows.stop - rows.start, k))


def _torch_int4(x: np.ndarray, weights: Int4Weights, checking: dict[str, Any]) -> wb.Function:
    """PyTorch's int4 takes bf16, even k in the high nibble, N in eights, and (value - 8) * scale + offset."""
    torch, n = wb.baselines.import_torch(), weights.shape[0]
    more_rows = [(0, -n % 8), (0, 0)]
    pairs = wb.baselines.on_gpu(np.pad(_row_major(weights), more_rows))
    packed = torch._convert_weight_to_int4pack(pairs << 4 | pairs >> 4, _TORCH_INNER_K_TILES)
    offsets = (8 - weights.zero_points) * weights.scales
    groups = np.stack([np.pad(each, more_rows).T for each in (weights.scales, offsets)], axis=2)
    tensors = (
        wb.baselines.on_gpu(x).bfloat16(),
        packed,
        weights.group_size,
        wb.baselines.on_gpu(groups).bfloat16().contiguous(),
    )
    return wb.baselines.torch_baseline(
        "PyTorch int4", torch._weight_int4pack_mm, *tensors, read=lambda y: y[:, :n].float(), **checking
    )


def _onnx_model(x: np.ndarray, weights: Int4Weights, dynamic_group: int) -> Any:
    from onnx.helper import make_node

    (n, k), groups = weights.shape, weights.scales.shape[1]
    constants = {
        "values": _row_major(weights).reshape(n, groups, -1),
        "scales": weights.scales.astype(x.dtype),
        "zeros": pairs_of(weights.zero_points, n, groups + groups % 2),
    }
    sizes: dict[str, Any] = {"K": k, "N": n, "bits": 4, "block_size": weights.group_size}
    level = 4 if dynamic_group else 1  # int8 or f32 activations
    node = make_node("MatMulNBits", ["x", *constants], ["y"], domain="com.microsoft", accuracy_level=level, **sizes)
    return wb.baselines.onnx_model([node], {"x": x}, x.dtype, weights=constants)


def _openvino_model(x: np.ndarray, weights: Int4Weights) -> Any:
    """Builds the pattern that OpenVINO fuses into its FullyConnected with compressed weights."""
    openvino = wb.baselines.import_openvino()
    graph, (n, k), groups = openvino.opset13, weights.shape, weights.scales.shape[1]

    def from_u4(pairs: np.ndarray, last: int) -> Any:
        tensor = openvino.Tensor(openvino.Type.u4, [n, groups, last])
        tensor.data[:] = pairs.reshape(-1).view(tensor.data.dtype)
        return graph.convert(openvino.op.Constant(tensor), np.float32)

    zeros = pairs_of(weights.zero_points.reshape(1, -1), 1, n * groups + n * groups % 2)
    centred = graph.subtract(from_u4(_row_major(weights), weights.group_size), from_u4(zeros, 1))
    w = graph.reshape(graph.multiply(centred, weights.scales[..., None].copy()), [n, k], False)
    rows = graph.parameter(x.shape, x.dtype, name="x")
    return openvino.Model([graph.matmul(rows, w, False, True)], [rows])
