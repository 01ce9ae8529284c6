"""Launches several configurations of one kernel on derived inputs, and reports how each responds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack

import numpy as np
from cachetools import LRUCache

from workbench.kernel.derived_inputs import SPIKES, Derivation, Deriver
from workbench.kernel.plan import ArrayRef, Plan, Slot
from workbench.measuring.rounding import Inputs
from workbench.measuring.tolerances import moves_far
from workbench.measuring.trial import Mismatch
from workbench.measuring.wrong_elements import explain, wrong_map
from workbench.worker.checker import Checker, Result, Results
from workbench.worker.stopwatch import Bound


class InputProbes:
    """All plans in a call have the same inputs and outputs. `names` are the inputs to change."""

    def __init__(self, checker: Checker, bind: Callable[[Plan], Bound], arrays: Mapping[str, np.ndarray]) -> None:
        self._checker = checker
        self._bind = bind
        self._arrays = arrays
        self._derivers: LRUCache[ArrayRef, Deriver] = LRUCache(3)
        self._derived: dict[tuple[ArrayRef, Derivation], np.ndarray] = {}

    def replays(
        self, plans: Sequence[Plan], fresh_plans: Sequence[Plan], names: Sequence[str], way: Derivation
    ) -> list[Mismatch | None]:
        """For each plan, how its result on new inputs depends on the launch before, if it does."""
        changed, mismatches = self._changed(plans[0], names, way), []
        for plan, fresh_plan in zip(plans, fresh_plans, strict=True):
            bound = self._bind(plan)
            self._checker.launch(bound)
            with self._checker.given(bound, changed):
                # No poison, as in a timing or in an application: the outputs hold the last result.
                after_another = self._checker.launch(bound, poison=False)
                fresh = self._bind(fresh_plan)
                mismatches.append(self._mismatch(fresh, self._checker.launch(fresh), after_another, changed, swap=True))
        return mismatches

    def inputs_read(self, plans: Sequence[Plan], names: Sequence[str], way: Derivation) -> list[tuple[str, ...]]:
        """For each plan, those of the inputs whose change alone changes its outputs at all."""
        originals = [_digests(results) for _, results in self._each(plans, {})]
        read: list[tuple[str, ...]] = [()] * len(plans)
        for name in names:
            for number, (_, results) in enumerate(self._each(plans, self._changed(plans[0], [name], way))):
                read[number] += (name,) * (_digests(results) != originals[number])
        return read

    def ignored_ends(self, plans: Sequence[Plan], names: Sequence[str]) -> dict[Derivation, tuple[list[int], bool]]:
        """For each spike at an end of the inputs: the plans that it leaves unmoved, and whether it moves any far."""
        small, bases = self._changed(plans[0], names, Derivation.SMALL), []
        kept: dict[tuple[str, ...], Results] = {}
        for _, results in self._each(plans, small):
            bases.append(_digests(results))
            kept.setdefault(bases[-1], results)
        found = {}
        for way in SPIKES:
            changed, unmoved = self._changed(plans[0], names, way), []
            moved: dict[tuple[str, ...], Results] = {}
            for number, (_, results) in enumerate(self._each(plans, changed)):
                if _digests(results) == bases[number]:
                    unmoved.append(number)
                else:
                    moved.setdefault(bases[number], results)
            far = bool(unmoved) and any(
                moves_far(slot, kept[base][slot.name].values, results[slot.name].values)
                for base, results in moved.items()
                for slot in _judged(plans[0])
            )
            found[way] = unmoved, far
        return found

    def against_reference(
        self, plans: Sequence[Plan], names: Sequence[str] | None, way: Derivation, expected: Mapping[str, ArrayRef]
    ) -> list[Mismatch | None]:
        """For each plan, how it differs from `expected`. If `names` is None, on the given inputs and as strictly."""
        changed = None if names is None else self._changed(plans[0], names, way)
        right = {name: Result(ref.digest, ref.among(self._arrays)) for name, ref in expected.items()}
        return [self._mismatch(bound, results, right, changed) for bound, results in self._each(plans, changed or {})]

    def agreement(
        self, plans: Sequence[Plan], names: Sequence[str], way: Derivation | None
    ) -> tuple[list[int], dict[tuple[int, int], Mismatch]]:
        """Sorts the plans into camps that agree, on the given inputs if `way` is None.

        Returns each plan's camp, and how the first plan of one camp differs from that of another, by both numbers.
        """
        changed = self._changed(plans[0], names, way) if way else None
        founders: list[Results] = []
        camps, differences = [], {}
        for bound, results in self._each(plans, changed or {}):
            mismatches = []
            for founder in founders:
                if not (mismatch := self._mismatch(bound, results, founder, changed, unreferenced_only=not way)):
                    break
                mismatches.append(mismatch)
            else:
                for other, mismatch in enumerate(mismatches):
                    differences[len(founders), other] = mismatch
                    differences[other, len(founders)] = mismatch.swapped()
                founders.append(results)
            camps.append(len(mismatches))
        return camps, differences

    def _changed(self, plan: Plan, names: Sequence[str], way: Derivation) -> Inputs:
        refs = {slot.name: slot.content for slot in plan.slots if slot.name in names and slot.content}
        # Only these are kept for the next call. The others' memory is reused, which is far faster than fresh pages.
        wanted = {(slot.content, way) for slot in plan.slots}
        self._derived = {key: array for key, array in self._derived.items() if key in wanted}
        changed = {}
        for name, ref in refs.items():
            if (ref, way) not in self._derived:
                if ref not in self._derivers:
                    self._derivers[ref] = Deriver(ref.among(self._arrays))
                self._derived[ref, way] = self._derivers[ref].derive(way)
            changed[name] = self._derived[ref, way]
        return changed

    def _each(self, plans: Sequence[Plan], changed: Inputs) -> Iterator[tuple[Bound, Results]]:
        """Launches each plan on the changed inputs. The plans share buffers, so those are written once."""
        with ExitStack() as stack:
            for plan in plans:
                bound = self._bind(plan)
                stack.enter_context(self._checker.given(bound, changed))
                yield bound, self._checker.launch(bound)

    def _mismatch(
        self,
        bound: Bound,
        results: Results,
        others: Results,
        changed: Inputs | None,
        *,
        swap: bool = False,
        unreferenced_only: bool = False,
    ) -> Mismatch | None:
        """How the bound plan's `results` differ from `others` by more than rounding, if they do."""
        for slot in _judged(bound.plan):
            ours, theirs = results[slot.name], others.get(slot.name)
            if not theirs or ours.digest == theirs.digest or (unreferenced_only and slot.expect):
                continue
            wrong = self._checker.deviation(bound, slot, ours, theirs, changed).wrong
            if wrong.size:
                text = explain(slot.name, ours.values, theirs.values, wrong)
                reverse = explain(slot.name, theirs.values, ours.values, wrong)
                mismatch = Mismatch(text, reverse, wrong_map(slot.name, wrong, ours.values.shape))
                return mismatch.swapped() if swap else mismatch
        return None


def _judged(plan: Plan) -> list[Slot]:
    """The outputs that have one right value. One with only the user's own test may have several."""
    return [slot for slot in plan.slots if slot.is_result and (slot.expect or not slot.verified)]


def _digests(results: Results) -> tuple[str, ...]:
    return tuple(result.digest for result in results.values())
