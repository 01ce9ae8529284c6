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
    "product": (0.000141, 0.000359, 0.00108, 0.00129),  # for each of a step's products
    "local": (0.0012, 0.0039, 0.0018, 0.004),  # for each of its local bytes
    "copy": (0.0031, 0.01, 0.00059, 0.022),  # for each of its copied bytes
    "cache": (0.0077, 0.011, 0.016, 0.011),  # for each of its cache bytes
    "step": (52, 31, 0.059, 34),  # the least that a step takes
    "item_product": (0, 0.048, 0.12, 0.038),  # and for each product that one work-item does in turn
    "item_copy": (0.016, 0.08, 0.00025, 2),  # and for each byte that it copies in turn
    "latency": (410, 150, 0.31, 300),  # the wait for a copy, which the steps in flight share
    "launch": (4300, 3000, 3200, 3000),  # once
    "start": (800, 610, 1800, 420),  # for each wave of new work-groups
    "wave": (120, 210, 0.29, 230),  # for each wave of tiles
    "store": (0.021, 0.03, 0.011, 0.017),  # for each stored byte
    "item_store": (1.7, 0.29, 4.8, 1.6),  # for each that one work-item stores in turn
    "scatter": (0.0018, 0.043, 0.00089, 0.016),  # for each scattered byte
    "crowd": (2.7, 0.76, 2.4, 0.0077),  # for each request of the crowding
    "join": (910, 1700, 780, 2600),  # for splitting K at all
    "split": (39, 49, 63, 9.3),  # for each work-group of a split
    "part": (0.14, 0.079, 0.097, 0.062),  # for each of the parts
    "handover": (0, 0, 320, 0),  # for each of the handovers
    "handed": (0, 0, 0.039, 0),  # for each of the handed sums
}
_COSTS = {kind: {name: row[column] for name, row in _TABLE.items()} for column, kind in enumerate(_KINDS)}
# Nanoseconds for a unit's byte from memory, and from the cache, which keeps about this many bytes for each unit.
_MEMORY_BYTE, _CACHED_BYTE, _CACHE_BYTES = 0.028, 0.014, 350_000
_PACKING_LAUNCH, _PACKED_BYTE = 2600, 0.085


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
    storing += work.waves * costs["item_store"] * work.item_bytes
    moving = work.memory_bytes * (_CACHED_BYTE + (_MEMORY_BYTE - _CACHED_BYTE) * (work.memory_bytes > _CACHE_BYTES))

    packing = _PACKING_LAUNCH * work.packings + _PACKED_BYTE * work.packed_bytes
    joining = (work.split > 1) * (costs["join"] + costs["split"] * work.split + costs["part"] * work.parts)
    handing = costs["handover"] * work.handovers + costs["handed"] * work.handed_sums
    starting = costs["launch"] + costs["start"] * work.starts + work.waves * (costs["wave"] + joining)
    serial = packing + starting + handing + costs["crowd"] * work.crowding
    return serial + _longest(work.steps * _longest(busy, waiting) + storing, moving)


def _longest(*times: float) -> float:
    """Things that overlap take a little longer than the longest of them."""
    return float(sum(each**3 for each in times) ** (1 / 3))
