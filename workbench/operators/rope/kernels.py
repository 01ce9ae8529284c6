"""The rotary embedding as a tunable kernel, whose parameters trade accuracy as well as time."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import workbench as wb
from workbench.operators.building import (
    bundled_source,
    instruction_sets,
    require_fit,
    require_sizes,
    supported_type,
    thread_counts,
)

# For data within [-1, 1]. Rounding the result to f16 takes a quarter of this.
TOLERANCE = 2e-3
_ELEMENTS_PER_SERIAL_ITEM = 32768
_VECTORS = (1, 4, 8)
_THETA = 10_000.0
_REFERENCE_BLOCK_ELEMENTS = 1 << 18


def angles(positions: np.ndarray, frequencies: np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Returns the angles, [tokens, pairs]. The f32 product is the definition, since models are trained with it."""
    return np.outer(positions.astype(dtype), frequencies.astype(dtype))


def reference(x: np.ndarray, token_angles: np.ndarray) -> np.ndarray:
    """Rotates `x` in float64, a block of tokens at a time, and returns float32."""
    y = np.empty(x.shape, np.float32)
    step = max(1, _REFERENCE_BLOCK_ELEMENTS // x[0].size)
    for block in (slice(start, start + step) for start in range(0, len(x), step)):
        angle = token_angles[block, None].astype(np.float64)
        first, second = np.split(x[block].astype(np.float64), 2, axis=-1)
        sine, cosine = np.sin(angle), np.cos(angle)
        y[block] = np.concatenate([first * cosine - second * sine, first * sine + second * cosine], axis=-1)
    return y


def make_kernel(
    device: wb.Device,
    tokens: int = 2048,
    heads: int = 9,
    dim: int = 64,
    last_position: int = 32767,
    reference_angle: str = "float32",
) -> wb.Kernel:
    """Makes a kernel with seeded data and its reference. `last_position` is also the largest angle, in radians.

    With `reference_angle="float16"` the reference rounds its angles too, so a kernel with that fault can be timed.
    """
    angle_type = supported_type(reference_angle, ("float32", "float16"), "reference_angle")
    require_sizes(tokens=tokens, heads=heads, dim=dim, last_position=last_position)
    if dim % 2:
        raise wb.WorkbenchError(f"dim is {dim}, but elements are turned in pairs, so it must be even.")
    require_sizes(the_number_of_elements=tokens * heads * dim)
    require_fit(device, x=2 * tokens * heads * dim)
    pairs = dim // 2
    x = (2 * np.random.default_rng(0).random((tokens, heads, dim), np.float32) - 1).astype(np.float16)
    # More tokens than positions are a batch of sequences.
    positions = (np.arange(-tokens, 0) % (last_position + 1)).astype(np.int32)
    frequencies = (_THETA ** (-np.arange(pairs) / pairs)).astype(np.float32)
    expected = reference(x, angles(positions, frequencies, angle_type))
    common: dict[str, Any] = {
        "args": {
            "y": wb.Out(expected, dtype=np.float16, rtol=0, atol=TOLERANCE),
            "x": x,
            "positions": positions,
            "frequencies": frequencies,
            **{"tokens": np.int32(tokens), "heads": np.int32(heads), "pairs": np.int32(pairs)},
        },
        "shape": {
            "tokens": tokens,
            "heads": heads,
            "dim": dim,
            "last_position": last_position,
            "reference_angle": angle_type.name,
        },
        "bytes_moved": 2 * x.nbytes,
    }
    source = bundled_source("rope", device.language)
    if device.language == "c":
        layouts: dict[str, Any] = {"ISA": instruction_sets(device), "THREADS": thread_counts(device)}
        space = wb.Space(ANGLE_BITS=[32, 16], NATIVE_SIN=[False, True], **layouts)
        default = {name: values[0] for name, values in space.values.items()}
        return wb.Kernel(source, "rope", space=space, default=default, **common)
    space = _opencl_space(device, heads, pairs)

    def items(SERIAL: bool, HEADS: int, VEC: int) -> int:
        if SERIAL:
            return min(tokens, -(-x.size // _ELEMENTS_PER_SERIAL_ITEM))
        return tokens * -(-heads // HEADS) * (pairs // VEC)

    return wb.Kernel(
        source,
        "rope",
        space=space,
        default=_opencl_default(device, space),
        defines={"ALL_HEADS": heads, "PAIRS": pairs} if device.kind == "gpu" else {},
        global_size=items,
        local_size=lambda WG: WG,
        **common,
    )


def _opencl_space(device: wb.Device, heads: int, pairs: int) -> wb.Space:
    groups = [64, 128, 256] if device.kind == "gpu" else [1, 64]
    aligned = [vector for vector in _VECTORS if pairs % vector == 0][-2:]
    # A serial item's last vector overlaps the one before.
    serial = [] if device.kind == "gpu" else [vector for vector in _VECTORS if vector <= pairs][-1:]

    def sensible(SERIAL: bool, ANGLE_BITS: int, NATIVE_SIN: bool, REDUCE: bool, VEC: int, HEADS: int, WG: int) -> bool:
        if SERIAL:
            return VEC in serial and (ANGLE_BITS, NATIVE_SIN, REDUCE, HEADS, WG) == (32, False, False, 1, 1)
        return VEC in aligned and (not REDUCE or (NATIVE_SIN and ANGLE_BITS == 32))

    return wb.Space(
        SERIAL=[False, True] if serial else [False],
        ANGLE_BITS=[32, 16],
        NATIVE_SIN=[False, True],
        REDUCE=[False, True],
        VEC=sorted({*aligned, *serial}),
        HEADS=[count for count in (1, 2, 4, 8, 16, 32) if count < 2 * heads],
        WG=sorted({min(group, device.max_group_size) for group in groups}),
    ).where(sensible)


def _opencl_default(device: wb.Device, space: wb.Space) -> wb.Config:
    serial = device.kind != "gpu"
    # NVIDIA documents its native sine as good to 2^-21 within a turn. OpenCL itself promises nothing.
    native = "NVIDIA" in device.vendor and not serial
    return {
        "SERIAL": serial,
        "ANGLE_BITS": 32,
        "NATIVE_SIN": native,
        "REDUCE": native,
        # With cheap sines, more work-items that each do less finish a small tensor sooner.
        "VEC": max(vector for vector in space.values["VEC"] if vector != 8 or not native),
        "HEADS": 1 if native or serial else min(max(space.values["HEADS"]), 4),
        "WG": 1 if serial else max(space.values["WG"]),
    }
