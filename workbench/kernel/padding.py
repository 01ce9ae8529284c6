"""A tensor that sits inside a larger buffer."""

import math
import operator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from workbench.kernel.errors import WorkbenchError


@dataclass(frozen=True)
class Padding:
    """Unused elements before and after a row-major tensor, along each axis.

    The element at coordinates `c` lies at `offset(shape) + sum(c[i] * pitches(shape)[i])`.

    Attributes:
        before: For each axis, the unused elements ahead of the tensor.
        after: For each axis, the unused elements behind it.
    """

    MAX_RANK: ClassVar[int] = 6
    """The most axes that `layout` describes."""
    MAX_ELEMENTS: ClassVar[int] = 2**31 - 1
    """The largest buffer that `layout` describes, since padded_tensor.h uses 32-bit offsets."""

    before: tuple[int, ...]
    after: tuple[int, ...]

    def __post_init__(self) -> None:
        try:
            before, after = (tuple(map(operator.index, side)) for side in (self.before, self.after))
        except TypeError:
            raise WorkbenchError(f"Padding takes a whole number for each axis, not {self}.") from None
        if len(before) != len(after) or min(before + after, default=0) < 0:
            raise WorkbenchError(f"Padding needs as many sizes before as after, none negative, not {self}.")
        object.__setattr__(self, "before", before)
        object.__setattr__(self, "after", after)

    def padded_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of the buffer that holds a tensor of `shape`."""
        if len(shape) != len(self.before):
            raise WorkbenchError(f"{self} has {len(self.before)} axes, but the shape {shape} has {len(shape)}.")
        return tuple(map(sum, zip(self.before, shape, self.after, strict=True)))

    def pitches(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Elements from one index to the next, along each axis."""
        padded = self.padded_shape(shape)
        return tuple(math.prod(padded[axis + 1 :]) for axis in range(len(padded)))

    def offset(self, shape: tuple[int, ...]) -> int:
        """Elements ahead of the tensor's first."""
        return sum(map(operator.mul, self.before, self.pitches(shape)))

    def layout(self, shape: tuple[int, ...]) -> np.ndarray:
        """An argument that a kernel reads as a `wb_layout`, from `#include "padded_tensor.h"`."""
        padded = self.padded_shape(shape)
        if len(shape) > self.MAX_RANK or math.prod(max(size, 1) for size in padded) > self.MAX_ELEMENTS:
            limit = f"{self.MAX_RANK} axes and {self.MAX_ELEMENTS:,} elements"
            raise WorkbenchError(f"A buffer of shape {padded} is past a layout's limit of {limit}.")
        unused = self.MAX_RANK - len(shape)
        return np.array([self.offset(shape), *[1] * unused, *shape, *[0] * unused, *self.pitches(shape)], np.int32)

    def pad(self, array: np.ndarray, fill: float = 0) -> np.ndarray:
        """A buffer that holds `array`, with `fill` round it."""
        padded = np.full(self.padded_shape(array.shape), fill, array.dtype)
        self.interior(padded)[...] = array
        return padded

    def interior(self, padded: np.ndarray) -> np.ndarray:
        """A view of the tensor in its buffer."""
        edges = zip(self.before, padded.shape, self.after, strict=True)
        slices = tuple(slice(before, size - after) for before, size, after in edges)
        return padded[slices] if slices else padded
