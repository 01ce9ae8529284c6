"""Which elements of an array are farther from their reference than a tolerance allows."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.kernel.floats import float_info, is_real_valued, widened
from workbench.kernel.plan import Slot
from workbench.kernel.structs import fields

# The relative error that needs no explanation, by bits of mantissa. For f32 and f64 it leaves room for a fast exp() or
# a sum of some hundred terms. f16 gets two units in the last place, and narrower types one.
STRICT_RTOL = {10: 2e-3, 23: 1e-5, 52: 1e-12}
# For where the inputs can't be nudged to see what rounding does, and for a user who gives only `atol`.
_LONG_SUM_FACTOR = 10
# An in-place output may be off by this share of its change, and by a few units in the last place.
_SHARE_OF_CHANGE, _IN_PLACE_ULPS = 1 / 64, 4
# A derived input is there to show gross faults. It may suit an approximation less well than the given one does.
_DERIVED_SLACK = 8
# A shorter row says too little about its own scale, and takes the whole array's.
MIN_SCALED_ROW = 64
_SCALE_SAMPLES = 128
_BLOCK_ELEMENTS = 1 << 17


@dataclass(frozen=True)
class Tolerance:
    """An element passes within `atol + rtol * abs(expected)`. `atol` has one entry, or one for each row or element."""

    rtol: float
    atol: np.ndarray
    open_to_rounding: bool = False
    """An element beyond it may still be put down to rounding. That is never so for a user's own tolerance."""

    def allowed(self, expect: np.ndarray, at: np.ndarray) -> np.ndarray:
        """The error that is allowed at each of these flat indices."""
        sizes = np.abs(widened(expect.reshape(-1)[at])).astype(np.float64)
        return self.atol[at // (expect.size // len(self.atol))] + self.rtol * np.where(np.isfinite(sizes), sizes, 0)


@dataclass(frozen=True)
class Deviation:
    wrong: np.ndarray
    """The flat indices of the elements that fail, in order."""
    max_error: float = 0.0
    squared_error: float = 0.0
    squared_reference: float = 0.0

    @property
    def rms_error(self) -> float:
        """The size of the error over the size of the reference."""
        return math.sqrt(self.squared_error / (self.squared_reference or 1))


def strict_rtol(dtype: np.dtype) -> float:
    info = float_info(dtype)
    return STRICT_RTOL.get(info.nmant, float(info.eps)) if info else 0.0


def long_sum_rtol(dtype: np.dtype) -> float:
    """Leaves room for a long sum in any order. Narrow floats are summed in f32, and need no more than one rounding."""
    return strict_rtol(dtype) * (_LONG_SUM_FACTOR if dtype.itemsize >= 4 else 1)


def tolerance_for(
    expect: np.ndarray,
    dtype: np.dtype,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    inputs: Sequence[np.ndarray] = (),
) -> Tolerance:
    """The tolerance for an output of `dtype`. Where only one of `rtol` and `atol` is given, it fills in the other."""
    info = float_info(dtype)
    if not info or not expect.size:
        return Tolerance(rtol or 0.0, np.array([atol or 0.0]), open_to_rounding=(rtol, atol) == (None, None))
    # Devices may flush f32 subnormals to zero; f16 ones are ordinary results.
    smallest = float(info.smallest_subnormal if info.nexp < 8 else info.smallest_normal)
    if (rtol, atol) != (None, None):
        rtol = long_sum_rtol(dtype) if rtol is None else rtol
        if atol is None and rtol:
            return Tolerance(rtol, np.maximum(rtol * typical_magnitudes(expect, 0.5), smallest))
        return Tolerance(rtol, np.array([atol or 0.0]))

    coarser = max(dtype, expect.dtype, key=strict_rtol)
    whole_inputs = [array for array in inputs if not is_real_valued(array)]
    sums_are_exact = not is_real_valued(expect) and np.abs(widened(expect)).max() < 2**info.nmant
    rtol = long_sum_rtol(coarser) if len(whole_inputs) == len(inputs) and not sums_are_exact else strict_rtol(coarser)
    # Nudging the inputs doesn't show cancellation against a constant, as in 1 + tanh(x), or between whole numbers. So
    # each row's typical value is allowed for, but only up to the size of those: a mask of -10,000 excuses nothing.
    numbers = (array for array in whole_inputs if array.size and array.dtype.kind != "V")
    bound = max([1.0, *(typical_magnitudes(array.reshape(-1), 0.75)[0] for array in numbers)]) if inputs else math.inf
    typical = np.minimum(typical_magnitudes(expect, 0.75), bound)
    return Tolerance(rtol, np.maximum(rtol * typical, smallest), open_to_rounding=True)


def derived_tolerance(slot: Slot, expect: np.ndarray, inputs: Sequence[np.ndarray] = ()) -> Tolerance:
    """The tolerance on a derived input. It is never tighter than the default: the user's may rest on the given data."""
    own = default = tolerance_for(expect, slot.dtype, inputs=inputs)
    if (slot.rtol, slot.atol) != (None, None):
        own = tolerance_for(expect, slot.dtype, rtol=slot.rtol, atol=slot.atol)
    rtol, atol = max(default.rtol, own.rtol), np.maximum(default.atol, own.atol)
    return Tolerance(_DERIVED_SLACK * rtol, _DERIVED_SLACK * atol, open_to_rounding=True)


def moves_far(slot: Slot, before: np.ndarray, after: np.ndarray) -> bool:
    """Whether an output changed by so much that no right kernel could have lost the change in rounding."""

    def compared(field: str, now: np.ndarray, was: np.ndarray) -> Deviation:
        return deviation(now, was, derived_tolerance(replace(slot, dtype=now.dtype) if field else slot, was))

    return bool(by_field(compared, after, before).wrong.size)


def by_field(
    compare: Callable[[str, np.ndarray, np.ndarray], Deviation], actual: np.ndarray, expect: np.ndarray
) -> Deviation:
    """Calls `compare` for each field of a struct, or once for an array of numbers. One wrong field fails an element."""
    if not actual.dtype.names:
        return compare("", actual, expect)
    found = []
    for (name, ours), theirs in zip(fields(actual).items(), fields(expect).values(), strict=True):
        each = compare(name, np.ascontiguousarray(ours), np.ascontiguousarray(theirs))
        found.append(replace(each, wrong=each.wrong // math.prod(ours.shape[actual.ndim :])))
    total = _merged(found)
    return replace(total, wrong=np.unique(total.wrong))


@np.errstate(invalid="ignore")
def change_tolerance(initial: np.ndarray, expect: np.ndarray) -> Tolerance | None:
    """A second tolerance for an in-place output, from how much it should change. None if that is lost in rounding."""
    if not (info := float_info(initial.dtype)):
        return None
    change = np.nan_to_num(np.abs(widened(expect) - widened(initial)).reshape(-1), nan=0, posinf=0)
    if not change.any():
        return None
    sizes = np.nan_to_num(np.abs(widened(expect)).reshape(-1), nan=0, posinf=0)
    typical_change, typical_size = (float(np.median(each[change > 0])) for each in (change, sizes))
    rounding = _IN_PLACE_ULPS * max(float(info.eps), float((float_info(expect.dtype) or info).eps))
    if not rounding * typical_size < typical_change < typical_size / 16:
        return None  # and a large change is well tested by the first tolerance
    return Tolerance(
        0, rounding * np.maximum(sizes, typical_size) + _SHARE_OF_CHANGE * np.maximum(change, typical_change)
    )


def typical_magnitudes(array: np.ndarray, quantile: float) -> np.ndarray:
    """For each row, a quantile of a sample of its distinct, finite, non-zero values, so that a mask counts once."""
    long_rows = array.ndim > 1 and array.shape[-1] >= MIN_SCALED_ROW
    rows = array.reshape(-1, array.shape[-1] if long_rows else array.size)
    if rows.shape[1] > _SCALE_SAMPLES:
        rows = rows[:, np.sort(np.random.default_rng(0).choice(rows.shape[1], _SCALE_SAMPLES, replace=False))]
    magnitudes = np.abs(rows.astype(np.result_type(widened(rows), np.float32)))
    magnitudes[(magnitudes == 0) | np.isnan(magnitudes)] = np.inf
    magnitudes.sort(axis=1)
    magnitudes[:, 1:][magnitudes[:, 1:] == magnitudes[:, :-1]] = np.inf
    magnitudes.sort(axis=1)
    usable = np.isfinite(magnitudes).sum(axis=1)
    typical = magnitudes[np.arange(len(rows)), ((usable - 1) * quantile).astype(int)].astype(float)
    # A value that stands alone may be a mask, with the data too rare for the sample.
    typical = np.where(usable == 1, np.minimum(typical, 1), typical)
    return np.where(usable > 0, typical, np.median(typical[usable > 0]) if usable.any() else 0.0)


def deviation(
    actual: np.ndarray, expect: np.ndarray, tolerance: Tolerance, mapper: Callable[..., Iterable[Any]] = map
) -> Deviation:
    """Compares in blocks that stay in the cache; `mapper` may spread them over threads."""
    if not expect.size:
        return Deviation(np.empty(0, int))
    actual, expect = (array.reshape(len(tolerance.atol), -1) for array in (actual, expect))
    height, width = expect.shape
    step = max(1, _BLOCK_ELEMENTS // width)

    def block(corner: tuple[int, int]) -> Deviation:
        row, column = corner
        part = np.s_[row : row + step, column : column + _BLOCK_ELEMENTS]
        atol = tolerance.atol[row : row + step, None]
        return _block_deviation(actual[part], expect[part], tolerance.rtol, atol, row * width + column)

    corners = [(row, column) for row in range(0, height, step) for column in range(0, width, _BLOCK_ELEMENTS)]
    return _merged(list(mapper(block, corners)))


def _merged(blocks: Sequence[Deviation]) -> Deviation:
    return Deviation(
        np.concatenate([each.wrong for each in blocks]),
        float(np.max([each.max_error for each in blocks])),
        sum(each.squared_error for each in blocks),
        sum(each.squared_reference for each in blocks),
    )


@np.errstate(all="ignore")
def _block_deviation(actual: np.ndarray, expect: np.ndarray, rtol: float, atol: np.ndarray, start: int) -> Deviation:
    got, wanted = widened(actual), widened(expect)
    wide = np.result_type(got, wanted, np.float32)
    got, wanted = got.astype(wide, copy=False), wanted.astype(wide, copy=False)
    error, size = np.abs(got - wanted), np.abs(wanted)
    exact = not rtol and not atol.any()
    # Large integers that differ can be equal as floats.
    passed = widened(actual) == widened(expect) if exact else error <= rtol * size + atol.astype(size.dtype)
    if not np.isfinite(error.max()):
        # A reference that is too large for the output's type rounds to infinity there.
        rounded = widened(expect.astype(actual.dtype)) if float_info(actual.dtype) else wanted
        same = ~np.isfinite(got) & ((got == rounded) | (np.isnan(got) & np.isnan(rounded)))
        passed = (passed & np.isfinite(error)) | same
        error, size = np.where(same, 0, error), np.where(same | ~np.isfinite(size), 0, size)
    squares = (float(np.einsum("ij,ij->", each, each, dtype=np.float64)) for each in (error, size))
    return Deviation(start + np.flatnonzero(~passed), float(error.max()), *squares)
