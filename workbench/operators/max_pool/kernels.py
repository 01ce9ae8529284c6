"""Max pooling and the SPPF block as a tunable kernel."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import workbench as wb
from workbench.operators.building import bundled_source, require_fit, require_sizes, struct_argument, supported_type
from workbench.operators.max_pool.spaces import Pooling, space_and_default
from workbench.operators.max_pool.window import SPPF_POOLINGS, Extent, Window, pooled, sppf_block

TYPES = ("float32", "float16")
MAX_PLANE_ELEMENTS = 1 << 30
MAX_OUTPUTS = 2**31 - 1
_WINDOW_DEFINES = ("WINDOW_H", "WINDOW_W", "STRIDE_H", "STRIDE_W", "PAD_TOP", "PAD_LEFT")
_SCRATCH_SLACK = 256  # as in max_pool/bands.h
_SERIAL_ITEMS_PER_CORE = 4


def make_kernel(
    device: wb.Device,
    images: int = 1,
    channels: int = 256,
    height: int = 80,
    width: int = 80,
    window: Extent = 5,
    stride: Extent = 1,
    padding: Extent = 2,
    ceil_mode: bool = False,
    sppf: bool = False,
    dtype: DTypeLike = "float32",
) -> wb.Kernel:
    """Makes a kernel with seeded images and their reference. Most values are negative, to expose padding with 0."""
    require_sizes(images=images, channels=channels, height=height, width=width)
    element = supported_type(dtype, TYPES, "max pooling")
    shape = (images, channels, height, width)
    pooling = Pooling(shape, element.itemsize, Window.of(window, stride, padding, ceil_mode), bool(sppf))
    if sppf and not pooling.window.is_5x5:
        raise wb.WorkbenchError("The SPPF block pools 5x5 with stride 1 and padding 2: leave those out.")
    require_room(pooling, device)
    x = np.random.default_rng(0).random(shape, np.float32)
    x = np.subtract(x, 0.95, out=x).astype(element, copy=False)
    return kernel_for(x, wb.Out(sppf_block(x) if sppf else pooled(x, pooling.window), rtol=0), pooling, device)


def require_room(pooling: Pooling, device: wb.Device) -> None:
    require_fit(
        device, x=math.prod(pooling.shape) * pooling.itemsize, y=math.prod(pooling.out_shape) * pooling.itemsize
    )
    for name, shape in (("input", pooling.shape), ("output", pooling.out_shape)):
        if math.prod(shape[2:]) > MAX_PLANE_ELEMENTS:
            raise wb.WorkbenchError(f"The {name}, {list(shape)}, has planes of over {MAX_PLANE_ELEMENTS:,} elements.")
    if math.prod(pooling.out_shape) > MAX_OUTPUTS:
        raise wb.WorkbenchError(f"The output, {list(pooling.out_shape)}, has over {MAX_OUTPUTS:,} elements.")


def kernel_for(x: np.ndarray, y: wb.Out, pooling: Pooling, device: wb.Device) -> wb.Kernel:
    window = pooling.window
    space, default = space_and_default(device, pooling)
    steps = range(SPPF_POOLINGS if pooling.sppf else 1)
    args: dict[str, Any] = {"y": y, "x": x, **{f"sizes_{step}": _sizes(pooling, device, step) for step in steps}}
    if device.kind != "gpu":
        args["scratch"] = _scratch(pooling, device)
    elif not pooling.sppf:
        args["staged"] = lambda PATH, ROWS, WG: wb.Local(pooling.staged_bytes(ROWS, WG) if PATH == "staged" else 0)
    return wb.Kernel(
        bundled_source("max_pool", device.language),
        args=args,
        launches=[launch for step in steps for launch in _launches(pooling, device, step)],
        space=space,
        default=default,
        defines={
            **dict(zip(_WINDOW_DEFINES, (*window.size, *window.stride, *window.padding[:2]), strict=True)),
            "HALF": x.itemsize == 2,
            "SPPF": pooling.sppf,
            "GENERAL": lambda PATH: PATH in ("general", "planes"),
            "SEPARABLE": lambda PATH: PATH == "separable",
            "STAGED": lambda PATH: PATH == "staged",
            "PLANE_TEAM": (lambda PATH, WG: pooling.team(WG) * (PATH == "planes")) if device.kind == "gpu" else None,
            "ASYNC_COPIES": device.compute_capability >= (8, 0),
            "MAX_KEEPS_NAN": device.compute_capability >= (8, 0),
        },
        name="max_pool",
        shape={
            **dict(zip(("images", "channels", "height", "width"), x.shape, strict=True)),
            **{"window": window.size, "stride": window.stride, "padding": window.padding},
            **{"ceil_mode": window.ceil_mode, "sppf": pooling.sppf, "dtype": x.dtype.name},
        },
        bytes_moved=x.nbytes + math.prod(pooling.out_shape) * x.itemsize,
    )


def _launches(pooling: Pooling, device: wb.Device, step: int) -> list[wb.Launch]:
    """Returns the launches of one pooling. In the SPPF block, each step after the first reads the output."""
    args = ["y", "y" if step else "x", f"sizes_{step}"]
    launch = partial(wb.Launch, when=(lambda FUSED: not FUSED) if step else True)
    if device.language == "c":
        return [launch("max_pool", [*args, "scratch"])]
    out_width = pooling.out_size[1]

    def tiles(PATH: str, SERIAL: bool, ROWS: int, VEC: int) -> int:
        return 0 if SERIAL or PATH in ("staged", "planes") else pooling.strips(ROWS) * (out_width // VEC)

    def staged_items(PATH: str, ROWS: int, WG: int) -> int:
        return -(-pooling.strips(ROWS) // (WG // out_width)) * WG if PATH == "staged" else 0

    def team_items(PATH: str, WG: int) -> int:
        return pooling.planes * pooling.team(WG) if PATH == "planes" else 0

    def serial_items(SERIAL: bool, ROWS: int) -> int:
        return _workers(pooling, device, ROWS) if SERIAL else 0

    tiled = launch("max_pool", args, global_size=tiles, local_size=lambda WG: WG)
    if device.kind != "gpu":
        return [tiled, launch("max_pool_serial", [*args, "scratch"], global_size=serial_items, local_size=1)]
    staged = launch("max_pool_staged", [*args, "staged"], global_size=staged_items, local_size=lambda WG: WG)
    planes = launch("max_pool_planes", args, global_size=team_items, local_size=lambda WG: WG)
    return [tiled] if pooling.sppf else [tiled, staged, planes]


def _workers(pooling: Pooling, device: wb.Device, rows: int) -> int:
    """Counts the threads or work-items, each of which needs scratch memory of its own."""
    most = device.compute_units * (1 if device.language == "c" else _SERIAL_ITEMS_PER_CORE)
    return min(most, pooling.strips(rows))


def _scratch_shape(pooling: Pooling, path: str, fused: bool, rows: int) -> tuple[int, int]:
    """Returns the (pitch, rows) of one worker's scratch memory, as max_pool/bands.h uses it."""
    out_height, out_width = pooling.out_size
    margins = 0 if path == "general" else 4 * (SPPF_POOLINGS if fused else 1)
    return pooling.window.span(1, pooling.shape[3], out_width), min(rows + margins, out_height) * (2 if fused else 1)


def _scratch(pooling: Pooling, device: wb.Device) -> Callable[..., wb.Scratch]:
    def scratch(PATH: str, FUSED: bool, ROWS: int) -> wb.Scratch:
        each = math.prod(_scratch_shape(pooling, PATH, FUSED, ROWS)) + _SCRATCH_SLACK
        return wb.Scratch(each * pooling.itemsize * _workers(pooling, device, ROWS))

    return scratch


def _sizes(pooling: Pooling, device: wb.Device, step: int) -> Callable[..., Any]:
    def sizes(PATH: str, FUSED: bool, ROWS: int) -> Any:
        scratch = _scratch_shape(pooling, PATH, FUSED, ROWS)
        fields = (pooling.planes, *pooling.shape[1:], *pooling.out_size, step, *scratch)
        return struct_argument(np.array(fields, np.int32), device)

    return sizes
