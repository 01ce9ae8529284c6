"""Counts what a GPU configuration asks of a compute unit, for estimates.py to price."""

import math
from typing import NamedTuple

import workbench as wb
from workbench.operators.hopper import LOCAL_BYTES, MOST_ITEM_REGISTERS, REGISTERS, RESERVED_LOCAL_BYTES
from workbench.operators.matmul import hopper, portable
from workbench.operators.matmul.product import CACHE_LINE, Product, packed_pitch

# What a work-item takes besides its sums. On top come the addresses of its copies in mma.h, and as many registers as it
# has sums in tiled.h.
_OTHER_REGISTERS, _COPIED_BYTES_PER_REGISTER = 40, 5
# The cost of copying rows of each alignment, relative to 16 bytes.
_COPYING = {"mma": {16: 1, 8: 3, 4: 4, 2: 4, 1: 4}, "tiled": {16: 1, 8: 2, 4: 2, 2: 2, 1: 2}}
# The same for writing rows of results.
_STORING = {16: 1, 8: 4, 4: 4, 2: 6}
# In f32, the multiply-adds that are lost for each word loaded from local memory, for each word that warps gather, and
# for each multiply-add to conflicts between register banks, if an operand lies along k.
_LOADING, _GATHERING, _BANK_CONFLICTS = 0.6, 4, 0.05
_SHORT_TURN = 8  # as in hopper_fma.h


class Work(NamedTuple):
    """The work of the busiest compute unit.

    Attributes:
        kind: "wgmma" or "fma" for hopper.h, "mma" or "tiled".
        tiles: The tiles that it makes, or parts of tiles if K is split.
        waves: How many of those it makes one after another.
        starts: How many of those waves start new work-groups.
        steps: Along k, in a tile.
        steps_ahead: The steps whose copies are in flight.
        group: The work-items that multiply.
        products: A step's multiply-adds, times the bytes of an element.
        local_bytes: What a step writes to local memory and reads from it.
        copied_bytes: What a step copies, weighted by how awkward that is.
        cache_bytes: What a step takes from the cache, weighted by the share of the units that do so too.
        stored_bytes: A tile's results.
        scattered_bytes: The same, weighted by how short the runs are in which they are written.
        item_bytes: The results that one work-item handles, including those past the edges.
        crowding: The requests that all the units make to one cache line of y, which the cache answers in turn.
        split: The work-groups that share a tile.
        parts: The sums that one of them reads from the others.
        handovers: With STREAM_K, how often a work-group leaves its sums for another, or reads another's.
        handed_sums: The unit's sums in those.
        memory_bytes: The unit's share of the operands and the results.
        packings: The launches that pack an operand.
        packed_bytes: The unit's share of those operands.
    """

    kind: str
    tiles: int
    waves: int
    starts: int
    steps: float
    steps_ahead: int
    group: int
    products: float
    local_bytes: float
    copied_bytes: float
    cache_bytes: float
    stored_bytes: float
    scattered_bytes: float
    item_bytes: float
    crowding: float
    split: int
    parts: float
    handovers: int
    handed_sums: float
    memory_bytes: float
    packings: int
    packed_bytes: float


class _Share(NamedTuple):
    """The fields of `Work` that follow from how the tiles are dealt out."""

    tiles: int
    waves: int
    starts: int
    steps: float
    handovers: int = 0
    handed_sums: float = 0


def group_size(product: Product, config: wb.Config) -> int:
    """The work-items in a work-group of any kernel that makes tiles."""
    rows, columns = int(config["TILE_M"]), int(config["TILE_N"])
    if hopper.runs(config):
        return hopper.group_size(product, config)
    if "MATH" in config:
        return 64 if rows < 64 and columns == 32 else 128
    return portable.group_size(config["SERIAL"], rows, columns, config["ITEM_M"], config["ITEM_N"], config["LAYERS"])


def is_packed(product: Product, config: wb.Config, operand: str) -> bool:
    """Whether a first launch packs the operand "x" or "y"."""
    return operand in config.get("PACK", "")


