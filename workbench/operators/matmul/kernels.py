"""A matrix product as a tunable kernel."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import workbench as wb
from workbench.operators.building import bundled_source, require_fit, require_sizes, supported_type
from workbench.operators.matmul import c_space, hopper, hopper_f32, spaces, tensor_cores, vector
from workbench.operators.matmul.product import TYPES, Product, packed_pitch, reference
from workbench.operators.matmul.work import group_size, is_packed

# 32-bit lanes in a vector. SVE's length is known only at run time, so this is the most that it can have.
_MOST_LANES = {"avx512": 16, "avx2": 8, "sve": 64, "neon": 4, "plain": 1}
_PAGE_BYTES = 4096
_PANELS_AT_ONCE = 16  # as in matmul.c
# As constants they stay on the device, which shortens a small call.
_NO_SCALE = wb.Constant(np.ones(1, np.float32))
_ONE_PAIR = wb.Constant(np.zeros(2, np.int32))
# As in packing.h.
_PACKING_GROUP = 256
_TRANSPOSING = {"int8": ("transpose_int8", 128), "float32": ("transpose_f32", 64)}  # with the side of its squares

_ARGUMENTS = ("out", "x", "y", "scale", "pairs", "m", "n", "k", "alpha", "scratch")

_Launches = tuple[list[wb.Launch], dict[str, Any], dict[str, Any]]
"""Launches, with the arguments and the defines that only they need."""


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
    wanted: Mapping[str, Any] | None = None,
) -> wb.Kernel:
    """Makes the kernel for these operands. `scale` has n values. On a GPU, the default suits the values in `wanted`."""
    m, n, k, batch = product.m, product.n, product.k, product.batch
    pairs = _ONE_PAIR if batch == 1 else product.pairs()
    scales = _NO_SCALE if scale is None else scale
    operands: dict[str, Any] = {"out": out, "x": x, "y": y, "scale": scales, "pairs": pairs}
    sizes: dict[str, Any] = {"m": np.int32(m), "n": np.int32(n), "k": np.int32(k), "alpha": np.float32(alpha)}
    defines: dict[str, Any] = {
        "HALF": product.dtype == np.float16,
        "BF16": product.dtype.name == "bfloat16",
        "INT8": product.is_int8,
        "TRANS_X": product.trans_x,
        "TRANS_Y": product.trans_y,
    }
    y_bytes = math.prod(product.y_batch) * k * n * x.itemsize
    common: dict[str, Any] = {
        "space": spaces.space_for(device, product),
        "default": spaces.default_for(device, product, wanted),
        "shape": {"m": m, "n": n, "k": k, "batch": batch, "dtype": product.dtype.name}
        | {"trans_x": product.trans_x, "trans_y": product.trans_y},
        "flops": 2 * batch * m * n * k,
        "bytes_moved": x.nbytes + y_bytes + product.result_bytes,
    }
    if device.language == "c":
        args = operands | sizes | {"batches": np.int32(batch)} | _c_scratch(product)
        if product.has_vector:  # which uses no blocks, and so can share the default's build
            defines |= c_space.blocks_for(device, common["default"]["ISA"], product.is_int8)
        return wb.Kernel(bundled_source("matmul", "c"), "matmul", args=args, defines=defines, **common)
    if spaces.is_vector(device, product):
        launches, scratch, more = _vector_launches(product, device)
    elif tensor_cores.can_multiply(device, product):
        launches, scratch, more = _tensor_launches(product, device)
    else:
        make = _hopper_f32_launches if hopper_f32.can_multiply(device, product) else _tiled_launches
        launches, scratch, more = make(product, device)
    return wb.Kernel(
        bundled_source("matmul", "opencl"),
        args=operands | sizes | scratch,
        launches=launches,
        defines=defines | more | {"SPLITS_K": lambda SPLIT: SPLIT > 1},
        name="matmul",
        **common,
    )


def _vector_launches(product: Product, device: wb.Device) -> _Launches:
    of_y = vector.matrix_is_y(product)
    rows, lines = (product.m, product.n) if of_y else (1, product.m)
    run, teams = vector.run_length(product), lines // vector.lines_in_a_run(product)

    def groups(WG: int, SLICES: int) -> int:
        return product.batch * rows * -(-teams * SLICES // WG)

    def scratch(WG: int, SLICES: int, SPLIT: int) -> wb.Scratch:
        return wb.Scratch(groups(WG, SLICES) * 16 * (1 + SPLIT * WG) if SPLIT > 1 else 0)

    launch = wb.Launch(
        "matmul", global_size=lambda WG, SLICES, SPLIT: (groups(WG, SLICES) * WG, SPLIT), local_size=lambda WG: (WG, 1)
    )
    return [launch], {"scratch": scratch}, {"ONE_ROW": of_y, "RUN": run}


def _tiled_launches(product: Product, device: wb.Device, when: Callable[..., bool] | bool = True) -> _Launches:
    def group(**config: Any) -> tuple[int, int]:
        return group_size(product, config), 1

    def items(**config: Any) -> tuple[int, int]:
        return product.tiles(config["TILE_M"], config["TILE_N"]) * group_size(product, config), config["SPLIT"]

    def scratch(TILE_M: int, TILE_N: int, SPLIT: int) -> wb.Scratch:
        return wb.Scratch(product.split_bytes(TILE_M, TILE_N, SPLIT))

    defines: dict[str, Any] = {f"{name}_ALIGNED": length % 4 == 0 for name, length in product.row_lengths.items()}
    defines |= {"LONG_K": product.has_long_sums, "UNROLL_K": 32 if device.kind == "gpu" else 2}
    launch = wb.Launch("matmul", _ARGUMENTS, global_size=items, local_size=group, when=when)
    return [launch], {"scratch": scratch}, defines


def _hopper_f32_launches(product: Product, device: wb.Device) -> _Launches:
    """hopper.h or tiled.h, as COPY_ENGINE says."""
    tiled, _, tiled_defines = _tiled_launches(product, device, when=lambda COPY_ENGINE: not COPY_ENGINE)
    launches, arguments, defines = _ring_launches(product, device, when=lambda COPY_ENGINE: COPY_ENGINE)
    defines["STAGES"] = lambda **config: config["COPY_ENGINE"] and hopper.f32_stages(config)
    return launches + tiled, arguments, defines | tiled_defines


def _tensor_launches(product: Product, device: wb.Device) -> _Launches:
    """hopper.h or mma.h, as MATH says."""
    launches, arguments, defines = _ring_launches(product, device)
    return launches, arguments, defines | {"TENSOR_CORES": True, "COPY_ENGINE": lambda MATH: MATH == "wgmma"}


def _ring_launches(product: Product, device: wb.Device, when: Callable[..., bool] | bool = True) -> _Launches:
    """The launch of hopper.h or mma.h, after those that pack its operands."""

    def group(**config: Any) -> tuple[int, ...]:
        return group_size(product, config), 1, 1

    def items(**config: Any) -> tuple[int, ...]:
        each_tile = product.tiles(config["TILE_M"], config["TILE_N"]), config["SPLIT"], 1
        first, *others = hopper.groups(device, product, config) if hopper.runs(config) else each_tile
        return first * group_size(product, config), *others

    def scratch(**config: Any) -> wb.Scratch:
        if hopper.runs(config):
            return wb.Scratch(hopper.scratch_bytes(device, product, config))
        return wb.Scratch(product.split_bytes(config["TILE_M"], config["TILE_N"], config["SPLIT"]))

    names = [*_ARGUMENTS, "batches", "packed_x", "packed_y"]
    launches = [wb.Launch("matmul", names, global_size=items, local_size=group, when=when)]
    arguments: dict[str, Any] = {"scratch": scratch, "batches": np.int32(product.batch)}
    defines: dict[str, Any] = {f"{name}_ALIGNMENT": product.alignment(name) for name in product.row_lengths}
    for operand in "xy":
        first, needed, more = _packing_launch(product, operand)
        launches, arguments, defines = first + launches, arguments | needed, defines | more
    return launches, arguments, defines


def _packing_launch(product: Product, operand: str) -> _Launches:
    """The launch that packs the operand "x" or "y", in the configurations that need it."""
    matrices, lines = (product.x_batch, product.m) if operand == "x" else (product.y_batch, product.n)
    count, length = math.prod(matrices), product.row_lengths[operand.upper()]
    if product.is_turned_by_packing(operand):
        entry, square = _TRANSPOSING[product.dtype.name]
        sizes = np.int32(product.k), np.int32(lines)
        items = count * -(-lines // square) * -(-product.k // square) * _PACKING_GROUP
        pieces = count * length * packed_pitch(lines * product.k // length * product.dtype.itemsize) // 16
    else:
        rows = count * lines * product.k // length
        items = pieces = rows * packed_pitch(length * product.dtype.itemsize) // 16
        entry, sizes = "pad_rows", (np.int64(rows), np.int32(length))  # type: ignore[assignment]

    def packed(**config: Any) -> bool:
        return is_packed(product, config, operand)

    arguments = {
        f"packed_{operand}": lambda **config: wb.Scratch(16 * pieces * packed(**config)),
        f"{operand}_rows": sizes[0],
        f"{operand}_length": sizes[1],
    }
    names = [f"packed_{operand}", operand, f"{operand}_rows", f"{operand}_length"]
    launch = wb.Launch(entry, names, global_size=items, local_size=_PACKING_GROUP, when=packed)
    return [launch], arguments, {f"{operand.upper()}_PACKED": packed}


def _c_scratch(product: Product) -> dict[str, Any]:
    """Returns the C kernel's scratch arguments: upper bounds on what it packs, at 4 bytes for each value."""
    if product.has_vector:
        return {"scratch": wb.Scratch(0), "thread_bytes": np.int32(0)}

    def thread_bytes(ISA: str, MR: int, NV: int, MC: int, NC: int, KC: int) -> np.int32:
        rows, columns = min(product.m, MC) + MR, min(product.n, NC) + NV * _MOST_LANES[ISA]
        line_bytes = 4 * (min(product.k, KC) + 8) + 8
        sums = columns * (MR + (rows if product.k > KC else 0))
        needed = (columns + MR * (_PANELS_AT_ONCE if product.trans_x else 1)) * line_bytes + 4 * sums
        return np.int32(needed + -needed % _PAGE_BYTES)

    def scratch(ISA: str, MR: int, NV: int, MC: int, NC: int, KC: int, THREADS: int) -> wb.Scratch:
        row_bytes = 4 * product.k + 40 * -(-product.k // KC)
        packed_x = math.prod(product.x_batch) * (product.m + MR) * row_bytes
        return wb.Scratch(THREADS * int(thread_bytes(ISA, MR, NV, MC, NC, KC)) + packed_x)

    return {"scratch": scratch, "thread_bytes": thread_bytes}
