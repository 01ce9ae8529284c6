"""Compares an output with its reference, and gives rounding the chance to explain what the strict test refuses."""

from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from cachetools import LRUCache

from workbench.backends.host import cores
from workbench.kernel.plan import Slot
from workbench.kernel.structs import fields
from workbench.measuring.rounding import Inputs, RoundingProbe, Sensitivity
from workbench.measuring.tolerances import (
    Deviation,
    Tolerance,
    by_field,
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

        def compared(field: str, ours: np.ndarray, theirs: np.ndarray) -> Deviation:
            def field_after(nudged: Inputs) -> np.ndarray:
                return fields(rerun(nudged))[field]

            key = (expect_key, slot.name, field, ours.dtype, slot.rtol, slot.atol, derived)
            if key not in self._standards:
                self._standards[key] = _standard(replace(slot, dtype=ours.dtype), field, theirs, inputs, derived)
            tolerance, for_change, sensitivity = self._standards[key]
            found = deviation(ours, theirs, tolerance, self.mapper)
            wrong = found.wrong
            if wrong.size and tolerance.open_to_rounding:
                wrong = RoundingProbe(ours, theirs, tolerance, inputs, field_after).unexplained(wrong, sensitivity)
            if for_change:
                wrong = np.union1d(wrong, deviation(ours, theirs, for_change, self.mapper).wrong)
            return replace(found, wrong=wrong)

        return by_field(compared, actual, expect)


def _standard(slot: Slot, field: str, expect: np.ndarray, inputs: Inputs, derived: bool) -> _Standard:
    if derived:
        return derived_tolerance(slot, expect, list(inputs.values())), None, Sensitivity()
    tolerance = tolerance_for(expect, slot.dtype, rtol=slot.rtol, atol=slot.atol, inputs=list(inputs.values()))
    in_place = slot.name in inputs and tolerance.open_to_rounding
    return tolerance, change_tolerance(fields(inputs[slot.name])[field], expect) if in_place else None, Sensitivity()
