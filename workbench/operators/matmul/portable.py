"""The parameters of tiled.h and serial.h, which run on any OpenCL device, and the tiles that can be their default."""

from functools import lru_cache

import workbench as wb
from workbench.operators.matmul.product import Product, splits_on

_TILE = ("TILE_M", "TILE_N", "TILE_K", "ITEM_M", "ITEM_N", "VEC", "PAD", "DOUBLE", "LAYERS")
# These tiles keep their speed whichever operands are transposed.
_GPU_DEFAULTS = tuple(
    (*tile, 4, True, True, layers)
    for *tile, layers in (
        (128, 128, 8, 16, 8, 1),
        (64, 128, 16, 8, 8, 1),
        (64, 64, 16, 8, 8, 1),
        (64, 64, 16, 8, 8, 2),
        (64, 64, 32, 8, 8, 2),
        (64, 64, 32, 8, 8, 4),
        (64, 64, 32, 8, 4, 1),
        (128, 32, 16, 8, 4, 1),
        (64, 32, 16, 4, 4, 1),
        (32, 128, 32, 8, 8, 4),
        (32, 64, 32, 8, 8, 8),
        (32, 64, 32, 4, 4, 1),
        (32, 32, 64, 4, 4, 4),
        (32, 32, 16, 4, 4, 1),
        (16, 128, 16, 4, 4, 1),
        (16, 64, 64, 8, 4, 8),
        (16, 32, 64, 4, 4, 4),
        (8, 128, 32, 8, 4, 4),
        (8, 64, 64, 8, 4, 8),
        (8, 32, 64, 4, 4, 4),
    )
)
# Largest first.
_CPU_DEFAULTS = tuple(
    (*tile, 6, 16, 8, False, False, 1) for tile in ((256, 128, 128), (128, 128, 256), (64, 64, 256), (32, 32, 128))
)
_AVX512_PIECE = {"ITEM_N": 32, "VEC": 16}
_FEW_ROWS = 24  # under this many, strips of 4 rows waste less than strips of 8
_MOST_SUMS_PER_ITEM = 128
MOST_SPLIT_WAVES = 8
_MOST_FETCHED_PER_ITEM = 40
_MOST_SERIAL_VECTORS = 24
_DEEPEST_SHARED_SLICE = 64


def group_size(SERIAL: bool, TILE_M: int, TILE_N: int, ITEM_M: int, ITEM_N: int, LAYERS: int) -> int:
    return 1 if SERIAL else TILE_M // ITEM_M * (TILE_N // ITEM_N) * LAYERS


@lru_cache(maxsize=16)
def space_for(device: wb.Device) -> wb.Space:
    gpu = device.kind == "gpu"

    def exists(SERIAL: bool, TILE_M: int, TILE_K: int, ITEM_M: int, VEC: int, PAD: bool, DOUBLE: bool) -> bool:
        if SERIAL:
            return TILE_K > _DEEPEST_SHARED_SLICE and VEC > 1 and not PAD and not DOUBLE
        return TILE_K <= _DEEPEST_SHARED_SLICE and ITEM_M % 4 == 0 and ITEM_M <= TILE_M

    def fits_registers(SERIAL: bool, ITEM_M: int, ITEM_N: int, VEC: int) -> bool:
        sums = ITEM_M * ITEM_N
        return VEC <= ITEM_N and sums <= (_MOST_SERIAL_VECTORS * VEC if SERIAL else _MOST_SUMS_PER_ITEM)

    def fits_group(SERIAL: bool, TILE_M: int, TILE_N: int, TILE_K: int, ITEM_M: int, ITEM_N: int, LAYERS: int) -> bool:
        group = group_size(SERIAL, TILE_M, TILE_N, ITEM_M, ITEM_N, LAYERS)
        in_registers = group >= 64 and _MOST_FETCHED_PER_ITEM * group >= (TILE_M + TILE_N) * TILE_K
        return group <= min(512, device.max_group_size) and (in_registers or not gpu)

    def can_layer(TILE_K: int, ITEM_M: int, ITEM_N: int, VEC: int, PAD: bool, DOUBLE: bool, LAYERS: int) -> bool:
        return LAYERS == 1 or (LAYERS <= ITEM_M and TILE_K >= 4 * LAYERS and ITEM_N >= VEC == 4 and PAD and DOUBLE)

    def layers_have_room(TILE_M: int, TILE_N: int, TILE_K: int, ITEM_M: int, LAYERS: int) -> bool:
        return LAYERS == 1 or LAYERS * TILE_M * TILE_N <= 2 * ITEM_M * TILE_K * (TILE_M + TILE_N)

    def fits_local_memory(
        SERIAL: bool, TILE_M: int, TILE_N: int, TILE_K: int, VEC: int, PAD: bool, DOUBLE: bool
    ) -> bool:
        if SERIAL:  # a slice of y, and the sums of whole strips
            return device.local_bytes > 4 * TILE_N * (TILE_K + TILE_M + 8)
        return 4 * (1 + DOUBLE) * TILE_K * (TILE_M + TILE_N + PAD * (4 + max(4, VEC))) < device.local_bytes

    space = wb.Space(
        SERIAL=[False] if gpu else [False, True],
        TILE_M=[8, 16, 32, 64, 128, 256] if gpu else [32, 64, 128, 256],
        TILE_N=[32, 64, 128, 256],
        TILE_K=[8, 16, 32, 64] if gpu else [16, 32, 64, 128, 256, 512],
        ITEM_M=[4, 8, 16] if gpu else [4, 6, 8],
        ITEM_N=[4, 8, 16] if gpu else [8, 16, 32],
        VEC=[1, 2, 4] if gpu else [1, 4, 8, 16],
        PAD=[False, True],
        DOUBLE=[False, True],
        LAYERS=[1, 2, 4, 8] if gpu else [1],
        SPLIT=splits_on(device),
    )
    return (
        space.where(can_layer)
        .where(layers_have_room)
        .where(exists)
        .where(fits_registers)
        .where(fits_group)
        .where(fits_local_memory)
    )


@lru_cache(maxsize=16)
def default_tiles(device: wb.Device) -> list[wb.Config]:
    tiles = _GPU_DEFAULTS if device.kind == "gpu" else _CPU_DEFAULTS
    configs = ({"SERIAL": device.kind != "gpu", "SPLIT": 1} | dict(zip(_TILE, tile, strict=True)) for tile in tiles)
    return [config for config in configs if config in space_for(device)]


def cpu_default(device: wb.Device, product: Product) -> wb.Config:
    """Chooses the largest tile that gives each CPU core several."""
    choices = default_tiles(device)
    enough = (each for each in choices if product.tiles(each["TILE_M"], each["TILE_N"]) >= 4 * device.compute_units)
    tile = next(enough, choices[-1])
    if device.vector_bytes < 64:
        return tile
    return tile | _AVX512_PIECE | {"ITEM_M": 4 if product.m < _FEW_ROWS else 8}


def candidates(device: wb.Device, product: Product) -> list[wb.Config]:
    """Lists a GPU's configurations that are worth estimating."""
    tiles = default_tiles(device)
    if product.has_long_sums or not device.compute_capability[0]:  # then there are no registers for 128 sums
        tiles = [each for each in tiles if each["ITEM_M"] * each["ITEM_N"] < _MOST_SUMS_PER_ITEM]
    splits, units = splits_on(device), device.compute_units
    return [
        tile | {"SPLIT": split} for tile in tiles for split in product.splits(tile, splits, units, MOST_SPLIT_WAVES)
    ]
