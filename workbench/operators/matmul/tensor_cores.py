"""Matmul's parameters on NVIDIA's tensor cores, and the estimate that chooses their default."""

from functools import lru_cache

import workbench as wb
from workbench.operators.matmul.estimates import tensor_time
from workbench.operators.matmul.product import LONGEST_PLAIN_SUM, SPLITS, Product

_HOPPER = (9, 0)
# Code for sm_90a may declare 227 KiB of local memory, though OpenCL reports 48. The driver keeps 1 KiB.
_HOPPER_RING_BYTES = 225 << 10
_PLAIN_RING_BYTES = 47 << 10
_STEP_BYTES = (64, 128, 256)


def can_multiply(device: wb.Device, product: Product) -> bool:
    """Whether the tensor cores take this product. f32 stays off them, since they would round it."""
    too_long = product.has_long_sums and product.k > LONGEST_PLAIN_SUM * max(SPLITS)
    return device.compute_capability >= (8, 0) and product.dtype.itemsize < 4 and product.n > 1 and not too_long


def group_size(MATH: str, TILE_M: int, TILE_N: int) -> int:
    if MATH == "wgmma":
        return 2 * TILE_M
    return 64 if TILE_M < 64 and TILE_N == 32 else 128


def needs_transposing(product: Product, operand: str) -> bool:
    """Whether the operand "x" or "y" is int8 that lies across k."""
    return product.is_int8 and (product.trans_x if operand == "x" else not product.trans_y)


def space_for(device: wb.Device, product: Product) -> wb.Space:
    gains = [
        needs_transposing(product, operand) or product.row_lengths[operand.upper()] * product.dtype.itemsize % 16 > 0
        for operand in "xy"
    ]
    fewest_splits = -(-product.k // LONGEST_PLAIN_SUM) if product.has_long_sums else 1
    across = (needs_transposing(product, operand) for operand in "xy")
    aligned = all(length * product.dtype.itemsize % 16 == 0 for length in product.row_lengths.values())
    return _space(device, product.dtype.itemsize, fewest_splits, aligned, *gains, *across)


@lru_cache(maxsize=64)
def _space(
    device: wb.Device,
    itemsize: int,
    fewest_splits: int,
    aligned: bool,
    x_gains: bool,
    y_gains: bool,
    x_across: bool,
    y_across: bool,
) -> wb.Space:
    hopper = device.compute_capability == _HOPPER

    def tile_exists(MATH: str, TILE_M: int, TILE_N: int) -> bool:
        if MATH == "mma":
            return max(TILE_M, TILE_N) <= 128 and TILE_N != 96
        if not aligned and (TILE_M == 192 or TILE_N in (96, 160)):  # these have been checked only on aligned rows
            return False
        return TILE_M >= 64 and TILE_M * TILE_N <= 192 * 192 and (TILE_M < 256 or TILE_N in (32, 64, 128))

    def ring_fits(MATH: str, TILE_M: int, TILE_N: int, TILE_K: int, STAGES: int) -> bool:
        ring_bytes = STAGES * (TILE_M + TILE_N) * TILE_K * itemsize
        return ring_bytes <= (_HOPPER_RING_BYTES if hopper else _PLAIN_RING_BYTES) and (MATH == "mma" or STAGES > 2)

    def can_read(MATH: str, PACK: str) -> bool:
        return ("x" in PACK or not x_across) and ("y" in PACK or not y_across or MATH == "mma")

    packs = ["none", *["x"] * x_gains, *["y"] * y_gains, *["xy"] * (x_gains and y_gains)]
    return (
        wb.Space(
            MATH=["wgmma", "mma"] if hopper else ["mma"],
            TILE_M=[16, 32, 64, 128, 192, 256],
            TILE_N=[32, 64, 96, 128, 160, 192, 256],
            TILE_K=[size // itemsize for size in _STEP_BYTES],
            STAGES=[2, 3, 4, 5, 6, 8],
            SPLIT=[split for split in SPLITS if split >= fewest_splits],
            PACK=packs,
        )
        .where(tile_exists)
        .where(ring_fits)
        .where(can_read)
    )


def default_for(device: wb.Device, product: Product) -> wb.Config:
    """Returns the configuration with the lowest estimated time."""

    def time(config: wb.Config) -> float:
        return tensor_time(device, product, config, group_size(config["MATH"], config["TILE_M"], config["TILE_N"]))

    space = space_for(device, product)
    tiles = _candidates(space, product.dtype.itemsize)
    splits = {depth: product.splits(int(depth), space.values["SPLIT"]) for depth in space.values["TILE_K"]}
    return min((tile | {"SPLIT": split} for tile in tiles for split in splits[tile["TILE_K"]]), key=time)


@lru_cache(maxsize=64)
def _candidates(space: wb.Space, itemsize: int) -> list[wb.Config]:
    """Lists each tile once. Where there is wgmma, mma.sync is only for few rows, and there is room for longer steps."""
    fewest = space.values["SPLIT"][0]
    space = space.where(lambda SPLIT: fewest == SPLIT)
    if "wgmma" not in space.values["MATH"]:
        return list(space)
    return list(
        space.where(lambda MATH, TILE_M, TILE_K: TILE_K * itemsize >= 128 and (MATH == "wgmma" or TILE_M <= 32))
    )
