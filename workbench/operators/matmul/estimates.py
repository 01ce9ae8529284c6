"""Estimates a GPU configuration's time in nanoseconds, so that the default can be the one with the lowest estimate.

Work-groups are dealt out evenly to the compute units, and each unit runs as many at once as its registers and local
memory hold. A step along k takes about as long as the slowest of its arithmetic, its use of local memory, its copies
and its latency. The whole product takes no less than moving its operands and results once.
The costs were fitted to sweeps on an H200. Only their ratios matter.
"""

import workbench as wb
from workbench.operators.matmul.product import Product
from workbench.operators.matmul.work import Work, work_of

# Nanoseconds of one compute unit, for each of these kinds of kernel. `Work` says what is counted.
_KINDS = ("wgmma", "mma", "fma", "tiled")
_TABLE = {
    "product": (0.00014, 0.00029, 0.0013, 0.0012),  # for each of a step's products
    "local": (0.00013, 0.0042, 0.002, 0.0046),  # for each of its local bytes
    "copy": (0.0026, 0.01, 0.00052, 0.021),  # for each of its copied bytes
    "cache": (0.0089, 0.0088, 0.014, 0.0012),  # for each of its cache bytes
    "step": (63, 33, 0.085, 35),  # the least that a step takes
    "item_product": (2.2e-06, 0.043, 0.15, 0.11),  # and for each product that one work-item does in turn
    "item_copy": (0.052, 0.21, 0.00052, 1.6),  # and for each byte that it copies in turn
    "latency": (360, 150, 0.62, 320),  # the wait for a copy, which the steps in flight share
    "launch": (4200, 3100, 3400, 3800),  # once
    "start": (800, 540, 1500, 0.86),  # for each wave of new work-groups
    "wave": (340, 200, 49, 0.88),  # for each wave of tiles
    "store": (0.023, 0.044, 0.0069, 0.021),  # for each stored byte
    "item_store": (0.53, 0.03, 6.4, 0.004),  # for each that one work-item stores in turn
    "scatter": (0.0039, 0.041, 0.00094, 0.016),  # for each scattered byte
    "join": (910, 1800, 1100, 2700),  # for splitting K at all
    "split": (40, 49, 70, 18),  # for each work-group of a split
    "part": (0.16, 0.054, 0.087, 0.048),  # for each of the parts
}
_COSTS = {kind: {name: row[column] for name, row in _TABLE.items()} for column, kind in enumerate(_KINDS)}
# Nanoseconds for a unit's byte from memory, and from the cache, which keeps about this many bytes for each unit.
_MEMORY_BYTE, _CACHED_BYTE, _CACHE_BYTES = 0.028, 0.014, 350_000
_PACKING_LAUNCH, _PACKED_BYTE = 5900, 0.074


def estimate(device: wb.Device, product: Product, config: wb.Config) -> float:
    work = work_of(device, product, config)
    return _time(work, _COSTS[work.kind])


def _time(work: Work, costs: dict[str, float]) -> float:
    busy = work.tiles * _longest(
        costs["product"] * work.products,
        costs["local"] * work.local_bytes,
        costs["copy"] * work.copied_bytes,
        costs["cache"] * work.cache_bytes,
    )
    in_turn = (costs["item_product"] * work.products + costs["item_copy"] * work.copied_bytes) / work.group
    waiting = work.waves * (costs["step"] + in_turn + costs["latency"] / work.steps_ahead)
    storing = work.tiles * (costs["store"] * work.stored_bytes + costs["scatter"] * work.scattered_bytes)
    storing += work.waves * costs["item_store"] * work.stored_bytes / work.group
    moving = work.memory_bytes * (_CACHED_BYTE + (_MEMORY_BYTE - _CACHED_BYTE) * (work.memory_bytes > _CACHE_BYTES))

    packing = _PACKING_LAUNCH * work.packings + _PACKED_BYTE * work.packed_bytes
    joining = (work.split > 1) * (costs["join"] + costs["split"] * work.split + costs["part"] * work.parts)
    starting = costs["launch"] + costs["start"] * work.starts + work.waves * (costs["wave"] + joining)
    return packing + starting + _longest(work.steps * _longest(busy, waiting) + storing, moving)


def _longest(*times: float) -> float:
    """Things that overlap take a little longer than the longest of them."""
    return float(sum(each**3 for each in times) ** (1 / 3))
