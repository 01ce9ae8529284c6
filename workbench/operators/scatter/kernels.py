"""A scatter as a tunable kernel."""

import math
from dataclasses import astuple
from typing import Any

import numpy as np

import workbench as wb
from workbench.operators.building import bundled_source
from workbench.operators.scatter.geometry import geometry_of
from workbench.operators.scatter.reference import scattered
from workbench.operators.scatter.request import Paddings, Request, checked_request
from workbench.operators.scatter.spaces import space_and_default

_C_TYPES = {
    "f4": "float",
    "f2": "unsigned short",
    "i8": "long",
    "i4": "int",
    "i1": "signed char",
    "u1": "unsigned char",
}
_TENSORS = ("y", "data", "indices", "updates", "totals", "counts", "geometry")
_COPY_WORD_BYTES = 16
_ELEMENTS_PER_PIECE = 16384
_CACHE_LINE_BYTES = 64
# In the inputs' padding, where a stray read would show. As an index it is in range, and so isn't skipped.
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
    """A checked kernel on these tensors, each of which is laid out in a buffer with its own padding."""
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
    space, default = space_and_default(device, _total_bytes(request) >= 8 and not request.unique)
    counted = request.reduction == "mean" or (request.reduction != "none" and not request.use_init_val)

    def scratch(bytes_each: int) -> Any:
        return lambda PATH: wb.Scratch(0 if _in_place(request, PATH) else bytes_each * data.size)

    args = {
        "y": y,
        "data": _laid_out(data, paddings.data, _FILLER),
        "indices": _laid_out(indices, paddings.indices, _INDEX_FILLER),
        "updates": _laid_out(updates, paddings.updates, _FILLER),
        "totals": scratch(_total_bytes(request)),
        "counts": scratch(4 * counted),
        # OpenCL takes the struct by value, which a GPU reads at no cost.
        "geometry": geometry.words if device.language == "c" else geometry.words.view(f"V{geometry.words.nbytes}")[0],
        "columns_per_piece": lambda BLOCK: np.int32(_columns_per_piece(request, device, BLOCK)),
    }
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
            "IN_PLACE": lambda PATH: _in_place(request, PATH),
            "ATOMIC": lambda PATH: PATH == "elements" and not request.unique,
            "STATIC_GEOMETRY": lambda STATIC: ",".join(map(str, geometry.words.tolist())) if STATIC else None,
        },
        name="scatter",
        shape=_labels(request),
        bytes_moved=2 * data.nbytes + indices.nbytes + 2 * updates.nbytes,
    )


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


def _in_place(request: Request, path: str) -> bool:
    """Whether y can serve as the totals."""
    reduction, itemsize = request.reduction, request.dtype.itemsize
    if request.unique or reduction == "none":
        return request.unique or path == "columns"
    if reduction == "mean" or not request.use_init_val:
        return False
    would_round = itemsize == 2 and reduction in ("sum", "prod")
    return not would_round if path == "columns" else itemsize >= 4


def _total_bytes(request: Request) -> int:
    if request.reduction == "none" or request.dtype.kind == "f":
        return 4
    return max(request.dtype.itemsize, 4) * (2 if request.reduction == "mean" else 1)


def _columns(request: Request) -> int:
    return math.prod(request.shape) // request.shape[request.axis]


def _columns_per_piece(request: Request, device: wb.Device, block: int) -> int:
    if device.kind == "gpu":
        return 1
    worth_a_thread = -(-_ELEMENTS_PER_PIECE // (request.shape[request.axis] + request.index_shape[request.axis]))
    if geometry_of(request).along_rows:
        return worth_a_thread
    # Pieces come out even, the same number for each thread, and don't share cache lines.
    pieces = device.compute_units * -(-_columns(request) // (block * device.compute_units))
    columns = max(-(-_columns(request) // pieces), worth_a_thread)
    return columns + -columns % (_CACHE_LINE_BYTES // request.dtype.itemsize)


def _launches(request: Request, device: wb.Device) -> list[wb.Launch]:
    """An empty launch is skipped: with empty indices the update is, and the copy never."""
    data_count, update_count = math.prod(request.shape), math.prod(request.index_shape)
    copies_words = _in_place(request, "elements") and not (request.paddings.output or request.paddings.data)
    per_word = _COPY_WORD_BYTES // request.dtype.itemsize

    def group(WG: int) -> int:
        return WG

    def over(entry: str, count: int, *, one_each: bool = False) -> wb.Launch:
        def items(PATH: str, ITEMS: int) -> int:
            return -(-count // (1 if one_each else ITEMS)) if PATH == "elements" else 0

        return wb.Launch(entry, _TENSORS, global_size=items, local_size=group)

    def pieces(PATH: str, BLOCK: int) -> int:
        return -(-_columns(request) // _columns_per_piece(request, device, BLOCK)) if PATH == "columns" else 0

    return [
        over("scatter_copy", max(data_count // per_word, per_word), one_each=True)
        if copies_words
        else over("scatter_start", data_count),
        over("scatter_update", update_count),
        over("scatter_finish", 0 if _in_place(request, "elements") else data_count),
        wb.Launch("scatter_by_columns", global_size=pieces, local_size=group),
    ]
