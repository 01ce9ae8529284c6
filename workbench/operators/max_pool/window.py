"""A pooling window, the size of its output, and the reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import workbench as wb

# With these, and planes of at most 2^30 elements, the kernels' coordinates fit 32 bits.
MAX_WINDOW = 1 << 24
SPPF_POOLINGS = 3

Extent = int | Sequence[int]


@dataclass(frozen=True)
class Window:
    """A pooling window. `size` and `stride` are (height, width)."""

    size: tuple[int, ...] = (5, 5)
    stride: tuple[int, ...] = (1, 1)
    padding: tuple[int, ...] = (2, 2, 2, 2)
    """Top, left, bottom, right."""
    ceil_mode: bool = False

    @classmethod
    def of(cls, size: Extent, stride: Extent, padding: Extent, ceil_mode: bool) -> Self:
        if ceil_mode not in (False, True):
            raise wb.WorkbenchError(f"ceil_mode is {ceil_mode!r}; it must be True or False.")
        return cls(
            _spread("The window", size, 2, least=1),
            _spread("The stride", stride, 2, least=1),
            _spread("The padding", padding, 4, least=0),
            bool(ceil_mode),
        )

    @property
    def is_5x5(self) -> bool:
        """Whether it is YOLO's: 5x5 with stride 1 and padding 2."""
        return (self.size, self.stride, self.padding) == (Window.size, Window.stride, Window.padding)

    def output_size(self, height: int, width: int) -> tuple[int, int]:
        padded = tuple(length + sum(self.padding[axis::2]) for axis, length in enumerate((height, width)))
        if self.size[0] > padded[0] or self.size[1] > padded[1]:
            raise wb.WorkbenchError(
                f"The window, {self.size[0]}x{self.size[1]}, is larger than the padded image, "
                f"{padded[0]}x{padded[1]}. Use a smaller window or more padding."
            )
        return self._windows(0, height, padded[0]), self._windows(1, width, padded[1])

    def _windows(self, axis: int, length: int, padded: int) -> int:
        stride = self.stride[axis]
        count = (padded - self.size[axis] + self.ceil_mode * (stride - 1)) // stride + 1
        starts_in_padding = (count - 1) * stride >= length + self.padding[axis]
        return count - (self.ceil_mode and starts_in_padding)

    def span(self, axis: int, length: int, windows: int) -> int:
        """Measures from the start of the padding to the end of the image or the last window, whichever is further."""
        return max(self.padding[axis] + length, (windows - 1) * self.stride[axis] + self.size[axis])


def _spread(name: str, given: Any, count: int, *, least: int) -> tuple[int, ...]:
    values = list(given) if isinstance(given, tuple | list) or getattr(given, "shape", None) else [given]
    whole = all(isinstance(value, int | np.integer) and least <= value <= MAX_WINDOW for value in values)
    if not whole or len(values) not in (1, 2, count):
        forms = "one, or (height, width)" + (", or (top, left, bottom, right)" if count == 4 else "")
        raise wb.WorkbenchError(f"{name} is {given!r}; it takes whole numbers from {least} to {MAX_WINDOW:,}: {forms}.")
    return tuple(map(int, values)) * (count // len(values))


def pooled(x: np.ndarray, window: Window) -> np.ndarray:
    """Computes the reference, an image at a time."""
    sizes = window.output_size(*x.shape[2:])
    y = np.empty((*x.shape[:2], *sizes), x.dtype)
    spans = [window.span(axis, x.shape[2 + axis], sizes[axis]) for axis in (0, 1)]
    padded = np.full((x.shape[1], *spans), -np.inf, np.float32)
    top, left = window.padding[:2]
    for image, result in zip(x, y, strict=True):
        padded[:, top : top + x.shape[2], left : left + x.shape[3]] = image
        down = _run_maxima(padded.swapaxes(1, 2), window.size[0], window.stride[0], sizes[0]).swapaxes(1, 2)
        result[...] = _run_maxima(down, window.size[1], window.stride[1], sizes[1])
    return y


def _run_maxima(rows: np.ndarray, size: int, stride: int, count: int) -> np.ndarray:
    top = rows[..., ::stride][..., :count].copy(order="K")
    for start in range(1, size):
        np.maximum(top, rows[..., start::stride][..., :count], out=top)
    return top


def sppf_block(x: np.ndarray) -> np.ndarray:
    slots = [x]
    for _ in range(SPPF_POOLINGS):
        slots.append(pooled(slots[-1], Window()))
    return np.concatenate(slots, axis=1)
