"""The f32 tiles of hopper.h, and the space in which they are tuned beside those of tiled.h."""

from functools import lru_cache

import workbench as wb
from workbench.operators.hopper import CAPABILITY, ROW_ALIGNMENT
from workbench.operators.matmul import hopper, portable
from workbench.operators.matmul.product import SPLITS, Product

# The TILE_M and TILE_N for each ITEM_M and ITEM_N. They have 4, 8 or 12 warps, each of 4 by 8 work-items.
_TILES = {
    (16, 8): [(256, 128), (128, 256)],
    (8, 8): [(128, 128), (256, 64), (64, 256), (64, 128), (128, 64)],
    (8, 4): [(96, 128), (128, 96), (32, 256), (64, 128), (128, 64), (32, 128), (64, 64), (128, 32)],
    (4, 4): [(16, 256), (32, 128), (64, 64), (16, 128), (32, 64), (64, 32)],
    (2, 4): [(8, 256), (8, 128)],
}
_NAMES = ("SERIAL", "COPY_ENGINE", "TILE_M", "TILE_N", "TILE_K", "ITEM_M", "ITEM_N", "VEC", "PAD", "DOUBLE", "LAYERS")
# tiled.h has these parameters too.
_FIXED = {"SERIAL": False, "COPY_ENGINE": True, "TILE_K": 32, "VEC": 4, "PAD": False, "DOUBLE": True, "LAYERS": 1}
TILED = {"COPY_ENGINE": False, "PACK": "none", "STREAM_K": False}


def can_multiply(device: wb.Device, product: Product) -> bool:
    return device.compute_capability == CAPABILITY and product.dtype == "float32" and not product.has_long_sums


def tiles() -> list[wb.Config]:
    """Lists the configurations of hopper.h, with no PACK, STREAM_K or SPLIT."""
    return [
        _FIXED | {"TILE_M": rows, "TILE_N": columns, "ITEM_M": item_rows, "ITEM_N": item_columns}
        for (item_rows, item_columns), sides in _TILES.items()
        for rows, columns in sides
    ]


def space_for(device: wb.Device, product: Product) -> wb.Space:
    """These tiles, with COPY_ENGINE, and those of tiled.h, which are faster for the smallest products."""
    return _space(device, product.trans_x, _packable(product))


def candidates(device: wb.Device, product: Product) -> list[wb.Config]:
    """Lists the configurations that are worth estimating."""
    listed = [config | TILED for config in portable.candidates(device, product)]
    units, space, packable = device.compute_units, space_for(device, product), _packable(product)
    for tile in tiles():
        # Work-groups that share a compute unit hold each other up if they are of different waves.
        splits = product.splits(tile, SPLITS, units, 2 if hopper.resident(tile) == 2 else portable.MOST_SPLIT_WAVES)
        sharing = [{"STREAM_K": True, "SPLIT": 1}, *({"STREAM_K": False, "SPLIT": split} for split in splits)]
        listed += [tile | {"PACK": "none"} | way for way in sharing]
        if packable and tile["ITEM_N"] == 8:  # only a product that suits the largest tiles repays packing
            listed += [tile | {"PACK": packable} | way for way in sharing]
    return [config for config in listed if config in space]


def _packable(product: Product) -> str:
    """The operands that packing turns to lie across k, or aligns for the copy engine."""
    return "".join(
        name for name in "xy" if product.is_turned_by_packing(name) or product.alignment(name.upper()) < ROW_ALIGNMENT
    )


@lru_cache(maxsize=16)
def _space(device: wb.Device, trans_x: bool, packable: str) -> wb.Space:
    tiled = portable.space_for(device).where(lambda SPLIT: SPLIT == 1)
    both = [*(tile | TILED for tile in tiled), *tiles()]
    values = {name: {tile[name] for tile in both} for name in _NAMES}
    legal = {tuple(tile[name] for name in _NAMES) for tile in both}

    def is_a_tile_of_its_kernel(
        SERIAL: bool,
        COPY_ENGINE: bool,
        TILE_M: int,
        TILE_N: int,
        TILE_K: int,
        ITEM_M: int,
        ITEM_N: int,
        VEC: int,
        PAD: bool,
        DOUBLE: bool,
        LAYERS: int,
    ) -> bool:
        return (SERIAL, COPY_ENGINE, TILE_M, TILE_N, TILE_K, ITEM_M, ITEM_N, VEC, PAD, DOUBLE, LAYERS) in legal

    def can_read_x(ITEM_M: int, PACK: str) -> bool:
        """An x that lies across k is read four rows at a time."""
        return ITEM_M >= 4 or not (trans_x or "x" in PACK)

    packings = dict.fromkeys(["none", *packable, packable or "none"])
    return (
        wb.Space(**values, PACK=list(packings), STREAM_K=[False, True], SPLIT=SPLITS)
        .where(is_a_tile_of_its_kernel)
        .where(lambda COPY_ENGINE, PACK, STREAM_K: COPY_ENGINE or (PACK == "none" and not STREAM_K))
        .where(can_read_x)
        .where(lambda COPY_ENGINE, SPLIT: not COPY_ENGINE or device.compute_units >= SPLIT)
        .where(lambda STREAM_K, SPLIT: not STREAM_K or SPLIT == 1)
    )
