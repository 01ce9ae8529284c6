"""A matrix product as a tunable kernel."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import workbench as wb
from workbench.operators.building import bundled_source, require_fit, require_sizes, supported_type
from workbench.operators.matmul import spaces
from workbench.operators.matmul.product import TYPES, Product, reference

# 32-bit lanes in a vector. SVE's length is known only at run time, so this is the most that it can have.
_MOST_LANES = {"avx512": 16, "avx2": 8, "sve": 64, "neon": 4, "plain": 1}
_PAGE_BYTES = 4096
# As constants they stay on the device, which shortens a small call.
_NO_SCALE = wb.Constant(np.ones(1, np.float32))
_ONE_PAIR = wb.Constant(np.zeros(2, np.int32))


def make_kernel(
    device: wb.Device,
    m: int = 128,
    n: int = 3072,
    k: int = 768,
    batch: int = 1,
    dtype: DTypeLike = "float32",
    trans_x: bool = False,
    trans_y: bool = False,
) -> wb.Kernel:
    """Makes a kernel with seeded operands and their reference. int8 has a scale for each column, and must be exact."""
    require_sizes(batch=batch)
    element = supported_type(dtype, TYPES, "matmul")
    if trans_x not in (False, True) or trans_y not in (False, True):
        raise wb.WorkbenchError(f"trans_x and trans_y are True or False, not {trans_x!r} and {trans_y!r}.")
    product = Product(
        m=m, n=n, k=k, dtype=element, trans_x=bool(trans_x), trans_y=bool(trans_y), x_batch=(batch,), y_batch=(batch,)
    )
    require_fit(device, x=4 * batch * m * k, y=4 * batch * k * n, out=4 * batch * m * n)
    random = np.random.default_rng(0)

    def operand(rows: int, cols: int, transposed: bool) -> np.ndarray:
        shape = (batch, cols, rows) if transposed else (batch, rows, cols)
        if product.is_int8:
            return random.integers(-128, 128, shape, np.int8)
        return (2 * random.random(shape, np.float32) - 1).astype(element, copy=False)

    x, y = operand(m, k, trans_x), operand(k, n, trans_y)
    scale = random.uniform(1e-3, 2e-3, n).astype(np.float32) if product.is_int8 else None
    expect = reference(x, y, trans_x=trans_x, trans_y=trans_y, alpha=1.0, scale=scale)
    out = wb.Out(expect, dtype=product.result_type, rtol=0 if product.is_int8 else None)
    return kernel_for(product, out, x, y, scale=scale, alpha=1.0, device=device)


def kernel_for(
    product: Product,
    out: wb.Out,
    x: np.ndarray,
    y: np.ndarray | wb.Constant,
    *,
    scale: np.ndarray | None,
    alpha: float,
    device: wb.Device,
) -> wb.Kernel:
    """Makes the kernel for these operands. `scale` has n values."""
    m, n, k, batch = product.m, product.n, product.k, product.batch
    pairs = _ONE_PAIR if batch == 1 else product.pairs()
    scales = _NO_SCALE if scale is None else scale
    operands: dict[str, Any] = {"out": out, "x": x, "y": y, "scale": scales, "pairs": pairs}
    sizes: dict[str, Any] = {"m": np.int32(m), "n": np.int32(n), "k": np.int32(k), "alpha": np.float32(alpha)}
    defines: dict[str, Any] = {
        "HALF": product.dtype == np.float16,
        "INT8": product.is_int8,
        "TRANS_X": product.trans_x,
        "TRANS_Y": product.trans_y,
    }
    y_bytes = math.prod(product.y_batch) * k * n * x.itemsize
    common: dict[str, Any] = {
        "space": spaces.space_for(device, product),
        "default": spaces.default_for(device, product),
        "shape": {"m": m, "n": n, "k": k, "batch": batch, "dtype": product.dtype.name}
        | {"trans_x": product.trans_x, "trans_y": product.trans_y},
        "flops": 2 * batch * m * n * k,
        "bytes_moved": x.nbytes + y_bytes + batch * m * n * product.result_type.itemsize,
    }
    if device.language == "c":
        args = operands | sizes | {"batches": np.int32(batch)} | _c_scratch(product)
        if product.has_vector:  # which uses no blocks, and so can share the default's build
            defines |= spaces.c_blocks(device, common["default"]["ISA"], product.is_int8)
        return wb.Kernel(bundled_source("matmul", "c"), "matmul", args=args, defines=defines, **common)
    if product.has_vector:
        return wb.Kernel(
            bundled_source("matmul", "opencl"),
            "matmul",
            args=operands | sizes,
            global_size=lambda WG, SLICES: batch * -(-m * n * SLICES // WG) * WG,
            local_size=lambda WG: WG,
            defines=defines | {"ONE_ROW": m == 1},
            **common,
        )

    def items(SERIAL: bool, TILE_M: int, TILE_N: int, ITEM_M: int, ITEM_N: int) -> int:
        return product.tiles(TILE_M, TILE_N) * spaces.group_size(SERIAL, TILE_M, TILE_N, ITEM_M, ITEM_N)

    row_lengths = {"X": m if product.trans_x else k, "Y": k if product.trans_y else n, "OUT": n}
    defines |= {f"{name}_ALIGNED": length % 4 == 0 for name, length in row_lengths.items()}
    defines |= {"LONG_K": product.has_long_sums, "UNROLL_K": 32 if device.kind == "gpu" else 2}
    return wb.Kernel(
        bundled_source("matmul", "opencl"),
        "matmul",
        args=operands | sizes,
        global_size=items,
        local_size=spaces.group_size,
        defines=defines,
        **common,
    )


def _c_scratch(product: Product) -> dict[str, Any]:
    """Returns the C kernel's scratch arguments: upper bounds on what it packs, at 4 bytes for each value."""
    if product.has_vector:
        return {"scratch": wb.Scratch(0), "thread_bytes": np.int32(0)}

    def thread_bytes(ISA: str, MR: int, NV: int, MC: int, NC: int, KC: int) -> np.int32:
        rows, columns = min(product.m, MC) + MR, min(product.n, NC) + NV * _MOST_LANES[ISA]
        line_bytes = 4 * (min(product.k, KC) + 8) + 8
        sums = columns * (MR + (rows if product.k > KC else 0))
        needed = (columns + MR) * line_bytes + 4 * sums
        return np.int32(needed + -needed % _PAGE_BYTES)

    def scratch(ISA: str, MR: int, NV: int, MC: int, NC: int, KC: int, THREADS: int) -> wb.Scratch:
        row_bytes = 4 * product.k + 40 * -(-product.k // KC)
        packed_x = math.prod(product.x_batch) * (product.m + MR) * row_bytes
        return wb.Scratch(THREADS * int(thread_bytes(ISA, MR, NV, MC, NC, KC)) + packed_x)

    return {"scratch": scratch, "thread_bytes": thread_bytes}
