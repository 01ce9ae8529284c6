"""Matmul's parameters on NVIDIA's tensor cores, and the candidates for their default."""

from functools import lru_cache

import workbench as wb
from workbench.operators.hopper import CAPABILITY, ROW_ALIGNMENT
from workbench.operators.matmul import hopper
from workbench.operators.matmul.product import LONGEST_PLAIN_SUM, SPLITS, Product, packed_pitch

_PLAIN_RING_BYTES = 47 << 10
# The most lines of wgmma's second slice for which there are registers, by the lines of its first.
_WIDEST = {64: 256, 128: 256, 192: 192}
_WIDTH_OF_INT8_FRAGMENTS = 48  # the registers that turned int8 takes for y would hold the sums of this many lines
_SMALL_TILE_LINES = 128  # up to here, a step of 128 bytes is too short to hide its own latency
_STEP_BYTES = (64, 128, 256)


def can_multiply(device: wb.Device, product: Product) -> bool:
    """Whether the tensor cores take this product. f32 stays off them, since they would round it."""
    too_long = product.has_long_sums and product.k > LONGEST_PLAIN_SUM * max(SPLITS)
    return device.compute_capability >= (8, 0) and product.dtype.itemsize < 4 and product.n > 1 and not too_long


def space_for(device: wb.Device, product: Product) -> wb.Space:
    fewest_splits = -(-product.k // LONGEST_PLAIN_SUM) if product.has_long_sums else 1
    unaligned = (product.alignment(name) < ROW_ALIGNMENT for name in "XY")
    across = (product.is_turned_by_packing(operand) for operand in "xy")
    padded = (packed_pitch(product.row_bytes(name)) > product.row_bytes(name) for name in "XY")
    return _space(device, product.dtype.itemsize, fewest_splits, *unaligned, *padded, *across)


@lru_cache(maxsize=256)
def _space(
    device: wb.Device,
    itemsize: int,
    fewest_splits: int,
    x_unaligned: bool,
    y_unaligned: bool,
    x_padded: bool,
    y_padded: bool,
    x_across: bool,
    y_across: bool,
) -> wb.Space:
    is_hopper = device.compute_capability == CAPABILITY

    def can_read(MATH: str, PACK: str) -> bool:
        x_must, y_must = x_across or (x_unaligned and MATH == "wgmma"), y_unaligned and MATH == "wgmma"
        return ("x" in PACK or not x_must) and ("y" in PACK or not y_must)

    def can_turn(MATH: str, PACK: str, TURNED: bool) -> bool:
        if MATH == "mma":
            return not TURNED
        return itemsize > 1 or (y_across and "y" not in PACK) == TURNED

    def tile_exists(MATH: str, TURNED: bool, TILE_M: int, TILE_N: int) -> bool:
        if MATH == "mma":
            return TILE_M in (16, 32, 64, 128) and TILE_N in (32, 64, 128)
        height, width = (TILE_N, TILE_M) if TURNED else (TILE_M, TILE_N)
        return width <= _WIDEST.get(height, 0) - _WIDTH_OF_INT8_FRAGMENTS * (TURNED and itemsize == 1)

    def ring_fits(MATH: str, TURNED: bool, TILE_M: int, TILE_N: int, TILE_K: int, STAGES: int) -> bool:
        ring_bytes = STAGES * (TILE_M + TILE_N) * TILE_K * itemsize
        if MATH == "mma":
            return ring_bytes <= (hopper.ring_room() if is_hopper else _PLAIN_RING_BYTES)
        staging_bytes = 128 * (TILE_N if TURNED else TILE_M)  # a box of results for each warp
        return TILE_K * itemsize >= 128 and ring_bytes + staging_bytes <= hopper.ring_room()

    x_gains, y_gains = x_padded or x_across, y_padded or y_across
    sides = range(16, 257, 16) if is_hopper else (16, 32, 64, 128)
    return (
        wb.Space(
            MATH=["wgmma", "mma"] if is_hopper else ["mma"],
            PACK=["none", *["x"] * x_gains, *["y"] * y_gains, *["xy"] * (x_gains and y_gains)],
            TURNED=[False, True] if is_hopper else [False],
            TILE_M=sides,
            TILE_N=sides,
            TILE_K=[size // itemsize for size in _STEP_BYTES],
            STAGES=[2, 3, 4, 5, 6, 8, 12],
            SPLIT=[split for split in SPLITS if split >= fewest_splits],
        )
        .where(can_read)
        .where(tile_exists)
        .where(ring_fits)
        .where(can_turn)
        .where(lambda MATH, SPLIT: MATH == "mma" or device.compute_units >= SPLIT)
    )


def candidates(device: wb.Device, product: Product) -> list[wb.Config]:
    """Lists the configurations that are worth estimating."""
    space = space_for(device, product)
    tiles = _tiles(space, product.dtype.itemsize)
    return [
        tile | {"SPLIT": split}
        for tile in tiles
        for split in product.splits(tile, space.values["SPLIT"], device.compute_units, 1 if hopper.runs(tile) else 3)
    ]


@lru_cache(maxsize=256)
def _tiles(space: wb.Space, itemsize: int) -> list[wb.Config]:
    """Lists each tile with the steps and stages that suit it."""
    fewest = space.values["SPLIT"][0]
    is_hopper = "wgmma" in space.values["MATH"]

    def suits(MATH: str, TILE_M: int, TILE_N: int, TILE_K: int, STAGES: int) -> bool:
        if MATH == "wgmma":
            return TILE_K * itemsize == (256 if TILE_M + TILE_N <= _SMALL_TILE_LINES else 128)
        return not is_hopper or (TILE_K * itemsize >= 128 and STAGES in (2, 4))

    tiles = list(space.where(lambda SPLIT: fewest == SPLIT).where(suits))
    # The space lists STAGES in rising order, so this keeps each tile of wgmma with the most that fit.
    deepest = {tuple((tile | {"STAGES": 0}).values()): tile for tile in tiles if hopper.runs(tile)}
    return [*deepest.values(), *(tile for tile in tiles if not hopper.runs(tile))]
