"""Softmax over the rows of a matrix, as a tunable kernel."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import workbench as wb
from workbench.operators.building import bundled_source, require_fit, require_sizes, supported_type
from workbench.operators.softmax import spaces

TYPES = ("float32", "float16")
# The kernels step past a row's end in 32-bit arithmetic.
MAX_COLS = 1 << 30
_ELEMENTS_PER_SPLIT_ITEM = 16
_ELEMENTS_PER_NARROW_ITEM = 16  # as in narrow.h
_ELEMENTS_PER_SERIAL_ITEM = 16384
_SHORTEST_WIDE_ROW = 32  # that the serial kernel takes in vectors of 16
_SCRATCH_ALIGNMENT = 32
_REFERENCE_BLOCK_ELEMENTS = 1 << 18


@np.errstate(invalid="ignore")
def reference(x: np.ndarray) -> np.ndarray:
    """Computes softmax in float64, a block of rows at a time, and returns float32."""
    y = np.empty(x.shape, np.float32)
    step = max(1, _REFERENCE_BLOCK_ELEMENTS // x.shape[1])
    for start in range(0, len(x), step):
        block = x[start : start + step].astype(np.float64)
        block = np.exp(block - block.max(axis=1, keepdims=True))
        y[start : start + step] = block / block.sum(axis=1, keepdims=True)
    return y


def make_kernel(device: wb.Device, rows: int = 4608, cols: int = 384, dtype: DTypeLike = "float32") -> wb.Kernel:
    """Makes a kernel with seeded logits and their reference."""
    require_sizes(rows=rows)
    require_sizes(MAX_COLS, cols=cols)
    element = supported_type(dtype, TYPES, "softmax")
    require_fit(device, x=rows * cols * element.itemsize)
    x = np.random.default_rng(0).random((rows, cols), np.float32)
    x = (12 * x - 6).astype(element, copy=False)
    return kernel_for(x, wb.Out(reference(x), dtype=element), device)


def kernel_for(x: np.ndarray, y: wb.Out, device: wb.Device) -> wb.Kernel:
    rows, cols = x.shape
    half = x.dtype.itemsize == 2
    sizes = {"rows": np.int32(rows), "cols": np.int32(cols)}
    common: dict[str, Any] = {
        "name": "softmax",
        "shape": {"rows": rows, "cols": cols, "dtype": x.dtype.name},
        "bytes_moved": 2 * x.nbytes,
    }
    source = bundled_source("softmax", device.language)
    if device.language == "c":
        scratch_bytes = 4 * (cols + -cols % _SCRATCH_ALIGNMENT) * min(rows, device.compute_units)
        return wb.Kernel(
            source,
            "softmax",
            args={"y": y, "x": x, "scratch": lambda STREAM: wb.Scratch(scratch_bytes * (half or STREAM)), **sizes},
            space=spaces.c_space(device, half),
            default=spaces.c_default(device, rows, cols, x.itemsize),
            defines={"HALF": half},
            **common,
        )

    def parts(PATH: str, WG: int) -> np.int32:
        return np.int32(min(WG, -(-cols // (WG * _ELEMENTS_PER_SPLIT_ITEM))) if PATH == "split" else 0)

    def group(WG: int) -> int:
        return WG

    def split_items(PATH: str, WG: int) -> int:
        return rows * int(parts(PATH, WG)) * WG

    def row_items(PATH: str, WG: int, TEAM: int) -> int:
        return rows * (TEAM or WG) if PATH in ("row", "short") else 0

    def narrow_items(PATH: str) -> int:
        return -(-rows // max(1, _ELEMENTS_PER_NARROW_ITEM // spaces.power_of_two_from(cols))) * (PATH == "narrow")

    def partials(PATH: str, WG: int) -> wb.Scratch:
        return wb.Scratch(8 * rows * int(parts(PATH, WG)))

    whole_rows = ["y", "x", "rows", "cols"]
    return wb.Kernel(
        source,
        args={"y": y, "x": x, "partials": partials, "parts": parts, **sizes},
        # Each path leaves the others' launches empty.
        launches=[
            wb.Launch("softmax_narrow", whole_rows, global_size=narrow_items, local_size=group),
            wb.Launch("softmax_rows", whole_rows, global_size=row_items, local_size=group),
            wb.Launch(
                "softmax_measure",
                ["partials", "x", "cols", "parts"],
                global_size=split_items,
                local_size=group,
            ),
            wb.Launch(
                "softmax_normalize",
                ["y", "x", "partials", "cols", "parts"],
                global_size=split_items,
                local_size=group,
            ),
            wb.Launch(
                "softmax_serial",
                whole_rows,
                global_size=min(rows, -(-x.size // _ELEMENTS_PER_SERIAL_ITEM)),
                local_size=1,
                when=lambda PATH: PATH == "serial",
            ),
        ],
        space=spaces.opencl_space(device, rows, cols),
        default=spaces.opencl_default(device, rows, cols, x.itemsize),
        defines={
            "HALF": half,
            "SERIAL": lambda PATH: PATH == "serial",
            "LANES": 16 if device.kind == "cpu" and device.vector_bytes >= 64 and cols >= _SHORTEST_WIDE_ROW else None,
            "NARROW": lambda PATH: spaces.power_of_two_from(cols) if PATH == "narrow" else 0,
            "MOST_COLS": lambda PATH, STATIC: (
                spaces.power_of_two_from(cols) if PATH == "short" and not STATIC else None
            ),
            "STATIC_COLS": lambda STATIC: cols if STATIC else 0,
        },
        **common,
    )
