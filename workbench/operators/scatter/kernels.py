"""A scatter as a tunable kernel."""

import math
from collections.abc import Callable
from dataclasses import astuple
from typing import Any

import numpy as np

import workbench as wb
from workbench.operators.building import bundled_source, struct_argument
from workbench.operators.scatter.geometry import geometry_of
from workbench.operators.scatter.reference import scattered
from workbench.operators.scatter.request import Paddings, Request, checked_request
from workbench.operators.scatter.spaces import bands, cell_elements, paths_for, space_and_default, tile_bytes

_C_TYPES = {
    "f4": "float",
    "f2": "unsigned short",
    "i8": "long",
    "i4": "int",
    "i1": "signed char",
    "u1": "unsigned char",
}
_TENSORS = ("y", "data", "indices", "updates", "totals", "geometry")
_COPY_WORD_BYTES = 16
_ELEMENTS_PER_PIECE = 16384
_CACHE_LINE_BYTES = 64
_FEWEST_LINES, _NARROW_PIECE_MULTIPLE = 4, 4
# Fills the inputs' padding, so that a stray read changes the output. As an index it is in range, so it is used.
_FILLER, _INDEX_FILLER = 99, -1


def scatter_kernel(
    data: np.ndarray,
    indices: np.ndarray,
    updates: np.ndarray,
    axis: int = 0,
    reduction: str = "none",
    use_init_val: bool = True,
    *,
    unique: bool = False,
    paddings: Paddings | None = None,
    device: "str | wb.Device | None" = None,
) -> wb.Kernel:
    """Makes a checked kernel on these tensors, each laid out in a buffer with its own padding."""
    arrays = np.asarray(data), np.asarray(indices), np.asarray(updates)
    request = checked_request(
        *arrays,
        axis=axis,
        reduction=reduction,
        use_init_val=use_init_val,
        unique=unique,
        paddings=paddings or Paddings(),
    )
    if 0 in request.shape:
        raise wb.WorkbenchError(f"data has the shape {request.shape}: there is nothing to tune.")
    rounds = request.dtype.kind == "f" and reduction in ("sum", "prod", "mean")
    y = wb.Out(scattered(*arrays, request), rtol=None if rounds else 0, padding=request.paddings.output)
    return kernel_for(*arrays, y, request, wb.find_device(device))


def kernel_for(
    data: np.ndarray, indices: np.ndarray, updates: np.ndarray, y: wb.Out, request: Request, device: wb.Device
) -> wb.Kernel:
    geometry, paddings, dtype = geometry_of(request), request.paddings, request.dtype
    space, default = space_and_default(device, request)
    args: dict[str, Any] = {
        "y": y,
        "data": _laid_out(data, paddings.data, _FILLER),
        "indices": _laid_out(indices, paddings.indices, _INDEX_FILLER),
        "updates": _laid_out(updates, paddings.updates, _FILLER),
        "totals": lambda PATH: wb.Scratch(_totals_bytes(request, PATH)),
        "geometry": struct_argument(geometry.words, device),
        "columns_per_piece": lambda BLOCK: np.int32(_columns_per_piece(request, device, BLOCK)),
    }
    if device.kind == "gpu":
        args["tile_totals"] = lambda BLOCK: wb.Local(tile_bytes(device, request, BLOCK))
        if "cells" in paths_for(request):
            args["written"] = lambda WG: wb.Local(4 * WG)
    return wb.Kernel(
        bundled_source("scatter", device.language),
        args=args,
        launches=[wb.Launch("scatter")] if device.language == "c" else _launches(request, device),
        space=space,
        default=default,
        defines={
            "RANK": data.ndim,
            "ELEMENT": _C_TYPES[dtype.str[1:]],
            "ELEMENT_BYTES": dtype.itemsize,
            "FLOATING": dtype.kind == "f",
            "INDEX": _C_TYPES[request.index_type.str[1:]],
            "REDUCTION": f"REDUCE_{request.reduction.upper()}",
            "USE_INIT": request.use_init_val,
            "COLUMNS": lambda PATH: PATH == "columns",
            "IN_PLACE": lambda PATH: request.in_place(atomic=PATH != "columns"),
            "ATOMIC": lambda PATH: PATH != "columns" and not request.unique,
            "CELL": (lambda ITEMS: cell_elements(request, ITEMS)) if device.kind == "gpu" else None,
            "MAX_RUNS": 1 if device.kind == "gpu" else None,
            "STATIC_GEOMETRY": lambda STATIC: ",".join(map(str, geometry.words.tolist())) if STATIC else None,
        },
        name="scatter",
        shape=_labels(request),
        bytes_moved=2 * data.nbytes + indices.nbytes + 2 * updates.nbytes,
    )


