"""The application that is captured: it runs single layers on OpenVINO's GPU plugin, and checks them against NumPy.

python layers.py softmax '[{"rows": 64, "cols": 512, "dtype": "float32"}]'
"""

import json
import os
import sys
from typing import Any

import numpy as np

Layer = tuple[Any, Any, np.ndarray, np.ndarray]
"""The graph's input and output, the input's values, and the right output."""

# The plugin uses native_exp, and adds up f16 products in f16.
_MOST_RELATIVE_ERROR = 0.02


def softmax(ov: Any, rows: int, cols: int, dtype: str) -> Layer:
    x = np.random.default_rng(0).standard_normal((rows, cols), np.float32).astype(dtype)
    given, powers = ov.opset13.parameter(x.shape, x.dtype), np.exp(x, dtype=np.float32)
    return given, ov.opset13.softmax(given, 1), x, powers / powers.sum(axis=1, keepdims=True)


def fully_connected(ov: Any, m: int, k: int, n: int, group_size: int, dtype: str) -> Layer:
    """u4 weights with a zero point and a scale for each group, in the pattern that the plugin keeps compressed."""
    ops, random, groups = ov.opset13, np.random.default_rng(0), (n, k // group_size, 1)
    x, scales = random.standard_normal((m, k)).astype(dtype), (0.01 * (random.random(groups) + 0.5)).astype(dtype)
    codes, zeros = (random.integers(16, size=shape, dtype=np.uint8) for shape in ((*groups[:2], group_size), groups))

    def u4(values: np.ndarray) -> Any:
        packed = ov.Tensor(ov.Type.u4, values.shape)
        packed.data[:] = values.reshape(-1)[::2] | values.reshape(-1)[1::2] << 4
        return ops.convert(ops.constant(packed), x.dtype)

    weights = ops.reshape(ops.multiply(ops.subtract(u4(codes), u4(zeros)), ops.constant(scales)), [n, k], False)
    given, values = ops.parameter(x.shape, x.dtype), (codes.astype(np.float32) - zeros) * scales
    return given, ops.matmul(given, weights, False, True), x, x.astype(np.float32) @ values.reshape(n, k).T


def main(name: str, shapes: str) -> None:
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino as ov

    core = ov.Core()
    for shape in json.loads(shapes):
        layer: Any = {"softmax": softmax, "fully_connected": fully_connected}[name]
        given, result, x, expected = layer(ov, **shape)
        options = {"INFERENCE_PRECISION_HINT": f"f{8 * x.itemsize}", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}
        y = core.compile_model(ov.Model([result], [given]), "GPU", options)(x)[0]
        if not np.linalg.norm(y - expected) < _MOST_RELATIVE_ERROR * np.linalg.norm(expected):
            sys.exit(f"OpenVINO's {name} is wrong at {shape}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
