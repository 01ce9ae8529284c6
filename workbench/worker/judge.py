"""Compares an output with its reference, and gives rounding the chance to explain what the strict test refuses."""

from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from cachetools import LRUCache

from workbench.backends.host import cores
from workbench.kernel.plan import Slot
from workbench.measuring.rounding import Inputs, RoundingProbe, Sensitivity
from workbench.measuring.tolerances import (
    Deviation,
    Tolerance,
    change_tolerance,
    derived_tolerance,
    deviation,
    tolerance_for,
)

_Standard = tuple[Tolerance, Tolerance | None, Sensitivity]


class Judge:
    def __init__(self) -> None:
        self.mapper = ThreadPoolExecutor(cores()).map
        self._standards: LRUCache[Hashable, _Standard] = LRUCache(8)

    def deviation(
        self,
        slot: Slot,
        actual: np.ndarray,
        expect: np.ndarray,
        expect_key: Hashable,
        inputs: Inputs,
        rerun: Callable[[Inputs], np.ndarray],
        *,
        derived: bool = False,
    ) -> Deviation:
        """Returns the errors, and the elements that are wrong.

        Args:
            expect_key: Identifies `expect` together with the inputs.
            inputs: What the kernel was given, by name.
            rerun: Launches it with some of those replaced, and returns this output.
            derived: The inputs are not the user's own.
        """
        key = (expect_key, slot.name, slot.dtype, slot.rtol, slot.atol, derived)
        if key not in self._standards:
            self._standards[key] = _standard(slot, expect, inputs, derived)
        tolerance, for_change, sensitivity = self._standards[key]
        found = deviation(actual, expect, tolerance, self.mapper)
        wrong = found.wrong
        if wrong.size and tolerance.open_to_rounding:
            wrong = RoundingProbe(actual, expect, tolerance, inputs, rerun).unexplained(wrong, sensitivity)
        if for_change:
            wrong = np.union1d(wrong, deviation(actual, expect, for_change, self.mapper).wrong)
        return replace(found, wrong=wrong)


def _standard(slot: Slot, expect: np.ndarray, inputs: Inputs, derived: bool) -> _Standard:
    if derived:
        return derived_tolerance(slot, expect, list(inputs.values())), None, Sensitivity()
    tolerance = tolerance_for(expect, slot.dtype, rtol=slot.rtol, atol=slot.atol, inputs=list(inputs.values()))
    in_place = slot.name in inputs and tolerance.open_to_rounding
    return tolerance, change_tolerance(inputs[slot.name], expect) if in_place else None, Sensitivity()
