"""Matmul's parameters on each kind of device, each with a good default."""

from functools import lru_cache

import workbench as wb
from workbench.operators.building import EVERY_ISA, instruction_sets, thread_counts
from workbench.operators.matmul.product import Product

_VECTOR_REGISTERS = {"avx512": 32, "avx2": 16, "sve": 32, "neon": 32}
# (MR, NV) with as many sums as leave registers for the operands.
_DEFAULT_TILES = {"avx512": (6, 4), "avx2": (6, 2), "sve": (8, 3), "neon": (8, 3), "plain": (4, 4)}
# Others to consider, for an output that the default tile covers badly.
_NARROW_TILES = {"avx512": [(8, 3), (8, 2), (8, 1), (4, 4)], "avx2": [(4, 3), (8, 1)], "neon": [(8, 2), (4, 4)]}
_LANES = {"avx512": 16, "avx2": 8, "neon": 4}
_SUMS_IN_FLIGHT = 8
# Without these, int8 is widened to 16 bits and takes twice the registers for its operands.
_VNNI = {"avx512": "avx512_vnni", "avx2": "avx_vnni"}
_LARGEST_Y_BLOCK_BYTES = 1 << 20

_OPENCL_TILE = ("TILE_M", "TILE_N", "TILE_K", "ITEM_M", "ITEM_N", "VEC", "PAD", "DOUBLE")
# From the fastest on a large product to the one that fills a device with a small one.
_GPU_DEFAULTS = (
    (128, 128, 8, 16, 8, 4, True, True),
    (64, 128, 16, 8, 8, 4, True, True),
    (64, 64, 32, 8, 4, 4, True, True),
    (32, 64, 32, 4, 4, 4, True, True),
    (32, 32, 16, 4, 4, 4, True, True),
)
_CPU_DEFAULTS = tuple(
    (*tile, 6, 16, 8, False, False) for tile in ((256, 128, 128), (128, 128, 256), (64, 64, 256), (32, 32, 128))
)
_VECTOR_GROUPS = (16, 64, 256, 1024)
_MOST_SUMS_PER_ITEM = 128
_MOST_FETCHED_PER_ITEM = 32
_MOST_SERIAL_VECTORS = 24
_DEEPEST_SHARED_SLICE = 64


def space_for(device: wb.Device, product: Product) -> wb.Space:
    if device.language == "c":
        return _c_vector_space(device) if product.has_vector else _c_space(device, product.is_int8)
    return _opencl_vector_space(device) if product.has_vector else _opencl_space(device)


def default_for(device: wb.Device, product: Product) -> wb.Config:
    if device.language == "c":
        return _c_default(device, product)
    return _opencl_vector_default(device) if product.has_vector else _opencl_default(device, product)


@lru_cache(maxsize=16)
def _c_vector_space(device: wb.Device) -> wb.Space:
    return wb.Space(ISA=instruction_sets(device, among=EVERY_ISA), THREADS=thread_counts(device))


@lru_cache(maxsize=16)
def _c_space(device: wb.Device, int8: bool) -> wb.Space:
    def fits_registers(ISA: str, MR: int, NV: int) -> bool:
        if ISA == "plain":
            return MR <= 8 and NV == 4
        return (MR <= 8 or ISA in ("avx512", "neon")) and _VECTOR_REGISTERS[ISA] >= MR * NV

    return (
        wb.Space(
            ISA=instruction_sets(device, among=EVERY_ISA),
            MR=[4, 6, 8, 12],
            NV=[1, 2, 3, 4],
            MC=[256, 1024],
            NC=[64, 128, 256, 512],
            KC=[256, 512, 1024] if int8 else [128, 256, 512],
            THREADS=thread_counts(device),
        )
        .where(fits_registers)
        .where(lambda NC, KC: NC * KC * (2 if int8 else 4) < _LARGEST_Y_BLOCK_BYTES)
    )


def _c_default(device: wb.Device, product: Product) -> wb.Config:
    isa = instruction_sets(device, among=EVERY_ISA)[0]
    blocks = {} if product.has_vector else c_blocks(device, isa, product.is_int8)
    if blocks and isa in _NARROW_TILES and not product.is_int8:
        blocks |= _c_tile(product, _LANES[isa], [(blocks["MR"], blocks["NV"]), *_NARROW_TILES[isa]])
    return {"ISA": isa, **blocks, "THREADS": device.compute_units}


def _c_tile(product: Product, lanes: int, tiles: list[tuple[int, int]]) -> wb.Config:
    """Chooses the register tile with the least work, counting what hangs over the edges. The first wins a near tie."""

    def work(tile: tuple[int, int]) -> float:
        rows, vectors = tile
        # A step is bound by its multiply-adds, by its loads, or by a multiply-add's latency.
        step = max(rows * vectors, rows + vectors + 1, _SUMS_IN_FLIGHT)
        return product.tiles(rows, vectors * lanes) * step * (1 if tile == tiles[0] else 1.1)

    return dict(zip(("MR", "NV"), min(tiles, key=work), strict=True))


