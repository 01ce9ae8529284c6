"""Checking what a kernel did to its memory."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from workbench.backends.host import cores
from workbench.kernel.keys import digest_of
from workbench.kernel.plan import ArrayRef, Plan, Role, Slot
from workbench.measuring.tolerances import Deviation, Tolerance, deviation, element_name, explain, tolerance_for
from workbench.measuring.trial import Accuracy, Failure
from workbench.worker.buffers import Allocation, Binding
from workbench.worker.guard_zones import (
    POISON,
    guard_damage,
    guard_pattern,
    holds_poison,
    input_damage,
    padding_damage,
)

_REMEMBERED_VERDICTS = 1024


@dataclass(frozen=True)
class _Result:
    """A copy of an output, without its padding."""

    digest: str
    values: np.ndarray


class Checker:
    def __init__(self, arrays: Mapping[str, np.ndarray], guard_bytes: int) -> None:
        self._arrays = arrays
        self._guard_bytes = guard_bytes
        self._threads = ThreadPoolExecutor(cores())
        self._latest: dict[int, _Result] = {}
        # Many configurations give the very same bytes, which need comparing only once.
        self._verdicts: dict[tuple[str, Slot, ArrayRef], Deviation] = {}
        # A GPU's buffer that is as it was at an earlier inspection, with the result that it held, isn't read again.
        self._undamaged: set[tuple[object, str | None]] = set()
        self._tolerance = lru_cache(maxsize=8)(self._tolerance_of)

    def check(self, plan: Plan, binding: Binding, launch: Callable[[], object]) -> Accuracy:
        """Launches twice, with different poison. Raises the first fault as a failure."""
        rounds = []
        for round_number in range(len(POISON)):
            self.arm(plan, binding, round_number)
            launch()
            rounds.append(self._inspect(plan, binding, round_number))
        first, second = rounds
        for index in first:
            if plan.slots[index].role is Role.OUTPUT:
                self._refuse_unwritten(plan.slots[index], first[index], second[index])
        accuracy = self._judge(plan, first, "")
        self._judge(plan, second, "On the second launch, ", earlier=first)
        return accuracy

    def recheck(self, plan: Plan, binding: Binding) -> None:
        """Looks at what further launches have left, since `check`."""
        earlier = dict(self._latest)
        self._judge(plan, self._inspect(plan, binding, len(POISON) - 1), "After repeated launches, ", earlier)

    def arm(self, plan: Plan, binding: Binding, round_number: int) -> None:
        for index, allocation in binding.allocations.items():
            slot = plan.slots[index]
            guard = guard_pattern(self._guard_bytes, slot.dtype, index, round_number, slot.role is Role.INPUT)
            allocation.guard = guard
            allocation.buffer.write(0, guard)
            allocation.buffer.write(self._guard_bytes + slot.nbytes, guard)
            if slot.role in (Role.OUTPUT, Role.SCRATCH):
                allocation.buffer.fill(POISON[round_number])

    def _inspect(self, plan: Plan, binding: Binding, round_number: int) -> dict[int, _Result]:
        """Raises for a stray write; returns the results by slot."""
        results = {}
        for index, allocation in binding.allocations.items():
            if result := self._read_if_new(index, plan.slots[index], allocation, round_number):
                results[index] = result
        self._latest = results
        return results

    def _read_if_new(self, index: int, slot: Slot, allocation: Allocation, round_number: int) -> _Result | None:
        fingerprint = allocation.buffer.fingerprint()
        if not fingerprint:
            return self._read(index, slot, allocation, round_number)
        state = (fingerprint, slot, index, round_number)
        latest = self._latest.get(index) if slot.is_result else None
        if (state, latest.digest if latest else None) in self._undamaged:
            return latest
        result = self._read(index, slot, allocation, round_number)
        if len(self._undamaged) >= _REMEMBERED_VERDICTS:
            self._undamaged.clear()
        self._undamaged.add((state, result.digest if result else None))
        return result

    def _read(self, index: int, slot: Slot, allocation: Allocation, round_number: int) -> _Result | None:
        with allocation.buffer.view() as whole:
            inner = whole[self._guard_bytes :][: slot.nbytes]
            damage = None if allocation.guard is None else guard_damage(slot, whole, allocation.guard)
            if slot.role is Role.INPUT and slot.content and digest_of(inner) != slot.content.digest:
                damage = damage or input_damage(slot, inner, self._arrays[slot.content.digest])
            if slot.padding:
                damage = damage or padding_damage(slot, inner, POISON[round_number])
            if damage:
                raise Failure("wrong", f"{damage}.", damaging=True)
            return self._result(index, slot.tensor(inner)) if slot.is_result else None

    def _result(self, index: int, values: np.ndarray) -> _Result:
        digest = f"{digest_of(values)} {values.dtype} {values.shape}"
        latest = self._latest.get(index)
        return latest if latest and latest.digest == digest else _Result(digest, values.copy())

    def _refuse_unwritten(self, slot: Slot, first: _Result, second: _Result) -> None:
        if first.digest == second.digest:
            return
        unwritten = holds_poison(first.values, POISON[0]) & holds_poison(second.values, POISON[1])
        if unwritten.any():
            at = int(unwritten.argmax())
            expected = f", expected {self._array(slot.expect).flat[at]!s}" if slot.expect else ""
            raise Failure(
                "wrong",
                f"{element_name(slot.name, at, first.values.shape)} was never written{expected} "
                f"({np.count_nonzero(unwritten):,} of {unwritten.size:,} elements are unwritten).",
            )

    def _judge(
        self, plan: Plan, results: dict[int, _Result], when: str, earlier: dict[int, _Result] | None = None
    ) -> Accuracy:
        errors, faults = [], []
        for index, result in results.items():
            slot = plan.slots[index]
            if slot.expect and (found := self._deviation(slot, result, slot.expect)).wrong:
                faults.append(when + explain(slot.name, result.values, self._array(slot.expect), found))
            elif earlier and index in earlier and earlier[index].digest != result.digest:
                before = earlier[index].values
                tolerance = tolerance_for(before, slot.dtype, rtol=slot.rtol, atol=slot.atol)
                if (drift := deviation(result.values, before, tolerance, self._threads.map)).wrong:
                    faults.append(
                        f"The output differs between launches: {explain(slot.name, result.values, before, drift)}"
                    )
            if reference := slot.truth or slot.expect:
                errors.append(self._deviation(slot, result, reference))
        largest = np.max([(each.max_error, each.rms_error) for each in errors], axis=0).tolist() if errors else ()
        if faults:
            failure = Failure("wrong", f"{faults[0]}.")
            failure.accuracy = Accuracy(*largest)
            raise failure
        return Accuracy(*largest)

    def _deviation(self, slot: Slot, result: _Result, reference: ArrayRef) -> Deviation:
        key = (result.digest, slot, reference)
        if key not in self._verdicts:
            if len(self._verdicts) >= _REMEMBERED_VERDICTS:
                self._verdicts.clear()
            tolerance = self._tolerance(reference, slot.dtype, slot.rtol, slot.atol)
            self._verdicts[key] = deviation(result.values, self._array(reference), tolerance, self._threads.map)
        return self._verdicts[key]

    def _tolerance_of(self, reference: ArrayRef, dtype: np.dtype, rtol: float | None, atol: float | None) -> Tolerance:
        return tolerance_for(self._array(reference), dtype, rtol=rtol, atol=atol)

    def _array(self, ref: ArrayRef) -> np.ndarray:
        return self._arrays[ref.digest].view(ref.dtype).reshape(ref.shape)
