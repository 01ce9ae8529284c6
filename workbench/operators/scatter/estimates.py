"""Estimates each GPU path's time in nanoseconds, so that the default can be the one with the lowest estimate.

The costs were fitted to a sweep on an H200. Only their ratios matter.
"""

import math

import workbench as wb
from workbench.operators.scatter.geometry import geometry_of
from workbench.operators.scatter.request import Paddings, Request

# The first launch, each further one, and what a launch adds by waiting for an atomic's result.
_FIRST_LAUNCH, _FURTHER_LAUNCH, _WAITING = 4200, 1100, 340
# The costs below are of one compute unit, and all of them share the work.
_COPIED_BYTE = 0.045
# For each path with several launches: its cost for each element's total, for an update among whole rows, and for one
# that is scattered. Sweeping through all the totals costs less than visiting each target twice, unless those are few.
_PATH_COSTS = {
    "cells": (0, 0.41, math.inf),
    "targets": (0, 0.91, 7.0),
    "dense": (0.25, 0.64, 2.7),
    "elements": (0.41, 0.29, 1.4),
}
_IN_PLACE_COSTS = (0, 0.35, 1.0)
# A tile's costs: starting it, looking at an index, moving a byte of the data, and reading a byte of the updates.
_TILE, _INDEX, _TILE_BYTE, _UPDATE_BYTE = 62, 0.18, 0.06, 0.021
_FLOAT_UPDATE = 0.22  # local memory has no atomic for floats, so an update retries
# Where the cache overflows, moving data costs this many times as much. A scattered update that waits for its total
# costs more again.
_OVERFLOW, _WAITING_OVERFLOW = 1.4, 1.5
# A GPU reads this much at a time, so a narrower tile wastes bandwidth.
_SECTOR_BYTES = 32


def launches_time(device: wb.Device, request: Request, path: str) -> float:
    in_place = request.in_place(atomic=True)
    total, by_rows, scattered = _IN_PLACE_COSTS if in_place else _PATH_COSTS[path]
    work = math.prod(request.shape) * (request.dtype.itemsize * _COPIED_BYTE + total)
    overflows = request.overflows_cache(with_totals=not in_place and path != "cells")
    if overflows and path in ("targets", "dense"):
        scattered *= _WAITING_OVERFLOW
    work += max(1, math.prod(request.index_shape)) * (by_rows if request.by_slices else scattered)
    more = 0 if in_place else _FURTHER_LAUNCH if path == "elements" else _WAITING
    return _FIRST_LAUNCH + _FURTHER_LAUNCH + more + _shared_out(work, device, overflows)


def tiles_time(device: wb.Device, request: Request, columns: int, bands: int) -> float:
    """Each band looks at all the indices of its columns, and applies its own share."""
    itemsize, reduces = request.dtype.itemsize, request.reduction != "none"
    waves = math.ceil(math.ceil(request.columns / columns) * bands / device.compute_units)
    index = _INDEX + _FLOAT_UPDATE / bands * (reduces and request.dtype.kind == "f")
    tile = _TILE + columns * request.index_shape[request.axis] * index
    waste = 1 if geometry_of(request).along_rows else max(1, _SECTOR_BYTES / (columns * itemsize))
    waste *= 1 if request.paddings == Paddings() else 2  # rows then straddle sectors
    moved = math.prod(request.shape) * _TILE_BYTE + math.prod(request.index_shape) * bands * reduces * _UPDATE_BYTE
    return _FIRST_LAUNCH + waves * tile + _shared_out(moved * itemsize * waste, device, request.overflows_cache())


def _shared_out(work: float, device: wb.Device, overflows: bool) -> float:
    return work * (_OVERFLOW if overflows else 1) / device.compute_units
