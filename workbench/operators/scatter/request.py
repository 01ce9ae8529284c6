"""What a scatter is asked to do, and the checks on its input."""

import math
from dataclasses import dataclass

import numpy as np

import workbench as wb
from workbench.operators.building import supported_type

TYPES = ("float32", "float16", "int64", "int32", "int8", "uint8")
INDEX_TYPES = ("int64", "int32")
REDUCTIONS = ("none", "sum", "prod", "min", "max", "mean")
_SAMPLED_INDICES = 32
# About the last-level cache of a large GPU, which OpenCL doesn't report.
_GPU_CACHE_BYTES = 48 << 20


@dataclass(frozen=True, kw_only=True)
class Paddings:
    """The padding of each of a scatter's four tensors. None is no padding."""

    output: wb.Padding | None = None
    data: wb.Padding | None = None
    indices: wb.Padding | None = None
    updates: wb.Padding | None = None


@dataclass(frozen=True, kw_only=True)
class Request:
    """A scatter's shapes, types and options, without its data. `axis` counts from 0."""

    shape: tuple[int, ...]
    index_shape: tuple[int, ...]
    dtype: np.dtype
    index_type: np.dtype
    axis: int
    reduction: str
    use_init_val: bool
    unique: bool
    paddings: Paddings
    by_slices: bool = False
    """Whether neighbouring indices seem to be equal, as when whole rows move. It only guides the default."""

    @property
    def columns(self) -> int:
        """The number of the data's lines along the axis."""
        return math.prod(self.shape) // self.shape[self.axis]

    def overflows_cache(self, *, with_totals: bool = False) -> bool:
        """Whether the four tensors together, and perhaps a total for each element, are too large for a GPU's cache."""
        updates = math.prod(self.index_shape) * (self.dtype.itemsize + self.index_type.itemsize)
        each = 2 * self.dtype.itemsize + with_totals * self.scratch_bytes
        return math.prod(self.shape) * each + updates > _GPU_CACHE_BYTES

    def in_place(self, *, atomic: bool) -> bool:
        """Whether the output can serve as the totals, for workers that own their columns or that need atomics."""
        if self.unique or self.reduction == "none":
            return self.unique or not atomic
        if self.reduction == "mean" or not self.use_init_val:
            return False
        would_round = self.dtype.itemsize == 2 and self.reduction in ("sum", "prod")
        return self.dtype.itemsize >= 4 if atomic else not would_round

    @property
    def total_bytes(self) -> int:
        """The size of the total that gathers one element's updates. See scatter/reduction.h."""
        if self.reduction == "none" or self.dtype.kind == "f":
            return 4
        return max(self.dtype.itemsize, 4) * (2 if self.reduction == "mean" else 1)

    @property
    def scratch_bytes(self) -> int:
        """The size of an element's total and, where one is needed, its count."""
        return self.total_bytes + 4 * (self.reduction == "mean" or (self.reduction != "none" and not self.use_init_val))


def checked_request(
    data: np.ndarray,
    indices: np.ndarray,
    updates: np.ndarray,
    *,
    axis: int,
    reduction: str,
    use_init_val: bool,
    unique: bool,
    paddings: Paddings,
) -> Request:
    dtype = supported_type(data.dtype, TYPES, "scatter's data")
    index_type = supported_type(indices.dtype, INDEX_TYPES, "scatter's index tensor")
    if updates.dtype.name != dtype.name:
        raise wb.WorkbenchError(f"updates are {updates.dtype.name}, but data is {dtype}. Convert with astype().")
    if not isinstance(reduction, str) or reduction not in REDUCTIONS:
        raise wb.WorkbenchError(f"The reduction {reduction!r} is unknown: the choices are {', '.join(REDUCTIONS)}.")
    for name, flag in (("use_init_val", use_init_val), ("unique", unique)):
        if flag not in (False, True):
            raise wb.WorkbenchError(f"{name} is {flag!r}; it must be True or False.")
    axis = checked_axis(data.shape, indices.shape, axis)
    if updates.shape != indices.shape:
        raise wb.WorkbenchError(f"updates have the shape {updates.shape}, but indices have {indices.shape}.")
    _require_in_range(indices, axis, data.shape[axis])
    return Request(
        shape=data.shape,
        index_shape=indices.shape,
        dtype=dtype,
        index_type=index_type,
        axis=axis,
        reduction=reduction,
        use_init_val=bool(use_init_val),
        unique=bool(unique),
        paddings=paddings,
        by_slices=_seem_by_slices(indices, axis),
    )


def _seem_by_slices(indices: np.ndarray, axis: int) -> bool:
    """Compares some evenly spread indices with the next ones."""
    if axis == indices.ndim - 1 or indices.size < 2:
        return False
    places = np.arange(0, indices.size - 1, indices.size // _SAMPLED_INDICES | 1)
    return bool(2 * np.count_nonzero(indices.flat[places] == indices.flat[places + 1]) > places.size)


def checked_axis(shape: tuple[int, ...], index_shape: tuple[int, ...], axis: int) -> int:
    """Checks that the shapes fit the axis, and returns it counted from 0."""
    rank = len(shape)
    if not 1 <= rank <= wb.Padding.MAX_RANK:
        raise wb.WorkbenchError(f"data has rank {rank}; scatter takes ranks 1 to {wb.Padding.MAX_RANK}.")
    if len(index_shape) != rank:
        raise wb.WorkbenchError(f"indices have rank {len(index_shape)}, but data has rank {rank}. They must be equal.")
    if not isinstance(axis, int | np.integer) or not -rank <= axis < rank:
        raise wb.WorkbenchError(f"axis is {axis!r}, but data has {rank} axes: choose from {-rank} to {rank - 1}.")
    for other in range(rank):
        if other != axis % rank and index_shape[other] > shape[other]:
            raise wb.WorkbenchError(
                f"indices have the shape {index_shape}, which is larger than data's {shape} along axis {other}. "
                f"Only axis {axis % rank} may be."
            )
    return int(axis) % rank


def _require_in_range(indices: np.ndarray, axis: int, size: int) -> None:
    if indices.size and not -size <= int(indices.min()) <= int(indices.max()) < size:
        first = int(((indices < -size) | (indices >= size)).argmax())
        allowed = f"so an index is from {-size} to {size - 1}" if size else "so the indices must be empty"
        position = [int(each) for each in np.unravel_index(first, indices.shape)]
        raise wb.WorkbenchError(
            f"indices{position} is {indices.flat[first]}, which is out of range: "
            f"data has {size} elements along axis {axis}, {allowed}."
        )
