"""What hopper.h takes of a GPU, how it is launched, and its tiles for f32."""

import workbench as wb
from workbench.operators.hopper import CAPABILITY, TENSOR_MAP_BYTES, local_bytes
from workbench.operators.matmul.product import Product

_MOST_F32_STAGES = 8
_BARRIER_BYTES, _MAPS_BYTES, _COUNTER_BYTES = 256, 5 * TENSOR_MAP_BYTES, 128

# The TILE_M and TILE_N for each ITEM_M and ITEM_N. They have 4, 8 or 12 warps, each of 4 by 8 work-items.
F32_TILES = {
    (8, 8): [(128, 128), (64, 256), (64, 128), (128, 64)],
    (8, 4): [(96, 128), (128, 96), (32, 256), (64, 128), (128, 64), (32, 128), (64, 64), (128, 32)],
    (4, 4): [(16, 256), (32, 128), (64, 64), (16, 128), (32, 64), (64, 32)],
    (2, 4): [(8, 256), (8, 128)],
}
F32_FIXED = {"SERIAL": False, "COPY_ENGINE": True, "TILE_K": 32, "VEC": 4, "PAD": False, "DOUBLE": True, "LAYERS": 1}


def runs(config: wb.Config) -> bool:
    """Whether a configuration is one of hopper.h."""
    return bool(config.get("MATH") == "wgmma" or config.get("COPY_ENGINE"))


def takes_f32(device: wb.Device, product: Product) -> bool:
    return device.compute_capability == CAPABILITY and product.dtype == "float32" and not product.has_long_sums


def f32_tiles(trans_x: bool) -> list[wb.Config]:
    """The configurations for f32, with no SPLIT. A transposed x is read four rows at a time."""
    return [
        F32_FIXED | {"TILE_M": rows, "TILE_N": columns, "ITEM_M": item_rows, "ITEM_N": item_columns}
        for (item_rows, item_columns), tiles in F32_TILES.items()
        for rows, columns in tiles
        if item_rows >= 4 or not trans_x
    ]


def ring_room(resident: int = 1) -> int:
    """The bytes of local memory that a work-group has for its stages and its results."""
    return local_bytes(resident) - _BARRIER_BYTES


def f32_stages(config: wb.Config) -> int:
    """As many stages as leave room for a box of each warp's results."""
    room = ring_room(resident(config)) - warps(config) * 4 * config["ITEM_M"] * 128
    return int(min(_MOST_F32_STAGES, room // (4 * config["TILE_K"] * (config["TILE_M"] + config["TILE_N"]))))


def warps(config: wb.Config) -> int:
    """Counts the warps that multiply."""
    rows, columns = int(config["TILE_M"]), int(config["TILE_N"])
    if "ITEM_M" in config:
        return rows * columns // int(32 * config["ITEM_M"] * config["ITEM_N"])
    return (columns if config["TURNED"] else rows) // 16


def resident(config: wb.Config) -> int:
    """The work-groups on a compute unit. Plain multiply-adds need 8 warps there."""
    return 2 if "ITEM_M" in config and warps(config) < 8 else 1


def groups(device: wb.Device, product: Product, config: wb.Config) -> tuple[int, int, int]:
    """The launch's work-groups: the tiles that run at once, the splits of each, and with those, the waves."""
    tiles, split = product.tiles(config["TILE_M"], config["TILE_N"]), config["SPLIT"]
    if split == 1:  # two work-groups on a unit cover each other's starts, and the GPU deals them out more evenly
        return min(tiles, device.compute_units) if resident(config) == 1 else tiles, 1, 1
    # A wave's work-groups wait for each other, so it counts on no more than one for each compute unit.
    at_once = min(tiles, device.compute_units // split)
    return at_once, split, -(-tiles // at_once)


def scratch_bytes(device: wb.Device, product: Product, config: wb.Config) -> int:
    at_once, split, waves = groups(device, product, config)
    exchanged = warps(config) * _COUNTER_BYTES + 4 * split * config["TILE_M"] * config["TILE_N"] if split > 1 else 0
    return at_once * waves * (split * _MAPS_BYTES + exchanged)
