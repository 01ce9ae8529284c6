"""Computes the fields of `Geometry` in scatter/geometry.h."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

import workbench as wb
from workbench.operators.scatter.request import Paddings, Request


@dataclass(frozen=True)
class _Tensor:
    shape: tuple[int, ...]
    padding: wb.Padding

    @classmethod
    def of(cls, shape: tuple[int, ...], padding: wb.Padding | None) -> Self:
        padding = padding or wb.Padding((0,) * len(shape), (0,) * len(shape))
        padding.padded_shape(shape)  # refuses another rank
        return cls(shape, padding)

    def is_padded(self, axis: int) -> bool:
        return bool(self.padding.before[axis] or self.padding.after[axis])

    def joined(self, axis: int) -> "_Tensor":
        """Returns the layout with `axis`, which has no padding, folded into the one before."""

        def fold(sizes: tuple[int, ...]) -> tuple[int, ...]:
            return (*sizes[: axis - 1], sizes[axis - 1] * self.shape[axis], *sizes[axis + 1 :])

        return _Tensor(fold(self.shape), wb.Padding(fold(self.padding.before), fold(self.padding.after)))


@dataclass(frozen=True)
class Geometry:
    words: np.ndarray
    along_rows: bool
    """Whether the axis is the contiguous one."""
    last_sizes: tuple[int, int]
    """Of the data and the indices, once axes are joined."""


@lru_cache(maxsize=256)
def geometry_of(request: Request) -> Geometry:
    """Joins axes wherever every tensor allows, which gives a CPU long runs."""
    paddings, axis = request.paddings, request.axis
    tensors = [
        _Tensor.of(request.shape, paddings.output),
        _Tensor.of(request.shape, paddings.data),
        _Tensor.of(request.index_shape, paddings.indices),
        _Tensor.of(request.index_shape, paddings.updates),
        _Tensor.of(request.shape, None),
    ]
    for inner in range(len(request.shape) - 1, 0, -1):
        sizes = {tensor.shape[inner] for tensor in tensors}
        whole = len(sizes) == 1 and not any(tensor.is_padded(inner) for tensor in tensors)
        if whole and inner != axis and (inner - 1 != axis or sizes == {1}):
            tensors = [tensor.joined(inner) for tensor in tensors]
            axis -= inner < axis

    unused = wb.Padding.MAX_RANK - len(tensors[0].shape)
    divided = [size for tensor in tensors[1:3] for size in (1,) * unused + tensor.shape]
    plain = paddings == Paddings() and all(
        sizes[0] == sizes[1] or other == request.axis
        for other, sizes in enumerate(zip(request.shape, request.index_shape, strict=True))
    )
    pitches = [tensor.padding.pitches(tensor.shape)[axis] for tensor in tensors]
    words = np.concatenate(
        [
            [plain, request.overflows_cache(), unused + axis],
            [request.shape[request.axis], request.index_shape[request.axis], request.columns],
            [math.prod(request.shape), math.prod(request.index_shape)],
            *map(_divisor, (pitches[-1], request.index_shape[request.axis])),
            pitches,
            *map(_divisor, divided),
            *(tensor.padding.layout(tensor.shape) for tensor in tensors),
        ]
    )
    along_rows = unused + axis == wb.Padding.MAX_RANK - 1
    return Geometry(words.astype(np.int32), along_rows, (tensors[1].shape[-1], tensors[2].shape[-1]))


def _divisor(size: int) -> tuple[int, int]:
    """Returns Granlund and Montgomery's multiplier, less its top bit, and shift."""
    size = max(size, 1)
    shift = (size - 1).bit_length()
    return (((1 << shift) - size) << 32) // size + 1, shift
