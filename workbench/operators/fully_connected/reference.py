"""The operator in NumPy and float64, a chunk of channels at a time."""

import numpy as np
from threadpoolctl import threadpool_limits

from workbench.operators.fully_connected.layouts import for_each_chunk
from workbench.operators.fully_connected.weights import Int4Weights

_SMALLEST_RANGE = np.float32(0.001)
_INT8_RANGE = np.float32(127)


@np.errstate(invalid="ignore")
def quantized_activations(x: np.ndarray, dynamic_group: int) -> np.ndarray:
    """Rounds `x` to int8 in groups and scales it back. The rounding is in float32, as in the kernels."""
    k = x.shape[-1]
    groups = np.pad(x.reshape(-1, k), [(0, 0), (0, -k % dynamic_group)]).astype(np.float32).reshape(-1, dynamic_group)
    scales = np.maximum(np.abs(groups).max(axis=1, keepdims=True), _SMALLEST_RANGE) / _INT8_RANGE
    return (np.rint(groups / scales).astype(np.float64) * scales).reshape(x.size // k, -1)[:, :k].reshape(x.shape)


def reference(
    x: np.ndarray, weights: Int4Weights, bias: np.ndarray, dynamic_group: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the expected output, and the output with unquantized activations, both as float32."""
    inputs = [x.astype(np.float64), *([quantized_activations(x, dynamic_group)] if dynamic_group else [])]
    outputs = [np.empty((len(x), weights.shape[0]), np.float32) for _ in inputs]

    def multiply(channels: slice) -> None:
        w = weights.dequantize(channels, np.float64)
        for rows, y in zip(inputs, outputs, strict=True):
            y[:, channels] = rows @ w.T + bias[channels]

    # One thread to a product keeps the last bits the same on every machine, and the chunks use the cores.
    with threadpool_limits(1):
        for_each_chunk(*weights.shape, multiply)
    return outputs[-1], outputs[0]
