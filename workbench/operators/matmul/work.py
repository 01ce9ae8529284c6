"""Counts what a GPU configuration asks of a compute unit, for estimates.py to price."""

import math
from typing import NamedTuple

import workbench as wb
from workbench.operators.hopper import LOCAL_BYTES, REGISTERS, RESERVED_LOCAL_BYTES, ROW_ALIGNMENT
from workbench.operators.matmul import hopper, portable
from workbench.operators.matmul.product import CACHE_LINE, Product, packed_pitch

# What a work-item takes besides its sums. In mma.h, the addresses of its copies come on top.
_TILED_REGISTERS, _MMA_REGISTERS, _COPIED_BYTES_PER_REGISTER = 100, 40, 5
# The cost of copying rows of each alignment, relative to 16 bytes.
_COPYING = {"mma": {16: 1, 8: 3, 4: 4, 2: 4, 1: 4}, "tiled": {16: 1, 8: 2, 4: 2, 2: 2, 1: 2}}
# The same for writing rows of results, in extra requests.
_STORING = {16: 0, 8: 3, 4: 3, 2: 5}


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
        split: The work-groups that share a tile.
        parts: The sums that one of them reads from the others.
        memory_bytes: The unit's share of the operands and the results.
        packings: The launches that pack an operand.
        packed_bytes: The unit's share of those operands.
    """

    kind: str
    tiles: int
    waves: int
    starts: int
    steps: int
    steps_ahead: int
    group: int
    products: float
    local_bytes: float
    copied_bytes: float
    cache_bytes: float
    stored_bytes: float
    scattered_bytes: float
    split: int
    parts: float
    memory_bytes: float
    packings: int
    packed_bytes: float


def group_size(config: wb.Config) -> int:
    """The work-items in a work-group of any kernel that makes tiles."""
    rows, columns = int(config["TILE_M"]), int(config["TILE_N"])
    if hopper.runs(config):
        return 32 * (hopper.warps(config) + 1)
    if "MATH" in config:
        return 64 if rows < 64 and columns == 32 else 128
    return portable.group_size(config["SERIAL"], rows, columns, config["ITEM_M"], config["ITEM_N"], config["LAYERS"])


def is_packed(product: Product, config: wb.Config, operand: str) -> bool:
    """Whether a first launch packs the operand "x" or "y"."""
    if "PACK" in config:
        return operand in config["PACK"]
    return hopper.runs(config) and product.alignment(operand.upper()) < ROW_ALIGNMENT


def work_of(device: wb.Device, product: Product, config: wb.Config) -> Work:
    rows, columns, split, units = config["TILE_M"], config["TILE_N"], config["SPLIT"], device.compute_units
    engine = hopper.runs(config)
    kind = config.get("MATH") or ("fma" if engine else "tiled")
    size = 4 if kind == "tiled" else product.dtype.itemsize  # tiled.h widens every type
    line_bytes, group = size * config["TILE_K"], group_size(config) - 32 * engine
    stages = hopper.f32_stages(config) if kind == "fma" else config.get("STAGES", 2)
    all_tiles, sums = product.tiles(rows, columns), min(product.m, rows) * min(product.n, columns)

    tiles = -(-all_tiles * split // units)
    if engine:
        room = hopper.resident(config)
        waves = -(-all_tiles // (room * units // split))
        tiles = tiles if waves == 1 else waves * room
    else:
        waves = -(-tiles // _room(kind, config, group, (rows + columns) * line_bytes, stages))

    packed = [name for name in "xy" if is_packed(product, config, name)]
    (x_copied, x_cached), (y_copied, y_cached) = (_lines(product, config, kind, name, name in packed) for name in "xy")
    if engine:  # pairs of neighbours read their larger slice once, or the other if no tile shares that
        down, across = -(-product.m // rows), -(-product.n // columns)
        if across == 1 or (rows <= columns and down > 1):
            y_cached *= -(-down // 2) / down
        else:
            x_cached *= -(-across // 2) / across
    gathers = kind == "mma" and any(product.alignment(name.upper()) < 4 for name in "xy" if name not in packed)

    operand_bytes = product.batch * product.k * product.dtype.itemsize / units  # for each line
    stored = sums * config.get("LAYERS", 1) * product.result_type.itemsize
    return Work(
        kind=kind,
        tiles=tiles,
        waves=waves,
        starts=1 if engine and split == 1 == room else waves,
        steps=-(-product.k // (config["TILE_K"] * split)),
        steps_ahead=1 if gathers else stages - 1,
        group=group,
        products=rows * columns * line_bytes,
        local_bytes=(rows + columns + _lines_read(kind, config, group)) * line_bytes,
        copied_bytes=(x_copied + y_copied) * line_bytes,
        cache_bytes=(x_cached + y_cached) * line_bytes * min(1, all_tiles * split / units),
        stored_bytes=stored,
        scattered_bytes=stored * _scattering(product, config),
        split=split,
        parts=rows * columns * (1 - 1 / split) if engine else split * sums,
        memory_bytes=operand_bytes * (product.m + product.n) + product.result_bytes / units,
        packings=len(packed),
        packed_bytes=operand_bytes * sum(product.m if name == "x" else product.n for name in packed),
    )


def _room(kind: str, config: wb.Config, group: int, stage_bytes: int, stages: int) -> int:
    """The work-groups of mma.h or tiled.h that a compute unit holds."""
    sums = config["TILE_M"] * config["TILE_N"] * config.get("LAYERS", 1)
    registers = sums + (
        _MMA_REGISTERS * group + stage_bytes // _COPIED_BYTES_PER_REGISTER
        if kind == "mma"
        else _TILED_REGISTERS * group
    )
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
    if product.lies_across_k(operand) and not (packed and product.is_int8):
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
    run = CACHE_LINE if config.get("MATH") != "wgmma" else 16 if config["TURNED"] else config["TILE_N"]
    requests = CACHE_LINE / math.gcd(run * product.result_type.itemsize, CACHE_LINE)
    return requests - 1 + _STORING[product.alignment("OUT")]
