"""Estimates a GPU configuration's time in nanoseconds, so that the default can be the one with the lowest estimate.

Work-groups are dealt out evenly to the compute units, and each unit runs as many at once as its registers and local
memory hold. A step along k then takes as long as its arithmetic, its copies or its latency, whichever is longest.
The costs were fitted to sweeps on an H200. Only their ratios matter.
"""

import math
from dataclasses import dataclass

import workbench as wb
from workbench.operators.matmul.product import Product

# What a compute unit holds.
_REGISTERS, _LOCAL_BYTES = 65536, 228 << 10


@dataclass(frozen=True)
class Costs:
    """Nanoseconds of one compute unit, for one kind of kernel.

    Attributes:
        product: For each multiply-add, times the bytes of an element.
        local_read: For each byte that the arithmetic reads from local memory.
        copy: For each byte that is copied to local memory.
        step: The least that a step takes.
        latency: The wait for a copy, which is shared among the steps that are in flight.
        tile: Starting and ending a wave of work-groups.
        store: For each sum that is written.
        join: Splitting K at all.
        part: For each sum of each part that the last work-group of a split reads.
        item_part: And for each that one of its work-items reads.
        registers: Not a time: those of a work-item, besides its sums.
    """

    product: float
    local_read: float
    copy: float
    step: float
    latency: float
    tile: float
    store: float
    join: float
    part: float
    item_part: float
    registers: int


# In the order above.
COSTS = {
    "wgmma": Costs(9.4e-5, 0.0038, 0.0096, 25, 540, 760, 0.092, 2900, 0.039, 1, 48),
    "mma": Costs(5.1e-4, 0.00097, 0.011, 200, 34, 1200, 0.065, 1800, 0.047, 2.1, 48),
    "tiled": Costs(1.4e-3, 0.003, 0.019, 150, 620, 700, 0.06, 1600, 0.021, 2.9, 100),
}
# Reading an operand element by element, relative to asynchronous copies.
_GATHERING = 8
# A packing launch, and each byte that it copies, times the compute units that share the work.
_PACKING_LAUNCH, _PACKED_BYTE = 5900, 0.074


def tensor_time(device: wb.Device, product: Product, config: wb.Config, group: int) -> float:
    """For tensor.h, with `group` work-items in a work-group."""
    rows, columns, size = config["TILE_M"], config["TILE_N"], product.dtype.itemsize
    wgmma = config["MATH"] == "wgmma"
    # The rows and columns of all the warps' or warpgroups' own tiles, each of which reads its lines.
    lines = (
        rows + columns * rows // 64 if wgmma else rows * 2 + columns * 2 if rows >= 64 else rows * group // 32 + columns
    )
    packing, copied, ahead = 0.0, 0.0, config["STAGES"] - 1 - wgmma
    for operand, own, every in (("x", rows, product.m), ("y", columns, product.n)):
        gathered = operand not in config["PACK"] and product.row_lengths[operand.upper()] * size % 16 > 0
        copied += (own + min(own, every)) / 2 * (_GATHERING if gathered else 1)
        ahead = 1 if gathered else ahead
        if operand in config["PACK"]:
            packing += _PACKING_LAUNCH + _PACKED_BYTE * product.batch * every * product.k * size / device.compute_units
    ring_bytes = config["STAGES"] * (rows + columns) * config["TILE_K"] * size
    return packing + _time(
        device, product, config, COSTS[config["MATH"]], group, ring_bytes, size, lines, copied, ahead
    )


def tiled_time(device: wb.Device, product: Product, config: wb.Config, group: int) -> float:
    """For tiled.h, which holds every type in 4 bytes."""
    edges = config["TILE_M"] + config["TILE_N"]
    lines = group // config["LAYERS"] * (config["ITEM_M"] + config["ITEM_N"])
    return _time(device, product, config, COSTS["tiled"], group, 8 * edges * config["TILE_K"], 4, lines, edges, 1)


def _time(
    device: wb.Device,
    product: Product,
    config: wb.Config,
    costs: Costs,
    group: int,
    local_bytes: int,
    size: int,
    read_lines: float,
    copied_lines: float,
    steps_ahead: int,
) -> float:
    rows, columns, depth, split = (config[name] for name in ("TILE_M", "TILE_N", "TILE_K", "SPLIT"))
    groups = math.ceil(product.tiles(rows, columns) * split / device.compute_units)
    layers = config.get("LAYERS", 1)
    registers = rows * columns * layers + costs.registers * group
    room = min(_REGISTERS // registers, _LOCAL_BYTES // (local_bytes + 2048))
    waves, steps = math.ceil(groups / max(1, room)), math.ceil(product.k / depth / split)

    arithmetic = costs.product * rows * columns + costs.local_read * read_lines
    busy = groups * depth * size * math.hypot(arithmetic, costs.copy * copied_lines)
    waiting = waves * (costs.step + costs.latency / steps_ahead)
    sums = min(product.m, rows) * min(product.n, columns)
    joining = costs.join + (costs.part + costs.item_part / group) * split * sums if split > 1 else 0
    return steps * math.hypot(busy, waiting) + waves * (costs.tile + joining) + groups * costs.store * sums * layers
