"""`ops.Int4Weights`."""

import copy
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

import workbench as wb
from workbench.operators.building import require_sizes
from workbench.operators.fully_connected import validation
from workbench.operators.fully_connected.layouts import (
    CHANNEL_PADDING,
    K_PADDING,
    OSV64,
    find_layout,
    for_each_chunk,
    padded,
    pairs_of,
    values_of,
)

_SCALE_BLOCK = 32


class Int4Weights:
    """A layer's 4-bit weights, packed once. They stay on each device that uses them for as long as this object lives.

    It keeps no unpacked copy, and later changes to the given arrays don't affect it.

    Args:
        values: [N, K]; uint8 for u4 (0 to 15), int8 for i4 (-8 to 7).
        scales: [N, groups] or, for one scale to a channel, [N].
        zero_points: None, a number, [N] or [N, groups]. Their groups may differ from those of the scales.
        layout: How the values are packed: one of OpenVINO's three layouts, or "os_is_yx_osv32_isv8".
        group_size: Needed only where it doesn't divide K, so that the last group is shorter than the rest.
    """

    def __init__(
        self,
        values: ArrayLike,
        scales: ArrayLike,
        zero_points: ArrayLike | None = None,
        layout: str = OSV64,
        *,
        group_size: int | None = None,
    ) -> None:
        checked = validation.checked_values(values)
        self._describe(checked.shape, checked.dtype == np.int8, scales, zero_points, group_size)
        self._pack(layout, lambda rows: pairs_of(checked[rows], rows.stop - rows.start, self.padded_k))

    @classmethod
    def quantize(cls, w: ArrayLike, group_size: int | None = 128, *, signed: bool = False, layout: str = OSV64) -> Self:
        """Rounds floats to the nearest of 16 levels in each group.

        Args:
            w: [N, K].
            group_size: Consecutive weights that share a scale. None makes each channel one group.
            signed: False gives u4, whose levels span a group's minimum to its maximum, with zero points. True gives
                i4, which has none, and maps the weight that is furthest from zero to -8.
            layout: As for the constructor.
        """
        floats = validation.as_matrix(w, "w")
        n, k = floats.shape
        size = validation.checked_group_size(k if group_size is None else group_size, k)
        find_layout(layout)
        values = np.empty((n, k), np.int8 if signed else np.uint8)
        scales, zeros = np.empty((2, n, -(-k // size)), np.float32)

        def round_rows(rows: slice) -> None:
            groups = _in_groups(floats[rows].astype(np.float64), size)
            low, high = np.minimum(groups.min(axis=2), 0), np.maximum(groups.max(axis=2), 0)
            if not (np.maximum(high, -low) <= np.finfo(np.float32).max).all():
                raise wb.WorkbenchError("w holds NaN, inf or a number beyond float32, which no scale can represent.")
            scales[rows] = np.where(high > -low, high, low) / -8 if signed else (high - low) / 15
            step = np.where(scales[rows] == 0, 1, scales[rows])
            zeros[rows] = 0 if signed else np.rint(-low / step).clip(0, 15)
            levels = np.rint(groups / step[..., None]) + zeros[rows, :, None]
            values[rows] = levels.clip(*((-8, 7) if signed else (0, 15))).reshape(len(groups), -1)[:, :k]

        for_each_chunk(n, k, round_rows)
        return cls(values, scales, None if signed else zeros, layout, group_size=size)

    @classmethod
    def from_packed(
        cls,
        packed: ArrayLike,
        shape: tuple[int, int],
        scales: ArrayLike,
        zero_points: ArrayLike | None = None,
        layout: str = OSV64,
        *,
        signed: bool = False,
        group_size: int | None = None,
    ) -> Self:
        """Makes weights from bytes that are already packed.

        Args:
            packed: uint8, in `layout`.
            shape: (N, K).
            scales: As for the constructor.
            zero_points: As for the constructor.
            layout: As for the constructor.
            signed: Whether the values are i4.
            group_size: As for the constructor.
        """
        if np.shape(shape) != (2,):
            raise wb.WorkbenchError(f"shape is {shape!r}; it must be (N, K).")
        n, k = shape
        require_sizes(validation.MAX_SIZE, N=n, K=k)
        given, cells = validation.as_numbers(packed, "packed"), find_layout(layout)
        if given.dtype != np.uint8 or given.size != math.prod(cells.shape(n, k)):
            raise wb.WorkbenchError(
                f"[{n}, {k}] in {layout} takes {math.prod(cells.shape(n, k)):,} uint8, "
                f"but packed has {given.size:,} {given.dtype}."
            )
        weights = cls.__new__(cls)
        weights._describe((n, k), signed, scales, zero_points, group_size)
        whole = np.zeros(cells.shape(padded(n, CHANNEL_PADDING), weights.padded_k), np.uint8)
        blocks, depth, _ = cells.shape(n, k)
        whole[:blocks, :depth] = given.reshape(blocks, depth, -1)
        weights.layout, weights.device_values = layout, wb.Constant(whole)
        return weights

    @property
    def packed(self) -> np.ndarray:
        """The packed bytes, read-only: [N / V][K / 2][V] in a V-wide OpenVINO layout, else [N / 32][K / 8][128]."""
        blocks, depth, _ = find_layout(self.layout).shape(*self.shape)
        return self.device_values.array[:blocks, :depth]

    def unpack(self, channels: slice = slice(None)) -> np.ndarray:
        """Returns the 4-bit values, one to a byte, for all output channels or a slice of them."""
        return values_of(self._pairs(*self._ends(channels)), signed=self.signed)[:, : self.shape[1]]

    def dequantize(self, channels: slice = slice(None), dtype: DTypeLike = np.float32) -> np.ndarray:
        """Returns `(values - zero_points) * scales` as `dtype`, for all output channels or a slice of them."""
        values = _in_groups(self.unpack(channels).view(np.int8), self.group_size)
        rows, k = len(values), padded(self.shape[1], self.group_size)
        zeros, scales = self.zero_points[channels, :, None], self.scales[channels, :, None]
        centred = values.reshape(rows, zeros.shape[1], k // zeros.shape[1]) - zeros
        floats = centred.reshape(rows, scales.shape[1], self.group_size).astype(np.result_type(dtype, np.float32))
        floats *= scales
        return floats.reshape(rows, k)[:, : self.shape[1]].astype(dtype, copy=False)

    def with_layout(self, layout: str) -> Self:
        """Returns the same weights, packed in another layout."""
        if find_layout(layout) == find_layout(self.layout):
            return self
        other = copy.copy(self)
        other._pack(layout, lambda rows: self._pairs(rows.start, rows.stop))
        return other

    def __repr__(self) -> str:
        kind = "i4" if self.signed else "u4"
        return f"<Int4Weights {kind} {list(self.shape)}, groups of {self.group_size}, {self.layout}>"

    def _describe(self, shape: tuple[int, ...], signed: bool, scales: Any, zero_points: Any, group_size: Any) -> None:
        n, k = self.shape = int(shape[0]), int(shape[1])
        self.signed = bool(signed)
        if group_size is not None:  # a short last group is filled up with weights that meet activations of 0
            k = padded(k, validation.checked_group_size(group_size, k))
        self.scales = validation.checked_scales(scales, n, k)
        self.zero_points = validation.checked_zero_points(zero_points, n, k, signed=signed)
        self.scales.flags.writeable = self.zero_points.flags.writeable = False
        self.group_size = k // self.scales.shape[1]
        if group_size not in (None, self.group_size):
            raise wb.WorkbenchError(
                f"scales has {self.scales.shape[1]} groups in a row, but K = {shape[1]} in groups of {group_size} "
                f"needs {k // group_size}."
            )
        # The kernels know one group size: that of the scales or the zero points, whichever is finer.
        groups = math.lcm(self.scales.shape[1], self.zero_points.shape[1])
        self.device_group = k // groups if groups > 1 else 0
        self.padded_k = padded(k, math.lcm(K_PADDING, self.device_group or 1))
        stored = self.padded_k // (self.device_group or self.padded_k)
        self.device_scales = _in_blocks(self.scales, groups, stored)
        self.device_zeros = _in_blocks((self.zero_points + 8 * self.signed).view(np.uint8), groups, stored)

    def _pack(self, layout: str, pairs: Callable[[slice], np.ndarray]) -> None:
        cells, n = find_layout(layout), padded(self.shape[0], CHANNEL_PADDING)
        whole = np.empty(cells.shape(n, self.padded_k), np.uint8)

        def pack_rows(rows: slice) -> None:
            whole[rows.start // cells.width : rows.stop // cells.width] = cells.arrange(pairs(rows))

        for_each_chunk(n, self.padded_k, pack_rows)
        self.layout, self.device_values = layout, wb.Constant(whole)

    def _ends(self, channels: slice) -> tuple[int, int]:
        if not isinstance(channels, slice) or channels.step not in (None, 1):
            raise wb.WorkbenchError(f"channels is {channels!r}; it must be a run, such as slice(0, 64).")
        start, stop, _ = channels.indices(self.shape[0])
        return start, max(start, stop)

    def _pairs(self, start: int, stop: int) -> np.ndarray:
        cells = find_layout(self.layout)
        blocks = self.device_values.array[start // cells.width : -(-stop // cells.width)]
        return cells.pairs(blocks)[start % cells.width :][: stop - start]


def _in_groups(rows: np.ndarray, size: int) -> np.ndarray:
    """Reshapes [N, K] to [N, groups, size], filling up the last group with zeros."""
    k = padded(rows.shape[1], size)
    whole = np.pad(rows, [(0, 0), (0, k - rows.shape[1])]) if k > rows.shape[1] else rows
    return whole.reshape(len(rows), k // size, size)


def _in_blocks(array: np.ndarray, groups: int, stored: int) -> wb.Constant:
    """Repeats [N, fewer groups] to `groups`, pads those to `stored`, and arranges it as [N / 32][stored][32]."""
    whole = np.zeros((padded(len(array), CHANNEL_PADDING), stored), array.dtype)
    whole[: len(array), :groups] = array.repeat(groups // array.shape[1], axis=1)
    return wb.Constant(whole.reshape(-1, _SCALE_BLOCK, stored).swapaxes(1, 2))
