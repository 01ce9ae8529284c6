"""Scatter's parameters on each kind of device, with a good default.

A device's default is the same dynamic build for every shape: where it varies, only the launches do.
"""

import math
from functools import lru_cache

import workbench as wb
from workbench.operators.building import thread_counts
from workbench.operators.scatter.geometry import geometry_of
from workbench.operators.scatter.request import Paddings, Request

_BLOCKS = (1024, 4096, 16384)
_DEFAULT_BLOCK = 4096
_TILES = (1, 2, 4, 8, 16, 32, 64, 128)
# A GPU reads this much at a time, so a narrower tile wastes bandwidth.
_SECTOR_BYTES = 32
_FEWEST_NEIGHBOURS = 4
# From here on, a second launch costs less than copying in narrow tiles does.
_LARGE_BYTES = 8 << 20
# Up to here, a second launch costs more than reading parts of sectors does.
_SMALL_BYTES = 3 << 20
# In elements of the data: the `targets` path's extra cost for an update, and the launch that it saves.
_SLICE_UPDATE_COST, _RANDOM_UPDATE_COST, _LAUNCH_COST = 2, 20, 1 << 20
_TILE_ELEMENTS = 1024
_MOST_LOCAL_BYTES = 32 << 10


def tile_bytes(request: Request, columns: int) -> int:
    return columns * request.shape[request.axis] * request.scratch_bytes


def can_follow_targets(device: wb.Device, request: Request) -> bool:
    """Whether there is a `targets` path. It replaces plain 32-bit totals, and needs a fence between work-groups."""
    unpadded = not (request.paddings.output or request.paddings.data)
    has_totals = not request.in_place(atomic=True) and request.scratch_bytes == 4
    return device.compute_capability[0] > 0 and unpadded and has_totals


def space_and_default(device: wb.Device, request: Request) -> tuple[wb.Space, wb.Config]:
    return _for_gpu(device, request) if device.kind == "gpu" else _for_cpu(device)


@lru_cache(maxsize=16)
def _for_cpu(device: wb.Device) -> tuple[wb.Space, wb.Config]:
    workers = {"THREADS": thread_counts(device)} if device.language == "c" else {"WG": [1]}
    space = wb.Space(PATH=["columns"], STATIC=[False, True], BLOCK=_BLOCKS, **workers)
    return space, {name: values[0] for name, values in space.values.items()} | {"BLOCK": _DEFAULT_BLOCK}


@lru_cache(maxsize=256)
def _for_gpu(device: wb.Device, request: Request) -> tuple[wb.Space, wb.Config]:
    largest = 1 << device.max_group_size.bit_length() - 1
    groups = sorted({min(size, largest) for size in (128, 256, 512)})
    has_atomics = request.unique or request.total_bytes == 4 or "cl_khr_int64_base_atomics" in device.features
    room = min(_MOST_LOCAL_BYTES, device.local_bytes)
    fewest = 1 if geometry_of(request).along_rows else _FEWEST_NEIGHBOURS
    tiles = [columns for columns in _TILES if fewest <= columns <= groups[0] and tile_bytes(request, columns) <= room]

    def sensible(PATH: str, WG: int, ITEMS: int, BLOCK: int) -> bool:
        if PATH == "columns":
            return (groups[0], 4, 1) == (WG, ITEMS, BLOCK)
        return has_atomics and (BLOCK in tiles if PATH == "tiles" else BLOCK == 1)

    paths = ["tiles", "elements", *["targets"] * can_follow_targets(device, request), "columns"]
    space = wb.Space(PATH=paths, STATIC=[False, True], WG=groups, ITEMS=[4, 8], BLOCK=_TILES).where(sensible)
    tile = _default_tile(device, request, tiles)
    if not tile and "targets" in paths and _has_few_targets(request):
        chosen = {"PATH": "targets", "WG": groups[len(groups) // 2], "BLOCK": 1}
    elif not has_atomics or not tile:
        chosen = {"PATH": "elements" if has_atomics else "columns", "WG": groups[0], "BLOCK": 1}
    else:
        work = tile * max(request.shape[request.axis], request.index_shape[request.axis])
        chosen = {"PATH": "tiles", "WG": min(groups, key=lambda size: abs(4 * size - work)), "BLOCK": tile}
    return space, chosen | {"STATIC": False, "ITEMS": 4}


def _has_few_targets(request: Request) -> bool:
    """Whether visiting each update's target twice costs less than totals for all the data and a third launch."""
    elements_per_update = _SLICE_UPDATE_COST if request.by_slices else _RANDOM_UPDATE_COST
    return elements_per_update * math.prod(request.index_shape) <= math.prod(request.shape) + _LAUNCH_COST


def _default_tile(device: wb.Device, request: Request, tiles: list[int]) -> int | None:
    """Chooses the columns in a tile, or None for the paths with several launches.

    Those win where no tile both reads whole sectors and fills the device, or where copying is most of the work.
    """

    def usable_from(narrowest: int) -> list[int]:
        return [tile for tile in tiles if narrowest <= tile and 2 * request.columns >= tile * device.compute_units]

    size, count = request.shape[request.axis], math.prod(request.shape)
    narrowest = 1 if geometry_of(request).along_rows else _SECTOR_BYTES // request.dtype.itemsize
    if not request.in_place(atomic=True) and not usable_from(narrowest):  # half sectors cost less than global totals
        narrowest = max(1, narrowest // 2)
    if count * request.dtype.itemsize <= _SMALL_BYTES and not usable_from(narrowest):
        narrowest = min(narrowest, _FEWEST_NEIGHBOURS)
    large = count * request.dtype.itemsize >= _LARGE_BYTES
    sparse_or_padded = 8 * math.prod(request.index_shape) < count or request.paddings != Paddings()
    adds = request.reduction != "none"  # so a tile must read all the data, and its atomics retry
    if narrowest > 1 and large and (sparse_or_padded or adds) and request.in_place(atomic=True):
        return None
    wanted = max(_TILE_ELEMENTS / size, 1 if narrowest == 1 else 4 * narrowest)
    return min(usable_from(narrowest), key=lambda tile: abs(tile - wanted), default=None)
