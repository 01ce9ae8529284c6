"""Other libraries' matrix products. Each call packs both operands, unless the baseline's name says "prepacked"."""

from functools import partial
from typing import Any, cast

import numpy as np

import workbench as wb
from workbench.operators.matmul.product import reference

_FLOAT = np.dtype(np.float32)


def baselines(kernel: wb.Kernel, device: wb.Device) -> wb.Baselines:
    """For products without transposes."""
    x, y, scale = (cast(np.ndarray, kernel.args[name]) for name in ("x", "y", "scale"))
    if device.kind == "gpu":
        return _gpu_baselines(x, y, device)
    if len(x) == 1:
        x, y = x[0], y[0]
    if x.dtype == np.int8:
        return _int8_baselines(x, y, scale, device)

    def model() -> Any:
        from onnx.helper import make_node

        return wb.baselines.onnx_model([make_node("MatMul", ["x", "y"], ["out"])], {"x": x, "y": y}, x.dtype)

    out = np.empty((*x.shape[:-1], y.shape[-1]), x.dtype)
    with_numpy = wb.Function(lambda: np.matmul(x, y, out=out), name="NumPy")
    return wb.baselines.onnx_baselines(model, {"x": x, "y": y}, device) | {"NumPy": lambda: with_numpy}


def _gpu_baselines(x: np.ndarray, y: np.ndarray, device: wb.Device) -> wb.Baselines:
    """PyTorch, whose f32 is true f32 by default (TF32 would fail the check), and CLBlast."""
    found = wb.baselines.torch_baselines(
        lambda left, right: left @ right, *(each[0] if len(x) == 1 else each for each in (x, y))
    )
    return found | ({"CLBlast": partial(wb.baselines.clblast_baseline, x, y, device)} if x.dtype == _FLOAT else {})


def _int8_baselines(x: np.ndarray, y: np.ndarray, scale: np.ndarray, device: wb.Device) -> wb.Baselines:
    """ONNX Runtime and OpenVINO, whose fastest path multiplies unsigned x by signed y.

    Without VNNI that path saturates, so it gets y in 7 bits. Unsigned by unsigned is exact for all 8, as our kernel is.
    """
    narrow_y = y >> 1
    expect = reference(x, narrow_y, trans_x=False, trans_y=False, alpha=1.0, scale=scale)
    inputs = {"x": _unsigned(x)}
    constants: dict[str, np.ndarray] = {"one": np.array(1, _FLOAT), "middle": np.array(128, np.uint8), "scale": scale}

    def with_onnx_runtime(*, prepacked: bool, exact: bool = False) -> wb.Function:
        from onnx.helper import make_node

        names = ["x", "y", "one", "scale", "middle", *["middle"] * exact]
        node = make_node("MatMulIntegerToFloat", names, ["out"], domain="com.microsoft")
        right = {"y": _unsigned(y) if exact else narrow_y}
        given, weights = (inputs, constants | right) if prepacked else (inputs | right, constants)
        model = wb.baselines.onnx_model([node], given, _FLOAT, weights=weights)
        return wb.baselines.onnx_runtime_baseline(model, given, device.compute_units, expect=None if exact else expect)

    def with_openvino() -> wb.Function:
        from onnx.helper import make_node

        nodes = [
            # OpenVINO uses its integer kernels only in a graph that quantizes. This round trip changes no value.
            make_node("DequantizeLinear", ["x", "one", "middle"], ["floats"]),
            make_node("QuantizeLinear", ["floats", "one", "middle"], ["bytes"]),
            make_node("DequantizeLinear", ["bytes", "one", "middle"], ["left"]),
            make_node("DequantizeLinear", ["y", "scale"], ["right"], axis=1),
            make_node("MatMul", ["left", "right"], ["out"]),
        ]
        model = wb.baselines.onnx_model(nodes, inputs, _FLOAT, weights=constants | {"y": narrow_y})
        return wb.baselines.openvino_baseline(model, inputs, device.compute_units, expect=expect)

    return {
        "ONNX Runtime, 8-bit y": partial(with_onnx_runtime, prepacked=False, exact=True),
        "ONNX Runtime, 8-bit y prepacked": partial(with_onnx_runtime, prepacked=True, exact=True),
        "ONNX Runtime, 7-bit y": partial(with_onnx_runtime, prepacked=False),
        "ONNX Runtime, 7-bit y prepacked": partial(with_onnx_runtime, prepacked=True),
        "OpenVINO, 7-bit y prepacked": with_openvino,
    }


def _unsigned(values: np.ndarray) -> np.ndarray:
    """Converts int8 to uint8 with the zero point 128."""
    return values.view(np.uint8) ^ np.uint8(128)
