"""Whether an array is close enough to its reference."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

# By bytes in a float. f16 gets two units in the last place; f32 and f64 get room for a long sum in any order.
DEFAULT_RTOL = {2: 2e-3, 4: 1e-4, 8: 1e-11}
# A shorter row says too little about its own scale, and takes the whole array's.
MIN_SCALED_ROW = 64
_SCALE_SAMPLES = 128
_BLOCK_ELEMENTS = 1 << 17


@dataclass(frozen=True)
class Tolerance:
    """An element passes within `atol + rtol * abs(expected)`. `atol` has one entry, or one for each row."""

    rtol: float
    atol: np.ndarray


@dataclass(frozen=True)
class Deviation:
    wrong: int = 0
    first_wrong: int = 0
    """A flat index."""
    max_error: float = 0.0
    squared_error: float = 0.0
    squared_reference: float = 0.0

    @property
    def rms_error(self) -> float:
        """The size of the error over the size of the reference."""
        return math.sqrt(self.squared_error / (self.squared_reference or 1))


def tolerance_for(
    expect: np.ndarray, dtype: np.dtype, *, rtol: float | None = None, atol: float | None = None
) -> Tolerance:
    """Fills in what is left out: `rtol` from the type, and `atol` as `rtol` of each row's typical value."""
    floats = np.finfo(dtype) if dtype.kind in "fc" else None
    if rtol is None:
        rtol = DEFAULT_RTOL[floats.dtype.itemsize] if floats else 0.0
    if atol is not None or not rtol or not floats or not expect.size:
        return Tolerance(rtol, np.array([atol or 0.0]))
    # Devices may flush f32 subnormals to zero; f16 ones are ordinary results.
    floor = floats.smallest_subnormal if floats.bits == 16 else floats.smallest_normal
    return Tolerance(rtol, np.maximum(rtol * _typical_magnitudes(expect), float(floor)))


def _typical_magnitudes(expect: np.ndarray) -> np.ndarray:
    """Medians of a sample's distinct, finite, non-zero values: a mask of -1e38 must not excuse all the others."""
    long_rows = expect.ndim > 1 and expect.shape[-1] >= MIN_SCALED_ROW
    rows = expect.reshape(-1, expect.shape[-1] if long_rows else expect.size)
    if rows.shape[1] > _SCALE_SAMPLES:
        rows = rows[:, np.sort(np.random.default_rng(0).choice(rows.shape[1], _SCALE_SAMPLES, replace=False))]
    magnitudes = np.abs(rows.astype(np.result_type(rows, np.float32)))
    magnitudes[(magnitudes == 0) | np.isnan(magnitudes)] = np.inf
    magnitudes.sort(axis=1)
    magnitudes[:, 1:][magnitudes[:, 1:] == magnitudes[:, :-1]] = np.inf
    magnitudes.sort(axis=1)
    usable = np.isfinite(magnitudes).sum(axis=1)
    typical = magnitudes[np.arange(len(rows)), (usable - 1) // 2].astype(float)
    # A value that stands alone may be a mask, with the data too rare for the sample.
    typical = np.where(usable == 1, np.minimum(typical, 1), typical)
    return np.where(usable > 0, typical, np.median(typical[usable > 0]) if usable.any() else 0.0)


def deviation(
    actual: np.ndarray, expect: np.ndarray, tolerance: Tolerance, mapper: Callable[..., Iterable[Any]] = map
) -> Deviation:
    """Compares in blocks that stay in the cache; `mapper` may spread them over threads."""
    if not expect.size:
        return Deviation()
    actual, expect = (array.reshape(len(tolerance.atol), -1) for array in (actual, expect))
    height, width = expect.shape
    step = max(1, _BLOCK_ELEMENTS // width)

    def block(corner: tuple[int, int]) -> Deviation:
        row, column = corner
        part = np.s_[row : row + step, column : column + _BLOCK_ELEMENTS]
        atol = tolerance.atol[row : row + step, None]
        return _block_deviation(actual[part], expect[part], tolerance.rtol, atol, row * width + column)

    corners = [(row, column) for row in range(0, height, step) for column in range(0, width, _BLOCK_ELEMENTS)]
    blocks = list(mapper(block, corners))
    return Deviation(
        sum(each.wrong for each in blocks),
        next((each.first_wrong for each in blocks if each.wrong), 0),
        float(np.max([each.max_error for each in blocks])),
        sum(each.squared_error for each in blocks),
        sum(each.squared_reference for each in blocks),
    )


@np.errstate(all="ignore")
def _block_deviation(actual: np.ndarray, expect: np.ndarray, rtol: float, atol: np.ndarray, start: int) -> Deviation:
    wide = np.result_type(actual, expect, np.float32)
    got, wanted = actual.astype(wide, copy=False), expect.astype(wide, copy=False)
    error, size = np.abs(got - wanted), np.abs(wanted)
    exact = not rtol and not atol.any()
    # Large integers that differ can be equal as floats.
    passed = actual == expect if exact else error <= rtol * size + atol.astype(size.dtype)
    if not np.isfinite(error.max()):
        same = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
        passed = (passed & np.isfinite(error)) | same
        error, size = np.where(same, 0, error), np.where(np.isfinite(size), size, 0)
    squares = (float(np.einsum("ij,ij->", each, each, dtype=np.float64)) for each in (error, size))
    wrong = passed.size - int(np.count_nonzero(passed))
    return Deviation(wrong, start + int(passed.argmin()) if wrong else 0, float(error.max()), *squares)


def element_name(name: str, flat_index: int, shape: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, np.unravel_index(flat_index, shape or (1,))))}]"


def explain(name: str, actual: np.ndarray, expect: np.ndarray, found: Deviation) -> str:
    at = found.first_wrong
    return (
        f"{element_name(name, at, expect.shape)} is {actual.flat[at]!s}, expected {expect.flat[at]!s} "
        f"({found.wrong:,} of {expect.size:,} elements are wrong)"
    )
