"""Max pooling's cases and baselines."""

from functools import partial
from typing import Any, cast

import numpy as np

import workbench as wb
from workbench.operators.catalog import CPU, GPU
from workbench.operators.drawing import between, one_of
from workbench.operators.max_pool.kernels import TYPES, make_kernel
from workbench.operators.max_pool.study import study
from workbench.operators.max_pool.window import SPPF_POOLINGS

_RESNET = {"window": 3, "stride": 2, "padding": 1}


def _case(label: str, shape: list[int], kinds: tuple[str, ...], **more: Any) -> wb.Case:
    sizes = dict(zip(("images", "channels", "height", "width"), shape, strict=True))
    return wb.Case(f"{label} {shape}", sizes | more, kinds)


def _baselines(kernel: wb.Kernel, device: wb.Device) -> wb.Baselines:
    x = cast(np.ndarray, kernel.args["x"])
    window, stride, padding, ceil_mode, sppf = map(
        kernel.shape.__getitem__, ("window", "stride", "padding", "ceil_mode", "sppf")
    )
    poolings = SPPF_POOLINGS if sppf else 1

    def with_torch(tensor: Any) -> Any:
        torch, slots = wb.baselines.import_torch(), [tensor]
        for _ in range(poolings):
            slots.append(torch.nn.functional.max_pool2d(slots[-1], window, stride, padding[:2], ceil_mode=ceil_mode))
        return torch.cat(slots, 1) if sppf else slots[-1]

    def model() -> Any:
        from onnx.helper import make_node

        slots = ["x", *(f"pooled_{number}" for number in range(poolings))]
        settings = {"kernel_shape": window, "strides": stride, "pads": padding, "ceil_mode": int(ceil_mode)}
        nodes = [make_node("MaxPool", [slots[step]], [slots[step + 1]], **settings) for step in range(poolings)]
        return wb.baselines.onnx_model(nodes + [make_node("Concat", slots, ["y"], axis=1)] * sppf, {"x": x}, x.dtype)

    return (
        wb.baselines.torch_baselines(with_torch, x)
        if device.kind == "gpu"
        else wb.baselines.onnx_baselines(model, {"x": x}, device)
    )


def _drawn(dtype: str, random: np.random.Generator, device: wb.Device) -> dict[str, Any]:
    """Draws a feature map with the window of VGG, ResNet, AlexNet, Inception or YOLO, or one as large as the plane."""
    gpu = device.kind == "gpu"
    while True:
        images, channels, side = (
            between(random, 1, 64 if gpu else 4),
            between(random, 32, 2048, 32),
            between(random, 7, 224),
        )
        if images * channels * side**2 <= 1 << (25 if gpu else 23):
            break
    windows = [(2, 2, 0), (3, 2, 1), (3, 2, 0), (3, 1, 1), (5, 1, 2), (9, 1, 4), *[(side, 1, 0)] * (side <= 32)]
    shape = {"images": images, "channels": channels, "height": side, "width": side, "dtype": dtype}
    return shape | dict(zip(("window", "stride", "padding"), one_of(random, windows), strict=True))


OPERATOR = wb.Operator(
    name="max_pool",
    make_kernel=make_kernel,
    cases=(
        _case("5x5", [1, 512, 20, 20], CPU),
        _case("5x5", [1, 256, 80, 80], CPU),
        _case("5x5", [1, 256, 79, 79], CPU),
        _case("SPPF", [1, 256, 20, 20], CPU, sppf=True),
        _case("3x3 stride 2", [1, 64, 112, 112], CPU, **_RESNET),
        _case("5x5", [32, 512, 20, 20], GPU),
        _case("5x5", [32, 256, 80, 80], GPU),
        _case("5x5", [32, 256, 79, 79], GPU),
        _case("5x5 float16", [32, 256, 80, 80], GPU, dtype="float16"),
        _case("SPPF", [32, 256, 20, 20], GPU, sppf=True),
        _case("3x3 stride 2", [32, 64, 112, 112], GPU, **_RESNET),
    ),
    baselines=_baselines,
    study=study,
    budget=12,
    draws=tuple(wb.Draw(dtype, partial(_drawn, dtype)) for dtype in TYPES),
)
