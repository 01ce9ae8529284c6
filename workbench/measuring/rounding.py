"""Decides whether rounding explains the errors that a strict tolerance refuses, by nudging the kernel's inputs.

Each stage excuses some elements, and passes the rest on:

1. Sensitivity. An element that moves far when its inputs move a little, as a sum that cancels does, gets a wider
   tolerance in proportion.
2. Noise. Along a straight line of inputs an exact result is smooth, so what is left in its fourth difference is the
   kernel's own rounding. An error of that order is excused, up to a cap that grows with the length of the sum.
3. The reference's rounding. A reference in the output's own type may be the less exact side of a very long sum.
4. Jumps. At a threshold or a rounding to integers, the last bits of an input decide between two right answers.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from workbench.kernel.derived_inputs import Derivation, derive
from workbench.kernel.floats import float_info, is_real_valued, widened
from workbench.measuring.tolerances import Tolerance, strict_rtol

Inputs = Mapping[str, np.ndarray]

_SENSITIVITY_PROBES, _NOISE_PROBES = 8, 8
# After this many probes, many errors past the cap mean a wrong kernel.
_PROBES_TO_GIVE_UP = 4
# Noise excuses an error up to this multiple of itself.
_NOISE_FACTOR = 8
# The caps on that, as multiples of an element's tolerance, for sums of at least so many terms. They are primes.
_NOISE_CAPS = {65_521: 20, 8191: 12, 1021: 5, 0: 3}
_REFERENCE_CAP = 10
# Where all elements are sensitive, as in exp(x) for a large x, the cause is not a long sum, and fewer ulps suffice.
_USUAL_SENSITIVITY, _MOST_DISCOUNT = 2.5, 5
_FOURTH_DIFFERENCE = {-2: 1, -1: -4, 1: -4, 2: 1}  # and 6 at the centre
# When all but this share of the suspects are explained, the rest are the tail of the same distribution.
_TAIL_SHARE = 1e-3
# Units in the last place by which an input may move to cross a threshold, and the share of elements that may do so.
_JUMP_ULPS, _JUMP_SHARE = (16, 64, 64, 256, 256), 0.01
_RANDOM_PERIOD = 65_537


@dataclass
class Sensitivity:
    """For each element, the most that it moved for a nudge, over the relative size of the nudge.

    That is a property of the problem, so a kernel that passes hands it on to the next configuration.
    """

    probes: int = 0
    values: np.ndarray | None = None
    discount: float = 1.0


class RoundingProbe:
    """For one output of one kernel. `rerun` launches it with some inputs replaced, and returns the output."""

    def __init__(
        self,
        actual: np.ndarray,
        expect: np.ndarray,
        tolerance: Tolerance,
        inputs: Inputs,
        rerun: Callable[[Inputs], np.ndarray],
    ) -> None:
        self._dtype, self._expect, self._tolerance = actual.dtype, expect, tolerance
        self._actual = _numbers(actual)
        self._inputs = {name: array for name, array in inputs.items() if array.itemsize > 1 and is_real_valued(array)}
        self._rerun = lambda changed: _numbers(rerun(changed))
        # Large enough to change most roundings, and small enough for a fourth difference to remove a smooth function.
        self._nudge = 2.0**-16 if 0 < strict_rtol(actual.dtype) < 1e-9 else 2.0**-8

    @np.errstate(all="ignore")
    def unexplained(self, suspects: np.ndarray, known: Sensitivity) -> np.ndarray:
        """Returns those of the flat indices `suspects` that are wrong. If there are none, it updates `known`."""
        if not self._inputs:
            return suspects
        if not float_info(self._dtype):
            return self._not_jumps(suspects)
        sensitivity = replace(known)
        left = self._beyond_sensitivity(suspects, sensitivity)
        # What is past the cap can only be a jump, and there are never many of those.
        past_cap = ~(self._errors(left) <= self._cap(left, sensitivity))
        jumps, left = self._not_jumps(left[past_cap]), left[~past_cap]
        if jumps.size:
            return np.union1d(jumps, left)
        if left.size > _TAIL_SHARE * suspects.size and self._is_wide:
            left = self._beyond_long_sums(left, sensitivity)
        if left.size > _TAIL_SHARE * suspects.size:
            return left
        vars(known).update(vars(sensitivity))
        return left[:0]

    @property
    def _is_wide(self) -> bool:
        """Narrower outputs are summed in f32, whose noise is lost in their own last place."""
        return self._dtype.itemsize >= 4

    def _errors(self, at: np.ndarray, result: np.ndarray | None = None) -> np.ndarray:
        return np.abs((self._actual if result is None else result)[at] - _numbers(self._expect.reshape(-1)[at]))

    def _allowed(self, at: np.ndarray, sensitivity: Sensitivity) -> np.ndarray:
        moved = 0 if sensitivity.values is None else sensitivity.values[at] / sensitivity.discount
        return np.maximum(self._tolerance.allowed(self._expect, at), self._tolerance.rtol * moved)

    def _cap(self, at: np.ndarray, sensitivity: Sensitivity) -> np.ndarray:
        return (max(_NOISE_CAPS.values()) if self._is_wide else 2) * self._allowed(at, sensitivity)

    def _beyond_sensitivity(self, suspects: np.ndarray, sensitivity: Sensitivity) -> np.ndarray:
        left = suspects
        while True:
            left = left[~(self._errors(left) <= self._allowed(left, sensitivity))]
            errors = self._errors(left)
            past_cap = np.count_nonzero(~(errors <= self._cap(left, sensitivity)))
            tail = left.size <= _TAIL_SHARE * suspects.size and not past_cap
            hopeless = sensitivity.probes >= _PROBES_TO_GIVE_UP and past_cap > self._most_jumps
            if tail or hopeless or sensitivity.probes >= _SENSITIVITY_PROBES or not np.isfinite(errors).all():
                return left
            moved = np.abs(self._rerun(self._nudged(sensitivity.probes, 1)) - self._actual)
            # A nudge is between half and all of its nominal size, and so is a float's last place.
            moved = np.nan_to_num(moved, nan=0, posinf=0) / (0.55 * self._nudge)
            sensitivity.values = moved if sensitivity.values is None else np.maximum(moved, sensitivity.values)
            sensitivity.probes += 1
            sample = np.s_[:: 1 + moved.size // _RANDOM_PERIOD]
            ratios = sensitivity.values[sample] / np.abs(self._actual[sample])
            usual = np.median(ratios[np.isfinite(ratios)]) if self._is_wide and np.isfinite(ratios).any() else 0
            sensitivity.discount = float(np.clip(usual / _USUAL_SENSITIVITY, 1, _MOST_DISCOUNT))

    def _beyond_long_sums(self, left: np.ndarray, sensitivity: Sensitivity) -> np.ndarray:
        terms = next(terms for terms in _NOISE_CAPS if not terms or self._has_terms(left, terms))
        if (past_cap := self._errors(left) > _NOISE_CAPS[terms] * self._allowed(left, sensitivity)).any():
            return left[past_cap]
        left = self._beyond_noise(left, sensitivity)
        return self._beyond_reference(left, sensitivity) if _NOISE_CAPS[terms] >= _REFERENCE_CAP else left

    def _has_terms(self, at: np.ndarray, terms: int) -> bool:
        """Whether most of these elements move when one input in every `terms` is halved."""
        changed = {name: array.copy() for name, array in self._inputs.items() if array.size >= terms}
        for array in changed.values():
            array.reshape(-1)[terms // 2 :: terms] *= 0.5
        return bool(changed) and bool(np.mean(self._rerun(changed)[at] != self._actual[at]) >= 0.5)

    def _beyond_noise(self, left: np.ndarray, sensitivity: Sensitivity) -> np.ndarray:
        for seed in range(_NOISE_PROBES):
            if not left.size:
                break
            difference = 6 * self._actual[left].astype(np.result_type(self._actual, np.float64))
            for steps, weight in _FOURTH_DIFFERENCE.items():
                nudged = self._rerun(self._nudged(seed, steps, straight=True))[left]
                difference += weight * nudged.astype(difference.dtype)
            noise = np.nan_to_num(np.abs(difference), nan=0, posinf=0) / math.sqrt(70)
            left = left[self._errors(left) > self._allowed(left, sensitivity) + _NOISE_FACTOR * noise]
        return left

    def _beyond_reference(self, left: np.ndarray, sensitivity: Sensitivity) -> np.ndarray:
        # NumPy adds up a single total in pairs, which is accurate. Column sums and running sums it adds in order.
        if not left.size or self._expect.size == 1 or strict_rtol(self._expect.dtype) < strict_rtol(self._dtype):
            return left
        # A sum that drops its tail is off by as little, so the kernel must be seen to read its last element.
        small, spiked = (
            self._rerun({name: derive(array, way) for name, array in self._inputs.items() if array.dtype.kind != "c"})
            for way in (Derivation.SMALL, Derivation.LAST_HIGH)
        )
        if np.array_equal(small, spiked, equal_nan=True):
            return left
        return left[self._errors(left) > _REFERENCE_CAP * self._allowed(left, sensitivity)]

    @property
    def _most_jumps(self) -> float:
        return max(1, _JUMP_SHARE * self._actual.size)

    def _not_jumps(self, left: np.ndarray) -> np.ndarray:
        for seed, ulps in enumerate(_JUMP_ULPS):
            for sign in (1, -1):
                if not 0 < left.size <= self._most_jumps:
                    return left
                result = self._rerun({name: _tipped(array, seed, sign * ulps) for name, array in self._inputs.items()})
                # The nudge itself moves a float by that much.
                allowed = self._tolerance.allowed(self._expect, left) * (1 + ulps / 32)
                left = left[~(self._errors(left, result) <= np.minimum(allowed, self._errors(left) / 16))]
        return left

    def _nudged(self, seed: int, steps: int, *, straight: bool = False) -> dict[str, np.ndarray]:
        """The inputs, moved some steps in a random direction. With `straight`, all steps are exactly equal."""
        nudged = {}
        for number, (name, array) in enumerate(self._inputs.items()):
            bits, mantissa_bits, movable = _bits(array)
            step = max(1, int(self._nudge * 2**mantissa_bits))
            random = np.random.default_rng([seed // 2, number])
            period = min(bits.size, _RANDOM_PERIOD)
            # Odd seeds go back along the even ones' direction, to meet a kink on either side.
            direction = random.integers((step + 1) // 2, step + 1, period) * random.choice([-1, 1], period)
            if straight:  # but a float's steps double in size at a power of two
                direction = direction * random.choice([-1, 1], period) if seed % 2 else direction
                mantissa = bits & (2**mantissa_bits - 1)
                movable &= (mantissa >= 2 * step) & (mantissa < 2**mantissa_bits - 2 * step)
            moves = np.resize((direction * steps * (-1) ** seed).astype(bits.dtype), bits.size)
            nudged[name] = (bits + moves * movable).view(array.dtype).reshape(array.shape)
        return nudged


def _numbers(array: np.ndarray) -> np.ndarray:
    """Flat, and in a type that can be subtracted."""
    return (widened(array) if float_info(array.dtype) else array.astype(np.float64)).reshape(-1)


def _bits(array: np.ndarray) -> tuple[np.ndarray, int, np.ndarray]:
    """The floats as integers, the bits in their mantissa, and which are far enough from zero and infinity to move."""
    info = float_info(array.dtype)
    assert info is not None
    bits = array.reshape(-1).view(f"i{info.bits // 8}")
    exponent = (bits >> info.nmant) & (2**info.nexp - 1)
    return bits, info.nmant, (exponent > 0) & (exponent < 2**info.nexp - 2)


def _tipped(array: np.ndarray, seed: int, ulps: int) -> np.ndarray:
    """Moves each float by up to `ulps`, but not so as to break a tie that the data has on purpose.

    So equal values move alike, and those with a short mantissa, such as 2.5, stay.
    """
    bits, mantissa_bits, movable = _bits(array)
    if mantissa_bits < 23:
        return array
    hashed = bits.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15 + 0x2545F4914F6CDD1E * seed & (2**64 - 1) | 1)
    moves = (((hashed >> np.uint64(56)).astype(np.int64) * 2 - 255) * ulps // 255).astype(bits.dtype)
    movable &= bits & (2 ** (mantissa_bits - 11) - 1) != 0
    return (bits + moves * movable).view(array.dtype).reshape(array.shape)
