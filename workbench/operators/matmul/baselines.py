"""Other libraries' matrix products. Each call packs both operands, unless the baseline's name says "prepacked"."""

from functools import partial
from typing import Any, cast

import ml_dtypes
import numpy as np

import workbench as wb
from workbench.operators.matmul.product import reference

_FLOAT = np.dtype(np.float32)
# Some libraries round partial sums to the 16-bit type. This is their tolerance, in roundings of a typical output.
_ROUNDINGS = 16


def baselines(kernel: wb.Kernel, device: wb.Device) -> wb.Baselines:
    """Returns the baselines of a kernel from `make_kernel`, on its operands as they are stored."""
    x, y, scale = (cast(np.ndarray, kernel.args[name]) for name in ("x", "y", "scale"))
    swaps = {name: kernel.shape[name] for name in ("trans_x", "trans_y")}
    with_clblast = partial(wb.baselines.clblast_baseline, x, y, device, **swaps)
    if len(x) == 1:
        x, y = x[0], y[0]
    left, right = _swapped(x, swaps["trans_x"]), _swapped(y, swaps["trans_y"])
    if x.dtype == np.int8:
        if device.kind == "gpu":
            return _gpu_int8_baselines(left, right, scale)
        return _int8_baselines(np.ascontiguousarray(left), np.ascontiguousarray(right), scale, device)
    expect = cast(Any, kernel.args["out"]).expect
    atol = None if x.dtype == _FLOAT else _ROUNDINGS * float(ml_dtypes.finfo(x.dtype).eps / 2 * expect.std())

    def with_torch(left: Any, right: Any) -> Any:
        """In f32 it is true f32 by default. TF32 would fail the check."""
        return _swapped(left, swaps["trans_x"]) @ _swapped(right, swaps["trans_y"])

    if device.kind == "gpu":
        found = wb.baselines.torch_baselines(with_torch, x, y, atol=atol, read=lambda out: out.float())
        return found | ({"CLBlast": with_clblast} if x.dtype == _FLOAT else {})

    def model() -> Any:
        from onnx.helper import make_node

        order = [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]
        names = {name: f"{name}_swapped" if swaps[f"trans_{name}"] else name for name in "xy"}
        nodes = [make_node("Transpose", [name], [new], perm=order) for name, new in names.items() if new != name]
        nodes.append(make_node("MatMul", list(names.values()), ["out"]))
        return wb.baselines.onnx_model(nodes, {"x": x, "y": y}, x.dtype)

    out = np.empty((*left.shape[:-1], right.shape[-1]), x.dtype)
    with_numpy = wb.Function(lambda: np.matmul(left, right, out=out), name="NumPy")
    found = wb.baselines.onnx_baselines(model, {"x": x, "y": y}, device, atol=atol)
    return found | ({"NumPy": lambda: with_numpy} if x.dtype == _FLOAT else {})  # it has no fast 16-bit product


def _swapped(matrices: Any, wanted: bool) -> Any:
    return matrices.swapaxes(-1, -2) if wanted else matrices


def _gpu_int8_baselines(x: np.ndarray, y: np.ndarray, scale: np.ndarray) -> wb.Baselines:
    """cuBLAS, through PyTorch's `_int_mm`, for one product. It writes int32, which is scaled outside the timing.

    It needs over 16 rows and other sizes in eights, so its operands are padded. It is fastest with y stored along k.
    """
    (m, k), n = x.shape[-2:], y.shape[-1]

    def read(sums: Any) -> np.ndarray:
        return sums[:m, :n].float().cpu().numpy() * scale

    def forms(along_k: bool) -> wb.Baselines:
        def multiply(left: Any, right: Any) -> Any:
            return wb.baselines.import_torch()._int_mm(left, _swapped(right, along_k))

        left = np.pad(x, [(0, max(32 - m, -m % 8)), (0, -k % 8)])
        right = _swapped(np.pad(y, [(0, -k % 8), (0, -n % 8)]), along_k)
        return wb.baselines.torch_baselines(multiply, *map(np.ascontiguousarray, (left, right)), read=read)

    if x.ndim > 2:
        return {}
    if not y.flags.c_contiguous:
        return forms(along_k=True)
    return {**forms(along_k=False), "PyTorch eager, y prepacked": forms(along_k=True)["PyTorch eager"]}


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
