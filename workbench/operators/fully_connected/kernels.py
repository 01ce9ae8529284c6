"""The operator as a tunable kernel."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import workbench as wb
from workbench.operators.building import bundled_source, require_sizes, supported_type
from workbench.operators.fully_connected import spaces, validation
from workbench.operators.fully_connected.defaults import default_config
from workbench.operators.fully_connected.layouts import LAYOUTS, WORDS, find_layout
from workbench.operators.fully_connected.reference import reference
from workbench.operators.fully_connected.weights import Int4Weights

TYPES = ("float32", "float16")
ANY_LAYOUT = "any"
_QUANTIZE_GROUP_ITEMS = 64
_SUM_GROUP_ITEMS = 64


def make_kernel(
    device: wb.Device,
    m: int = 1,
    k: int = 4096,
    n: int = 11008,
    dtype: DTypeLike = "float32",
    group_size: int = 128,
    dynamic_group: int = 0,
    layout: str = ANY_LAYOUT,
) -> wb.Kernel:
    """With seeded data and its reference. The layout is tuned too, unless one is named."""
    require_sizes(validation.MAX_SIZE, m=m, k=k, n=n)
    element = supported_type(dtype, TYPES, "fully_connected")
    validation.checked_dynamic_group(dynamic_group, k, validation.checked_group_size(group_size, k))
    validation.require_fit(device, weights=n * k // 2, x=4 * m * k, y=4 * m * n)
    weights = seeded_weights(n, k, group_size, WORDS if layout == ANY_LAYOUT else layout)
    layouts = list(LAYOUTS) if layout == ANY_LAYOUT else [layout]
    return checked_kernel(seeded_rows(m, k, element), weights, device, dynamic_group=dynamic_group, layouts=layouts)


def seeded_weights(n: int, k: int, group_size: int, layout: str = WORDS) -> Int4Weights:
    """u4 over the whole range, with a zero point and a scale of either sign for each group."""
    rng, groups, shape = np.random.default_rng(0), (n, k // group_size), find_layout(layout).shape(n, k)
    packed = rng.integers(1 << 32, size=(*shape[:2], shape[2] // 4), dtype=np.uint32).view(np.uint8)
    scales = (rng.random(groups, np.float32) + 0.5) * rng.choice(np.float32([-0.01, 0.01]), groups)
    return Int4Weights.from_packed(packed, (n, k), scales, rng.integers(16, size=groups, dtype=np.uint8), layout)


def seeded_rows(m: int, k: int, dtype: DTypeLike) -> np.ndarray:
    return np.random.default_rng(1).standard_normal((m, k), np.float32).astype(dtype, copy=False)


def checked_kernel(
    x: np.ndarray,
    weights: Int4Weights,
    device: wb.Device,
    *,
    dynamic_group: int = 0,
    layouts: Sequence[str] | None = None,
    relaid: Callable[[str], Int4Weights] | None = None,
) -> wb.Kernel:
    """Over the configurations that are worth timing. It is checked against the same quantized arithmetic, and its
    error columns are against float activations. Kernels that share `relaid` share their copies of the weights."""
    bias = np.random.default_rng(2).standard_normal(weights.shape[0], np.float32)
    expect, truth = reference(x, weights, bias, dynamic_group)
    y = wb.Out(expect, dtype=x.dtype, truth=truth)
    layer = spaces.layer_of(x, weights, dynamic_group, layouts or [weights.layout])
    kernel = kernel_for(x, weights, bias, y, layer, device, relaid=relaid or cache(weights.with_layout))
    kernel.space = spaces.promising_space(device, layer, kernel.default)
    return kernel


def kernel_for(
    x: np.ndarray,
    weights: Int4Weights,
    bias: np.ndarray,
    y: wb.Out,
    layer: spaces.Layer,
    device: wb.Device,
    *,
    relaid: Callable[[str], Int4Weights] | None = None,
    wanted: Mapping[str, Any] | None = None,
) -> wb.Kernel:
    """Over every legal configuration. The default suits the PATH and MATH that are `wanted`."""
    m, k, n = layer.m, layer.k, layer.n
    constants = {
        "weights": (lambda LAYOUT: relaid(LAYOUT).device_values) if relaid else weights.device_values,
        "scales": weights.device_scales,
        "zeros": weights.device_zeros,
        "bias": bias,
        "m": np.int32(m),
        "k": np.int32(k),
        "n": np.int32(n),
    }
    defines = {
        "HALF": layer.half,
        "SIGNED": weights.signed,
        "GROUP": layer.group,
        "DYNAMIC_GROUP": layer.dynamic_group,
        "BLOCK_WIDTH": lambda LAYOUT: LAYOUTS[LAYOUT].width,
        "WORD_LAYOUT": lambda LAYOUT: LAYOUT == WORDS,
    }
    wanted = wanted or {}
    common: dict[str, Any] = {
        "name": "fully_connected",
        "space": spaces.legal_space(device, layer),
        "default": default_config(device, layer, *(wanted.get(name) for name in ("PATH", "MATH"))),
        "shape": {
            "m": m,
            "k": weights.shape[1],
            "n": n,
            "dtype": x.dtype.name,
            "group_size": weights.group_size,
            "dynamic_group": layer.dynamic_group,
        },
        "bytes_moved": n * k // 2 + 5 * n * (k // (layer.group or k)) + m * (k + n) * x.itemsize,
        "flops": 2 * m * n * k,
    }
    source = bundled_source("fully_connected", device.language)
    rows = x if x.shape[1] == k else np.pad(x, [(0, 0), (0, k - x.shape[1])])
    if device.language == "c":
        # int8 has two floats beside each span of at least 32.
        staged = wb.Scratch(m * k * 5 // 4 if layer.dynamic_group else m * k * 4)
        args = {"y": y, "x": rows, "staged": staged, **constants}
        return wb.Kernel(source, "fully_connected", args=args, defines=defines, **common)

    scratch, launches = _opencl_launches(layer)
    defines |= {
        "PREFILL": lambda PATH: PATH == "prefill",
        "INT8": lambda MATH: layer.dynamic_group > 0 and MATH != "float",
        "TENSOR_CORES": lambda MATH: MATH == "mma",
    }
    # The dot product is only declared in OpenCL C 3.0.
    khronos_dot = "cl_khr_integer_dot_product" in device.features and not spaces.is_nvidia(device)
    flags = ["-cl-std=CL3.0"] if khronos_dot else []
    args = {"y": y, "x": rows, **scratch, **constants}
    return wb.Kernel(source, args=args, launches=launches, defines=defines, flags=flags, **common)


def _opencl_launches(layer: spaces.Layer) -> tuple[dict[str, Any], list[wb.Launch]]:
    """With the arguments that only they need."""
    m, k, n, quantized = layer.m, layer.k, layer.n, layer.dynamic_group > 0

    def items(PATH: str, MATH: str, TILE_M: int, TILE_N: int, BLOCKS: int, WG: int, SPLIT: int) -> tuple[int, int]:
        rows = spaces.group_rows(PATH, MATH, TILE_M, BLOCKS, WG)
        return -(-m // rows) * -(-n // (BLOCKS * TILE_N)) * WG, SPLIT

    def group(WG: int) -> tuple[int, int]:
        return WG, 1

    scratch = {
        "quantized": lambda MATH: wb.Scratch(quantized * m * k * (4 if MATH == "float" else 1)),
        "x_scales": wb.Scratch(4 * m * k // layer.dynamic_group if quantized else 0),
        "partials": lambda SPLIT: wb.Scratch(4 * SPLIT * m * n if SPLIT > 1 else 0),
        "splits": lambda SPLIT: np.int32(SPLIT),
    }
    names = ["y", "partials", "quantized" if quantized else "x", "x_scales", "weights", "scales", "zeros", "bias"]
    names += ["m", "k", "n"]
    return scratch, [
        wb.Launch(
            "quantize",
            ["quantized", "x_scales", "x", "m", "k"],
            global_size=m * k // 8,
            local_size=_QUANTIZE_GROUP_ITEMS,
            when=quantized,
        ),
        wb.Launch("decode", names, global_size=items, local_size=group, when=lambda PATH: PATH == "decode"),
        wb.Launch("prefill", names, global_size=items, local_size=group, when=lambda PATH: PATH == "prefill"),
        wb.Launch(
            "sum_splits",
            ["y", "partials", "bias", "m", "n", "splits"],
            global_size=m * n,
            local_size=_SUM_GROUP_ITEMS,
            when=lambda SPLIT: SPLIT > 1,
        ),
    ]
