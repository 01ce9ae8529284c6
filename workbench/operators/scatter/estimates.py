"""Estimates each GPU path's time in nanoseconds, so that the default can be the one with the lowest estimate.

The costs were fitted to a sweep on an H200. Only their ratios matter.
"""

import math

import workbench as wb
from workbench.operators.scatter.geometry import geometry_of
from workbench.operators.scatter.request import Paddings, Request

_LAUNCH = 3700
# The costs below are of one compute unit, and all of them share the work.
_COPIED_BYTE = 0.056
# For each path with several launches: its cost for each element's total, for an update among whole rows, and for one
# that is scattered. Sweeping through all the totals costs less than visiting each target twice, unless those are few.
_PATH_COSTS = {
    "cells": (0, 0.6, math.inf),
    "targets": (0, 1.15, 8.0),
    "dense": (0.16, 0.85, 4.5),
    "elements": (0.3, 0.45, 2.0),
}
_IN_PLACE_COSTS = (0, 0.45, 1.3)
# A tile's costs: starting it, looking at an index, moving a byte of the data, and reading a byte of the updates.
_TILE, _INDEX, _TILE_BYTE, _UPDATE_BYTE = 150, 0.15, 0.07, 0.02
_FLOAT_UPDATE = 0.55  # local memory has no atomic for floats, so an update retries
# A GPU reads this much at a time, so a narrower tile wastes bandwidth.
_SECTOR_BYTES = 32


def launches_time(device: wb.Device, request: Request, path: str) -> float:
    in_place = request.in_place(atomic=True)
    total, by_rows, scattered = _IN_PLACE_COSTS if in_place else _PATH_COSTS[path]
    work = math.prod(request.shape) * (request.dtype.itemsize * _COPIED_BYTE + total)
    work += max(1, math.prod(request.index_shape)) * (by_rows if request.by_slices else scattered)
    return _LAUNCH * (3 if path == "elements" and not in_place else 2) + work / device.compute_units


def tiles_time(device: wb.Device, request: Request, columns: int, bands: int) -> float:
    """Each band looks at all the indices of its columns, and applies its own share."""
    itemsize, reduces = request.dtype.itemsize, request.reduction != "none"
    waves = math.ceil(math.ceil(request.columns / columns) * bands / device.compute_units)
    index = _INDEX + _FLOAT_UPDATE / bands * (reduces and request.dtype.kind == "f")
    tile = _TILE + columns * request.index_shape[request.axis] * index
    waste = 1 if geometry_of(request).along_rows else max(1, _SECTOR_BYTES / (columns * itemsize))
    waste *= 1 if request.paddings == Paddings() else 2  # rows then straddle sectors
    moved = math.prod(request.shape) * _TILE_BYTE + math.prod(request.index_shape) * bands * reduces * _UPDATE_BYTE
    return _LAUNCH + waves * tile + moved * itemsize * waste / device.compute_units
