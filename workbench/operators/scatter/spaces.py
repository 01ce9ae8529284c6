"""Scatter's parameters on each kind of device, with a good default.

A device's default is the same dynamic build for every shape: where it varies, only the launches do.
"""

import math
from functools import lru_cache

import workbench as wb
from workbench.operators.building import thread_counts
from workbench.operators.scatter.estimates import launches_time, tiles_time
from workbench.operators.scatter.geometry import geometry_of
from workbench.operators.scatter.request import Paddings, Request

_BLOCKS = (1024, 4096, 16384)
_DEFAULT_BLOCK = 4096
_TILES = (1, 2, 4, 8, 16, 32, 64, 128)
_FEWEST_NEIGHBOURS = 4
_SMALLEST_BAND = 1024  # elements
_ROW_TILE_ELEMENTS, _ROWS_IN_A_TILE = 2560, 16
_MOST_LOCAL_BYTES = 32 << 10
_MOST_BANDS = 128
_ITEMS = (2, 4, 8)
_MOST_UPDATES_PER_ELEMENT = 8


def bands(device: wb.Device, request: Request, columns: int) -> int:
    """Counts the parts into which a tile of this many columns is cut along the axis."""
    size = request.shape[request.axis]
    rows_that_fit = min(_MOST_LOCAL_BYTES, device.local_bytes) // (columns * request.scratch_bytes)
    to_fill = min(device.compute_units // -(-request.columns // columns), size * columns // _SMALLEST_BAND)
    return max(-(-size // max(1, rows_that_fit)), min(to_fill, size, _MOST_BANDS))


def tile_bytes(device: wb.Device, request: Request, columns: int) -> int:
    return columns * -(-request.shape[request.axis] // bands(device, request, columns)) * request.scratch_bytes


def cell_elements(request: Request, items: int) -> int:
    """A cell is a 16-byte word of the data, but holds 4 to 8 elements, and at least a work-item's `items`."""
    return max(items, 8 if request.dtype.itemsize <= 2 else 4)


def paths_for(request: Request) -> list[str]:
    """Lists a GPU's paths. Those of scatter/targets.h and cells.h replace plain 32-bit totals."""
    paths = ["tiles", "elements", "columns"]
    has_totals = not request.in_place(atomic=True) and request.scratch_bytes == 4
    if not has_totals or request.paddings.output or request.paddings.data:
        return paths
    # The last condition bounds the extra memory.
    has_cells = (
        request.paddings == Paddings()
        and _cell_run(request) % cell_elements(request, _ITEMS[0]) == 0
        and math.prod(request.index_shape) <= _MOST_UPDATES_PER_ELEMENT * math.prod(request.shape)
    )
    return [*paths, "targets", "dense", *["cells"] * has_cells]


def _cell_run(request: Request) -> int:
    """The most neighbours that could form a cell: it divides the last sizes, once axes are joined."""
    geometry = geometry_of(request)
    return 1 if geometry.along_rows else math.gcd(*geometry.last_sizes)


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
    fewest = 1 if geometry_of(request).along_rows else _FEWEST_NEIGHBOURS
    tiles = [tile for tile in _TILES if fewest <= tile <= groups[0] and bands(device, request, tile) <= _MOST_BANDS]

    def sensible(PATH: str, WG: int, ITEMS: int, BLOCK: int) -> bool:
        if PATH == "columns":
            return (groups[0], _ITEMS[0], 1) == (WG, ITEMS, BLOCK)
        if PATH == "cells" and _cell_run(request) % cell_elements(request, ITEMS):
            return False
        return has_atomics and (BLOCK in tiles if PATH == "tiles" else BLOCK == 1)

    paths = paths_for(request)
    space = wb.Space(PATH=paths, STATIC=[False, True], WG=groups, ITEMS=_ITEMS, BLOCK=_TILES).where(sensible)
    if not has_atomics:
        return space, {"PATH": "columns", "STATIC": False, "WG": groups[0], "ITEMS": _ITEMS[0], "BLOCK": 1}

    def time(choice: tuple[str, int]) -> float:
        path, block = choice
        if path == "tiles":
            return tiles_time(device, request, block, bands(device, request, block))
        return launches_time(device, request, path)

    choices = [("tiles", tile) for tile in _worthwhile(device, request, tiles)]
    choices += [(path, 1) for path in paths if path not in ("tiles", "columns")]
    path, block = min(choices, key=time)
    group = _tile_group(device, request, block, groups) if path == "tiles" else groups[len(groups) // 2]
    return space, {"PATH": path, "STATIC": False, "WG": group, "ITEMS": _ITEMS[0], "BLOCK": block}


def _worthwhile(device: wb.Device, request: Request, tiles: list[int]) -> list[int]:
    """Where columns are contiguous, any tile reads whole sectors. So it takes only enough to occupy a work-group."""
    if not geometry_of(request).along_rows:
        return tiles
    size = request.shape[request.axis]
    most = min(_ROW_TILE_ELEMENTS / size, max(_ROWS_IN_A_TILE, _SMALLEST_BAND / size))
    return [tile for tile in tiles if tile <= max(1, most)]


def _tile_group(device: wb.Device, request: Request, columns: int, groups: list[int]) -> int:
    """Gives each work-item a batch of 4 of the tile's rows, or of 8 if a compute unit has several tiles to overlap."""
    count = bands(device, request, columns)
    work = columns * max(request.shape[request.axis] / count, request.index_shape[request.axis])
    batch = 8 if request.columns * count > 2 * columns * device.compute_units else 4
    return min(groups, key=lambda size: abs(batch * size - work))