def _totals_bytes(request: Request, path: str) -> int:
    if path == "tiles" or request.in_place(atomic=path != "columns"):
        return 0
    data_count, update_count = math.prod(request.shape), math.prod(request.index_shape)
    # Each cell of at least 4 elements has a 4-byte claim or destination.
    return request.scratch_bytes * data_count + (data_count + update_count) * (path == "cells")


def _laid_out(array: np.ndarray, padding: wb.Padding | None, filler: int) -> np.ndarray:
    return padding.pad(array, filler) if padding else array


def _labels(request: Request) -> dict[str, Any]:
    return {
        "shape": request.shape,
        "index_shape": request.index_shape,
        "axis": request.axis,
        "reduction": request.reduction,
        "use_init_val": request.use_init_val,
        "unique": request.unique,
        "dtype": request.dtype.name,
        "index_type": request.index_type.name,
        "paddings": astuple(request.paddings),
    }


def _columns_per_piece(request: Request, device: wb.Device, block: int) -> int:
    if device.kind == "gpu":
        return block
    worth_a_thread = -(-_ELEMENTS_PER_PIECE // (request.shape[request.axis] + request.index_shape[request.axis]))
    if geometry_of(request).along_rows:
        return worth_a_thread
    # Pieces come out even, the same number for each thread, and don't share cache lines unless those are few.
    pieces = device.compute_units * -(-request.columns // (block * device.compute_units))
    columns = max(-(-request.columns // pieces), worth_a_thread)
    line = _CACHE_LINE_BYTES // request.dtype.itemsize
    return columns + -columns % (line if columns >= _FEWEST_LINES * line else _NARROW_PIECE_MULTIPLE)


def _launches(request: Request, device: wb.Device) -> list[wb.Launch]:
    """Returns the launches. With empty indices the update has no work-items and is skipped, but the copy runs."""
    data_count, update_count = math.prod(request.shape), math.prod(request.index_shape)
    copies_words = request.in_place(atomic=True) and not (request.paddings.output or request.paddings.data)
    per_word = _COPY_WORD_BYTES // request.dtype.itemsize
    words = max(data_count // per_word, per_word)

    def group(WG: int) -> int:
        return WG

    def updates(ITEMS: int) -> int:
        return -(-update_count // ITEMS)

    def update_cells(ITEMS: int) -> int:
        return updates(cell_elements(request, ITEMS))

    def elements(ITEMS: int) -> int:
        return -(-data_count // ITEMS)

    def cells(ITEMS: int) -> int:
        return elements(cell_elements(request, ITEMS))

    def over(entry: str, count: Callable[[int], int], path: str, *more: str, copies: bool = False) -> wb.Launch:
        """With `copies`, further work-groups follow that copy the data."""

        def items(PATH: str, ITEMS: int, WG: int) -> int:
            return -(-count(ITEMS) // WG) * WG + words * copies if path == PATH else 0

        return wb.Launch(entry, [*_TENSORS, *more], global_size=items, local_size=group)

    def pieces(PATH: str, BLOCK: int) -> int:
        return -(-request.columns // _columns_per_piece(request, device, BLOCK)) if PATH == "columns" else 0

    def tile_items(PATH: str, BLOCK: int, WG: int) -> tuple[int, int]:
        return (-(-request.columns // BLOCK) * WG, bands(device, request, BLOCK)) if PATH == "tiles" else (0, 1)

    by_columns = wb.Launch("scatter_by_columns", [*_TENSORS, "columns_per_piece"], global_size=pieces, local_size=group)
    if device.kind != "gpu":
        return [by_columns]
    by_tiles = wb.Launch(
        "scatter_by_tiles",
        [*_TENSORS, "tile_totals", "columns_per_piece"],
        global_size=tile_items,
        local_size=lambda WG: (WG, 1),
    )
    paths = paths_for(request)
    suffix, outputs = ("_cells", cells) if "targets" in paths else ("", elements)
    start = over(f"scatter_start{suffix}", outputs, "elements")
    finish = [] if request.in_place(atomic=True) else [over(f"scatter_finish{suffix}", outputs, "elements")]
    by_path = {
        "columns": [by_columns],
        "tiles": [by_tiles],
        "elements": [
            over("scatter_copy", lambda _: 0, "elements", copies=True) if copies_words else start,
            over("scatter_update", updates, "elements"),
            *finish,
        ],
        "targets": [
            over("scatter_open_targets", updates, "targets", copies=True),
            over("scatter_into_targets", updates, "targets"),
        ],
        "dense": [over("scatter_open_all", cells, "dense"), over("scatter_into_targets", updates, "dense")],
        "cells": [
            over("scatter_claim_cells", update_cells, "cells", copies=True),
            over("scatter_into_cells", update_cells, "cells", "written"),
        ],
    }
    return [launch for path in paths for launch in by_path[path]]