def work_of(device: wb.Device, product: Product, config: wb.Config) -> Work:
    rows, columns, split, units = config["TILE_M"], config["TILE_N"], config["SPLIT"], device.compute_units
    engine = hopper.runs(config)
    kind = config.get("MATH") or ("fma" if engine else "tiled")
    size = 4 if kind == "tiled" else product.dtype.itemsize  # tiled.h widens every type
    line_bytes, group = size * config["TILE_K"], 32 * hopper.warps(config) if engine else group_size(product, config)
    stages = hopper.f32_stages(config) if kind == "fma" else config.get("STAGES", 2)
    all_tiles, sums = product.tiles(rows, columns), min(product.m, rows) * min(product.n, columns)
    down, across = -(-product.m // rows), -(-product.n // columns)
    if engine:
        share = _share_of_hopper(device, product, config)
    else:
        tiles = -(-all_tiles * split // units)
        waves = -(-tiles // _room(kind, config, group, (rows + columns) * line_bytes, stages))
        share = _Share(tiles, waves, starts=waves, steps=-(-product.k // (config["TILE_K"] * split)))

    packed = [name for name in "xy" if is_packed(product, config, name)]
    (x_copied, x_cached), (y_copied, y_cached) = (_lines(product, config, kind, name, name in packed) for name in "xy")
    if engine:  # pairs of neighbours read their larger slice once, or the other if no tile shares that
        if across == 1 or (rows <= columns and down > 1):
            y_cached *= -(-down // 2) / down
        else:
            x_cached *= -(-across // 2) / across
    gathers = kind == "mma" and any(product.alignment(name.upper()) < 4 for name in "xy" if name not in packed)

    operand_bytes = product.batch * product.k * product.dtype.itemsize / units  # for each line
    result_bytes = config.get("LAYERS", 1) * product.result_type.itemsize  # for each sum
    busy_units = 1 if config.get("STREAM_K") else min(1, all_tiles * split / units)
    return Work(
        kind=kind,
        **share._asdict(),
        steps_ahead=1 if gathers else stages - 1,
        group=group,
        products=(_f32_instructions(product, config) if kind == "fma" else rows * columns) * line_bytes,
        local_bytes=(rows + columns + _lines_read(kind, config, group)) * line_bytes,
        copied_bytes=(x_copied + y_copied) * line_bytes,
        cache_bytes=(x_cached + y_cached) * line_bytes * busy_units,
        stored_bytes=sums * result_bytes,
        scattered_bytes=sums * result_bytes * _scattering(product, config),
        item_bytes=rows * columns * result_bytes / group,
        crowding=down * CACHE_LINE / min(product.row_bytes("Y"), CACHE_LINE),
        split=split,
        parts=rows * columns * (1 - 1 / split) if engine else split * sums,
        memory_bytes=operand_bytes * (product.m + product.n) + product.result_bytes / units,
        packings=len(packed),
        packed_bytes=operand_bytes * sum(product.m if name == "x" else product.n for name in packed),
    )


def _share_of_hopper(device: wb.Device, product: Product, config: wb.Config) -> _Share:
    rows, columns, split, units = config["TILE_M"], config["TILE_N"], config["SPLIT"], device.compute_units
    all_tiles, room = product.tiles(rows, columns), hopper.resident(config)
    waves, whole_steps = -(-all_tiles // (room * units // split)), -(-product.k // (config["TILE_K"] * split))
    steps: float = whole_steps
    if "ITEM_M" in config and split == 1:  # the last step stops early
        steps = -(-product.k // _SHORT_TURN) * _SHORT_TURN / config["TILE_K"]
    if not config.get("STREAM_K"):
        tiles = -(-all_tiles * split // units) if waves == 1 else waves * room
        return _Share(tiles, waves, starts=1 if split == 1 == room else waves, steps=steps)
    groups = hopper.groups(device, product, config)[0]
    room, run = -(-groups // units), -(-all_tiles * whole_steps // groups)
    handovers = 1 + -(-groups // all_tiles) if all_tiles % groups and whole_steps > 1 else 0
    steps *= run / (waves * whole_steps)
    return _Share(waves * room, waves, 1, steps, handovers, handed_sums=handovers * room * rows * columns)


def _f32_instructions(product: Product, config: wb.Config) -> float:
    """The time of all that hopper_fma.h issues for one k of a tile, in multiply-adds."""
    item_rows, item_columns = config["ITEM_M"], config["ITEM_N"]
    along_k = any(not product.lies_across_k(name) and name not in config["PACK"] for name in "xy")
    each = 1 + _BANK_CONFLICTS * along_k + _LOADING * (item_rows + item_columns) / (item_rows * item_columns)
    gathered = sum(config["TILE_M" if name == "x" else "TILE_N"] for name in hopper.gathered(product, config))
    return float(config["TILE_M"] * config["TILE_N"] * each + _GATHERING * gathered)


def _room(kind: str, config: wb.Config, group: int, stage_bytes: int, stages: int) -> int:
    """The work-groups of mma.h or tiled.h that a compute unit holds."""
    sums = config["TILE_M"] * config["TILE_N"] * config.get("LAYERS", 1)
    if kind == "mma":
        registers = sums + _OTHER_REGISTERS * group + stage_bytes // _COPIED_BYTES_PER_REGISTER
    else:
        registers = min(2 * sums + _OTHER_REGISTERS * group, MOST_ITEM_REGISTERS * group)
    return int(max(1, min(REGISTERS // registers, LOCAL_BYTES // (stages * stage_bytes + RESERVED_LOCAL_BYTES))))


def _lines(product: Product, config: wb.Config, kind: str, operand: str, packed: bool) -> tuple[float, float]:
    """The lines of an operand that a step copies, and those that it takes from the cache, each weighted by its cost."""
    own, every = (config["TILE_M"], product.m) if operand == "x" else (config["TILE_N"], product.n)
    existing, size = every / -(-every // own), product.dtype.itemsize
    # Each row of a panel is a request to the cache, and one more if it crosses a cache line.
    row_bytes = product.row_bytes(operand.upper())
    requests = 1.0 + ((packed_pitch(row_bytes) if packed else row_bytes) % CACHE_LINE > 0)
    if kind in _COPYING:
        alignment = 16 if packed else product.alignment(operand.upper())
        return (own + existing) / 2 * _COPYING[kind][alignment], existing * requests
    if kind == "wgmma" and not packed and row_bytes % 32:  # such rows split memory sectors too
        requests += 1
    if product.lies_across_k(operand) != (packed and product.is_turned_by_packing(operand)):
        requests += CACHE_LINE / math.gcd(own * size, CACHE_LINE) - 1
    return min(own, every) * requests, existing * requests


def _lines_read(kind: str, config: wb.Config, group: int) -> float:
    """The rows and columns of all the parts of a tile, each of which reads its own from local memory."""
    rows, columns = int(config["TILE_M"]), int(config["TILE_N"])
    if kind == "wgmma":
        return (columns if config["TURNED"] else rows) + rows * columns / 64
    if kind == "mma":
        return 2 * (rows + columns) if rows >= 64 else rows * group / 32 + columns
    return float(group / config["LAYERS"] * (config["ITEM_M"] + config["ITEM_N"]))


def _scattering(product: Product, config: wb.Config) -> float:
    """The extra requests that writing a cache line of results takes."""
    run = CACHE_LINE
    if config.get("MATH") == "wgmma" and not config["TURNED"]:
        run = config["TILE_N"]
    elif config.get("MATH") == "wgmma" and config["SPLIT"] > 1:
        run = 16
    requests = CACHE_LINE / math.gcd(run * product.result_type.itemsize, CACHE_LINE)
    return requests * _STORING[product.alignment("OUT")] - 1
