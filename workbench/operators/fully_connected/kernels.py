"""The operator as a tunable kernel."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

import workbench as wb
from workbench.operators import hopper
from workbench.operators.building import bundled_source
from workbench.operators.fully_connected import spaces, warpgroups
from workbench.operators.fully_connected.layer import Layer
from workbench.operators.fully_connected.layouts import LAYOUTS, WORDS, padded
from workbench.operators.fully_connected.shortlists import resident_decoders, shortlist
from workbench.operators.fully_connected.warpgroups import Tile
from workbench.operators.fully_connected.weights import Int4Weights

TYPES = ("float32", "float16")
_TILE_PARAMETERS = ("PATH", "MATH", "TILE_M", "TILE_K", "BLOCKS", "WG", "SPLIT")
# For the launches before and after the product.
_GROUP_ITEMS = 128
_SUM_ROWS = 4
_QUANTIZED_AT_ONCE = 16
_SCALED_ROWS = 16  # as in rounding.h


def padded_rows(x: np.ndarray, weights: Int4Weights) -> np.ndarray:
    """Pads the rows of `x` with zeros to the weights' padded K."""
    more = weights.padded_k - x.shape[1]
    return np.pad(x, [(0, 0), (0, more)]) if more else x


def kernel_for(
    x: np.ndarray,
    weights: Int4Weights,
    bias: np.ndarray,
    y: wb.Out,
    layer: Layer,
    device: wb.Device,
    *,
    relaid: Callable[[str], Int4Weights] | None = None,
    wanted: Mapping[str, Any] | None = None,
) -> wb.Kernel:
    """Makes the kernel over every legal configuration. `x` comes from `padded_rows`.

    `relaid` returns the weights in a named layout. The default configuration suits the parameters in `wanted`.
    """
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
    wanted = {name: str(value) for name, value in (wanted or {}).items() if name in _TILE_PARAMETERS}
    common: dict[str, Any] = {
        "name": "fully_connected",
        "space": spaces.legal_space(device, layer),
        "default": shortlist(device, layer, **wanted)[0],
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
    if device.language == "c":
        # int8 has two floats beside each span of at least 16.
        staged = wb.Scratch(m * k * 3 // 2 if layer.dynamic_group else m * k * 4)
        args = {"y": y, "x": x, "staged": staged, **constants}
        # Intel's cores unpack on the ports that multiply. AMD's have others, and unpack in registers at no cost.
        defines["SHARED_UNPACKING"] = device.vendor == "GenuineIntel"
        return wb.Kernel(source, "fully_connected", args=args, defines=defines, **common)

    scratch, launches = _opencl_launches(device, layer)
    defines |= {
        "PREFILL": lambda PATH: PATH != "decode",
        "FUSED": lambda PATH: PATH == "fused",
        "INT8": lambda MATH: layer.dynamic_group > 0 and MATH != "float",
        "TENSOR_CORES": lambda MATH: MATH in spaces.TENSOR_MATHS,
        "WARPGROUPS": lambda MATH: MATH == "wgmma",
        **{name: partial(_tile_define, device, layer, name) for name in warpgroups.DEFINES},
        "RESIDENT": partial(_resident, device, layer),
        "WHOLE_STEPS": lambda TILE_K: k % TILE_K == 0,
        "DP4A": device.compute_capability >= (6, 1),
    }
    # The dot product and sub-groups are only declared in OpenCL C 3.0.
    khronos_dot = "cl_khr_integer_dot_product" in device.features and not spaces.is_nvidia(device)
    flags = ["-cl-std=CL3.0"] if khronos_dot else []
    args = {"y": y, "x": x, **scratch, **constants}
    return wb.Kernel(source, args=args, launches=launches, defines=defines, flags=flags, **common)


def _tile_define(device: wb.Device, layer: Layer, name: str, /, **config: Any) -> int | None:
    """Returns a define that only wgmma has."""
    return warpgroups.DEFINES[name](Tile.of(layer, config), device) if config["MATH"] == "wgmma" else None


def _resident(device: wb.Device, layer: Layer, /, **config: Any) -> int | None:
    if (config["PATH"], config["MATH"]) != ("decode", "mma"):
        return None
    groups = _groups(device, layer, config) * config["SPLIT"]
    return resident_decoders(device, layer, config["TILE_M"], groups, config["WG"])


def _groups(device: wb.Device, layer: Layer, config: dict[str, Any]) -> int:
    """Counts the work-groups along the launch's first dimension."""
    if config["MATH"] == "wgmma":
        return Tile.of(layer, config).groups(device)
    rows = spaces.group_rows(*(config[name] for name in ("PATH", "MATH", "TILE_M", "BLOCKS", "WG")))
    return int(-(-layer.m // rows) * -(-layer.n // (config["BLOCKS"] * config["TILE_N"])))


def _opencl_launches(device: wb.Device, layer: Layer) -> tuple[dict[str, Any], list[wb.Launch]]:
    """Returns the scratch arguments that only OpenCL needs, and the launches."""
    m, k, n, quantized = layer.m, layer.k, layer.n, layer.dynamic_group > 0

    def group(**config: Any) -> tuple[int, int]:
        return Tile.of(layer, config).items if config["MATH"] == "wgmma" else config["WG"], 1

    def items(**config: Any) -> tuple[int, int]:
        return _groups(device, layer, config) * group(**config)[0], 1 if config["MATH"] == "wgmma" else config["SPLIT"]

    def staged(PATH: str, MATH: str) -> wb.Scratch:
        return wb.Scratch(m * k * (4 if MATH == "float" else 1) if quantized and PATH != "fused" else 0)

    def partials(**config: Any) -> wb.Scratch:
        if config["MATH"] == "wgmma":
            return wb.Scratch(Tile.of(layer, config).partial_bytes(device))
        return wb.Scratch(4 * config["SPLIT"] * m * n if config["SPLIT"] > 1 else 0)

    def maps(**config: Any) -> wb.Scratch:
        return wb.Scratch(hopper.TENSOR_MAP_BYTES * _groups(device, layer, config) if config["MATH"] == "wgmma" else 0)

    def product(entry: str, rows: str, when: Callable[..., bool]) -> wb.Launch:
        names = ["y", "partials", rows, "x_scales", "weights", "scales", "zeros", "bias", "maps", "m", "k", "n"]
        return wb.Launch(entry, names, global_size=items, local_size=group, when=when)

    scratch = {
        "staged": staged,
        "x_scales": wb.Scratch(4 * padded(m, _SCALED_ROWS) * k // layer.dynamic_group if quantized else 0),
        "partials": partials,
        "maps": maps,
        "splits": lambda SPLIT: np.int32(SPLIT),
    }
    rows = "staged" if quantized else "x"
    launches = [
        product("decode", rows, lambda PATH: PATH == "decode"),
        product("prefill", rows, lambda PATH: PATH == "prefill"),
    ]
    if quantized:
        names = ["staged", "x_scales", "x", "m", "k"]
        quantize = wb.Launch(
            "quantize",
            names,
            global_size=m * k // _QUANTIZED_AT_ONCE,
            local_size=_GROUP_ITEMS,
            when=lambda PATH: PATH != "fused",
        )
        launches = [quantize, *launches, product("prefill", "x", lambda PATH: PATH == "fused")]
    sum_splits = wb.Launch(
        "sum_splits",
        ["y", "partials", "bias", "m", "n", "splits"],
        global_size=-(-m // _SUM_ROWS) * padded(n, _GROUP_ITEMS),
        local_size=_GROUP_ITEMS,
        when=lambda MATH, SPLIT: SPLIT > 1 and MATH != "wgmma",
    )
    return scratch, [*launches, sum_splits]
