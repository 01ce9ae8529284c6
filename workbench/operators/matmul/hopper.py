"""What hopper.h takes of a GPU, and how it is launched."""

import workbench as wb
from workbench.operators.hopper import RENDEZVOUS_BYTES, ROW_ALIGNMENT, TENSOR_MAP_BYTES, local_bytes
from workbench.operators.matmul.product import Product

_MOST_F32_STAGES, _FEWEST_BORROWING_SUMS = 8, 64
_BARRIER_BYTES, _MAPS_BYTES = 256, 5 * TENSOR_MAP_BYTES


def runs(config: wb.Config) -> bool:
    """Whether a configuration is one of hopper.h."""
    return bool(config.get("MATH") == "wgmma" or config.get("COPY_ENGINE"))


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


def gathered(product: Product, config: wb.Config) -> list[str]:
    """Lists the operands that the copy engine can't take, so that warps gather them."""
    return [name for name in "xy" if name not in config["PACK"] and product.alignment(name.upper()) < ROW_ALIGNMENT]


def group_size(product: Product, config: wb.Config) -> int:
    """Adds the warps that don't multiply: four if they gather or lend their registers, and otherwise two."""
    lends = "ITEM_M" in config and config["ITEM_M"] * config["ITEM_N"] >= _FEWEST_BORROWING_SUMS
    return 32 * (warps(config) + (4 if lends or gathered(product, config) else 2))


def resident(config: wb.Config) -> int:
    """The work-groups on a compute unit. Plain multiply-adds need 8 warps there."""
    return 2 if "ITEM_M" in config and warps(config) < 8 else 1


def groups(device: wb.Device, product: Product, config: wb.Config) -> tuple[int, int, int]:
    """The launch's work-groups: the tiles that run at once, the splits of each, and with those, the waves."""
    tiles, split = product.tiles(config["TILE_M"], config["TILE_N"]), config["SPLIT"]
    if config.get("STREAM_K"):  # each needs a step, or the owner of its tile would wait for ever
        return min(tiles * -(-product.k // config["TILE_K"]), resident(config) * device.compute_units), 1, 1
    if split == 1:  # two work-groups on a unit cover each other's starts, and the GPU deals them out more evenly
        return min(tiles, device.compute_units) if resident(config) == 1 else tiles, 1, 1
    # A wave's work-groups wait for each other, so it counts on no more than one for each compute unit.
    at_once = min(tiles, device.compute_units // split)
    return at_once, split, -(-tiles // at_once)


def scratch_bytes(device: wb.Device, product: Product, config: wb.Config) -> int:
    at_once, split, waves = groups(device, product, config)
    exchanged = warps(config) * RENDEZVOUS_BYTES + 4 * split * config["TILE_M"] * config["TILE_N"]
    return at_once * waves * (split * _MAPS_BYTES + exchanged * (split > 1 or config.get("STREAM_K", False)))
