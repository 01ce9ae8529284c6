"""Derives further inputs from a kernel's own, to show faults that the given ones hide.

A kernel may have preconditions, so a derived array stays within the range of the original, and keeps its zeros, whole
numbers and infinities. Integers are never changed. Nor are arrays that look sorted, normalized or like indices, except
in ways that keep them so.
"""

from collections.abc import Callable, Mapping
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from workbench.kernel.floats import float_info, is_real_valued, is_whole, widened

Arrays = Mapping[str, np.ndarray]

_SAMPLE = 4096
# In random data, half of the steps go up.
_SORTED_SHARE = 0.8


class Derivation(StrEnum):
    """A way to change the inputs. Its value completes the phrase "with the inputs ...", for a message."""

    SCALED = "scaled by 3/4"
    REVERSED = "in reverse order"
    NEGATIVE = "made negative"
    UNEVEN = "made uneven"
    SMALL = "made small"
    SMALL_INSIDE = "made small, but for the first and last elements"
    LAST_HIGH = "small, but for a high last element"
    LAST_LOW = "small, but for a low last element"
    FIRST_HIGH = "small, but for a high first element"


SPIKES = (Derivation.LAST_HIGH, Derivation.LAST_LOW, Derivation.FIRST_HIGH)


def choose_derivations(inputs: Arrays, *, only_input: bool) -> tuple[list[str], list[Derivation]]:
    """Returns the names of the inputs that are safe to change, and the ways in which they are.

    `only_input` says that the kernel has no other array, whose content might go with the order of this one.
    """
    floats = {name: array for name, array in inputs.items() if float_info(array.dtype) and array.dtype.kind != "c"}
    floats = {name: array for name, array in floats.items() if array.size > 1}
    real = [name for name, array in floats.items() if is_real_valued(array) and not _is_normalized(array)]
    if floats and len(floats) == len(inputs) and all(map(_is_constant, floats.values())):
        return list(floats), [Derivation.UNEVEN]
    if free := [name for name in real if not _is_sorted(floats[name])]:
        ways = [Derivation.SCALED, Derivation.SMALL]
        array = floats[free[0]]
        if only_input and _is_unstructured(array):
            ways += [Derivation.REVERSED, *[Derivation.NEGATIVE] * bool(array.min() < 0 < array.max())]
        return free, ways
    if real:
        return real, [Derivation.SCALED]
    # Whole numbers can't be indices where there is nothing else to index.
    if only_input and floats and not any(map(is_real_valued, floats.values())):
        return list(floats), [Derivation.SCALED if all(map(_is_sorted, floats.values())) else Derivation.REVERSED]
    return [], []


def derive(array: np.ndarray, way: Derivation) -> np.ndarray:
    """Returns a changed copy. The result depends on nothing else, so a worker can repeat what the caller did."""
    return Deriver(array).derive(way)


class Deriver:
    """Derives several inputs from one array, and does the work that they have in common once."""

    def __init__(self, array: np.ndarray) -> None:
        self._array = array
        self._values = widened(array).reshape(-1)

    @np.errstate(all="ignore")
    def derive(self, way: Derivation) -> np.ndarray:
        if way is Derivation.REVERSED:
            return np.ascontiguousarray(np.flip(self._array))
        return self._flat(way).astype(self._array.dtype, copy=False).reshape(self._array.shape)

    def _flat(self, way: Derivation) -> np.ndarray:
        values = self._values
        if way is Derivation.UNEVEN:
            return values * (1 - np.arange(1, values.size + 1) * 40503 % 65521 / 131072)  # from 1/2 to 1, in no order
        if (kept := self._whole).all():  # a sorted list of whole numbers, which stays one
            return values[0] + np.trunc((values - values[0]) * 0.75)
        low, high, nearest_zero = self._range
        if way is Derivation.NEGATIVE:
            return self._keeping(kept, np.maximum(-np.abs(values), low))
        if way is Derivation.SCALED:  # the extremes stay, since another argument may hold the range
            kept = ~np.isfinite(values) if _is_sorted(self._array) else kept | (values == low) | (values == high)
            return self._keeping(kept, (values - nearest_zero) * 0.75 + nearest_zero)
        derived = self._small.copy()
        spikes = {Derivation.LAST_HIGH: (-1, high), Derivation.LAST_LOW: (-1, low), Derivation.FIRST_HIGH: (0, high)}
        if way in spikes and not kept[spikes[way][0]]:
            derived[spikes[way][0]] = spikes[way][1]
        elif way is Derivation.SMALL_INSIDE:  # a kernel that replays its result may look at the ends alone
            derived[[0, -1]] = values[[0, -1]]
        return derived

    def _keeping(self, kept: np.ndarray, derived: np.ndarray) -> np.ndarray:
        np.copyto(derived, self._values, where=kept)
        return derived

    @cached_property
    def _whole(self) -> np.ndarray:
        return is_whole(self._values)

    @cached_property
    def _range(self) -> tuple[Any, Any, Any]:
        """The lowest and the highest of the values that may change, and the point between them nearest to zero."""
        free = self._values[~self._whole] if self._whole.any() else self._values
        low, high = free.min(), free.max()
        return low, high, min(max(low, 0), high)

    @cached_property
    def _small(self) -> np.ndarray:
        low, high, nearest_zero = self._range
        # The centre leaves room for a spike on either side. Far from zero nothing can be small, so it is the middle.
        inset = high / 1024 - low / 1024
        centre = min(max(low + inset, 0), high - inset) if abs(nearest_zero) < 64 * inset else low / 2 + high / 2
        return self._keeping(self._whole, (self._values - centre) * 2**-10 + centre)


def _lines(array: np.ndarray, axis: int, length: int | None = None) -> np.ndarray:
    """The first few lines along an axis, as the rows of a matrix."""
    lines = np.moveaxis(array, axis, -1)[(*[slice(4)] * (array.ndim - 1), slice(length))]
    return lines.reshape(-1, lines.shape[-1]).astype(np.float64)


def _along_any_axis(array: np.ndarray, test: Callable[[int], bool]) -> bool:
    with np.errstate(all="ignore"):
        return any(test(axis) for axis in range(array.ndim) if array.shape[axis] > 1)


def _is_sorted(array: np.ndarray) -> bool:
    def mostly_one_way(axis: int) -> bool:
        steps = np.diff(_lines(array, axis, _SAMPLE))
        up, down = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
        return bool(max(up, down) > _SORTED_SHARE * (up + down))

    return _along_any_axis(array, mostly_one_way)


@np.errstate(all="ignore")
def _is_normalized(array: np.ndarray) -> bool:
    """Whether it holds probabilities or unit vectors."""

    def sums_to_one(axis: int) -> bool:
        lines = _lines(array, axis)
        return any(np.allclose(sums, 1, atol=0.01) for sums in (lines.sum(axis=1), (lines * lines).sum(axis=1)))

    return _along_any_axis(array, sums_to_one) or bool(abs(widened(array).sum() - 1) < 1e-3)


def _is_constant(array: np.ndarray) -> bool:
    return bool((array.flat[:_SAMPLE] == array.flat[0]).all() and (array == array.flat[0]).all())


def _is_unstructured(array: np.ndarray) -> bool:
    """Whether no element's place looks special: there is no mask or triangle of zeros, and no dominant diagonal."""
    values = widened(array)
    if np.count_nonzero(is_whole(values)) > array.size / 20:
        return False
    square = array.ndim > 1 and array.shape[-1] == array.shape[-2]
    return not (square and (np.diagonal(values, axis1=-1, axis2=-2) > 0).all())