def c_blocks(device: wb.Device, isa: str, int8: bool) -> wb.Config:
    """Returns a register tile that suits the instruction set, and a block of y of 256 KiB."""
    rows, vectors = _DEFAULT_TILES[isa]
    if int8 and isa in _VNNI and _VNNI[isa] not in device.features:
        return {"MR": 4, "NV": vectors, "MC": 1024, "NC": 128, "KC": 1024}
    return {"MR": rows, "NV": vectors, "MC": 1024, "NC": 256, "KC": 1024 if int8 else 256}


def group_size(SERIAL: bool, TILE_M: int, TILE_N: int, ITEM_M: int, ITEM_N: int) -> int:
    return 1 if SERIAL else TILE_M // ITEM_M * (TILE_N // ITEM_N)


@lru_cache(maxsize=16)
def _opencl_space(device: wb.Device) -> wb.Space:
    gpu = device.kind == "gpu"

    def exists(SERIAL: bool, TILE_K: int, ITEM_M: int, VEC: int, PAD: bool, DOUBLE: bool) -> bool:
        if SERIAL:
            return TILE_K > _DEEPEST_SHARED_SLICE and VEC > 1 and not PAD and not DOUBLE
        return TILE_K <= _DEEPEST_SHARED_SLICE and ITEM_M % 4 == 0

    def fits_registers(SERIAL: bool, ITEM_M: int, ITEM_N: int, VEC: int) -> bool:
        sums = ITEM_M * ITEM_N
        return VEC <= ITEM_N and sums <= (_MOST_SERIAL_VECTORS * VEC if SERIAL else _MOST_SUMS_PER_ITEM)

    def fits_group(SERIAL: bool, TILE_M: int, TILE_N: int, TILE_K: int, ITEM_M: int, ITEM_N: int) -> bool:
        group = group_size(SERIAL, TILE_M, TILE_N, ITEM_M, ITEM_N)
        in_registers = group >= 64 and _MOST_FETCHED_PER_ITEM * group >= (TILE_M + TILE_N) * TILE_K
        return group <= min(512, device.max_group_size) and (in_registers or not gpu)

    def fits_local_memory(
        SERIAL: bool, TILE_M: int, TILE_N: int, TILE_K: int, VEC: int, PAD: bool, DOUBLE: bool
    ) -> bool:
        if SERIAL:  # a slice of y, and the sums of whole strips
            return device.local_bytes > 4 * TILE_N * (TILE_K + TILE_M + 8)
        return 4 * (1 + DOUBLE) * TILE_K * (TILE_M + TILE_N + PAD * (4 + max(4, VEC))) < device.local_bytes

    return (
        wb.Space(
            SERIAL=[False] if gpu else [False, True],
            TILE_M=[32, 64, 128, 256],
            TILE_N=[32, 64, 128, 256],
            TILE_K=[8, 16, 32] if gpu else [16, 32, 64, 128, 256, 512],
            ITEM_M=[4, 8, 16] if gpu else [4, 6, 8],
            ITEM_N=[4, 8, 16] if gpu else [8, 16, 32],
            VEC=[1, 2, 4] if gpu else [1, 4, 8, 16],
            PAD=[False, True],
            DOUBLE=[False, True],
        )
        .where(exists)
        .where(fits_registers)
        .where(fits_group)
        .where(fits_local_memory)
    )


@lru_cache(maxsize=16)
def _opencl_defaults(device: wb.Device) -> list[wb.Config]:
    tiles = _GPU_DEFAULTS if device.kind == "gpu" else _CPU_DEFAULTS
    configs = ({"SERIAL": device.kind != "gpu"} | dict(zip(_OPENCL_TILE, tile, strict=True)) for tile in tiles)
    return [config for config in configs if config in _opencl_space(device)]


def _opencl_default(device: wb.Device, product: Product) -> wb.Config:
    """The largest tile that gives most compute units work, and that the product's edges don't leave half empty."""
    # Other makers give an item fewer registers, and a long sum takes two for each.
    most_sums = _MOST_SUMS_PER_ITEM if "NVIDIA" in device.vendor and not product.has_long_sums else 64

    def suits(config: wb.Config) -> bool:
        tiles = product.tiles(config["TILE_M"], config["TILE_N"])
        if config["SERIAL"]:  # which does no work past an edge
            return tiles >= 4 * device.compute_units
        used = product.batch * product.m * product.n / (tiles * config["TILE_M"] * config["TILE_N"])
        return config["ITEM_M"] * config["ITEM_N"] <= most_sums and tiles >= 0.7 * device.compute_units and used > 0.6

    choices = _opencl_defaults(device)
    return next(filter(suits, choices), choices[-1])


@lru_cache(maxsize=16)
def _opencl_vector_space(device: wb.Device) -> wb.Space:
    groups = [size for size in _VECTOR_GROUPS if size <= device.max_group_size]
    return wb.Space(WG=groups, SLICES=[1, 4, 16, 32, 64, 256]).where(lambda WG, SLICES: SLICES <= WG)


def _opencl_vector_default(device: wb.Device) -> wb.Config:
    group = max(size for size in _VECTOR_GROUPS if size <= min(256, device.max_group_size))
    return {"WG": group, "SLICES": min(group, 64 if device.kind == "gpu" else 16)}
