"""Checks what a kernel did to its memory."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from cachetools import LRUCache

from workbench.backends.driver import Driver
from workbench.kernel.keys import bytes_of, digest_of, key_of
from workbench.kernel.plan import Plan, Role, Slot
from workbench.kernel.structs import without_padding
from workbench.measuring.rounding import Inputs
from workbench.measuring.tolerances import Deviation, Tolerance, by_field, deviation
from workbench.measuring.trial import AFTER_TIMING, Accuracy, Failure, Screening, Timing
from workbench.measuring.wrong_elements import counted, element_name, explain, wrong_map
from workbench.worker.buffers import Allocation
from workbench.worker.guard_zones import (
    POISON,
    guard_damage,
    guard_pattern,
    input_damage,
    padding_damage,
    unwritten_elements,
)
from workbench.worker.judge import Judge
from workbench.worker.stopwatch import Bound, Stopwatch

_REMEMBERED = 1024
_ANY_ERROR = Tolerance(0, np.array([np.inf]))


@dataclass(frozen=True)
class Result:
    """A copy of an output, without its padding."""

    digest: str
    values: np.ndarray


Results = dict[str, Result]


class Checker:
    def __init__(
        self, driver: Driver, stopwatch: Stopwatch, arrays: Mapping[str, np.ndarray], guard_bytes: int
    ) -> None:
        self._driver = driver
        self._stopwatch = stopwatch
        self._arrays = arrays
        self._guard_bytes = guard_bytes
        self._judge = Judge()
        self._latest: Results = {}
        self._checked: list[Results] = []
        self._accuracy = Accuracy()
        self._replaced: dict[Allocation, tuple[np.ndarray, str]] = {}
        # Many configurations give the very same bytes, which need comparing only once.
        self._passed: LRUCache[tuple[Any, ...], Deviation] = LRUCache(_REMEMBERED)
        # A GPU's buffer that is as it was at an earlier inspection, with the result that it held, isn't read again.
        self._undamaged: LRUCache[tuple[Any, ...], bool] = LRUCache(_REMEMBERED)

    def check(self, bound: Bound, when: str = "") -> Screening:
        """Launches twice, with different poison, and raises the first fault. `when` opens its message."""
        first, second = self._checked = [self.launch(bound, round_number) for round_number in range(len(POISON))]
        self._refuse_unwritten(bound.plan, first, second, when)
        self._accuracy = self._refuse_wrong(bound, first, when)
        self._refuse_wrong(bound, second, when or "On the second launch, ", earlier=first)
        return self._screening(bound.plan)

    def check_before_timing(self, bound: Bound) -> Screening:
        """As `check`, but if the first launch matches the references, the second is left to `check_after_timing`."""
        if not bound.plan.checked or any(slot.verified for slot in bound.plan.slots):
            return self.check(bound)
        (first,) = self._checked = [self.launch(bound)]
        try:
            self._accuracy = self._refuse_wrong(bound, first, "")
        except Failure as failure:
            if not failure.damaging:
                self._refuse_unwritten(bound.plan, first, self.launch(bound, 1), "")
            raise
        return self._screening(bound.plan)

    def check_after_timing(self, bound: Bound, timing: Timing | None = None) -> Screening:
        """Follows a check of the same plan: looks at what the timed launches left, then poisons and launches again.

        With `timing`, that launch's time is returned as a sample.
        """
        round_number = len(self._checked) % len(POISON)
        self._checked.append(self._inspect(bound, self._round_number))
        self._poison(bound, round_number)
        elapsed_ms = self._stopwatch.launch(bound, timing=timing or "warm", clock="device" if timing else "host")
        self._checked.append(self._inspect(bound, round_number))
        if round_number:
            self._refuse_unwritten(bound.plan, self._checked[0], self._checked[-1], "")
        for results in self._checked[-2:]:
            self._refuse_wrong(bound, results, AFTER_TIMING, earlier=self._checked[0])
        return replace(self._screening(bound.plan), samples_ms=(elapsed_ms,) if timing and elapsed_ms > 0 else ())

    def launch(self, bound: Bound, round_number: int = 0, *, poison: bool = True) -> Results:
        """Launches once, raises for a stray write, and returns the outputs."""
        if poison:
            self._poison(bound, round_number)
        self._stopwatch.launch(bound)
        return self._inspect(bound, round_number)

    def inputs(self, plan: Plan) -> dict[str, np.ndarray]:
        return {slot.name: slot.content.among(self._arrays) for slot in plan.slots if slot.content}

    @contextmanager
    def given(self, bound: Bound, changed: Inputs) -> Iterator[None]:
        """Puts other inputs into the plan's own buffers for a while, where a kernel can't tell them by address."""
        undo = []
        for index, slot in enumerate(bound.plan.slots):
            if slot.name in changed and slot.content:
                allocation = bound.binding.initials.get(index) or bound.binding.allocations[index]
                before = self._replaced.get(allocation)
                if before is None or before[0] is not changed[slot.name]:
                    undo.append((allocation, before, slot.content.digest))
                    self._replaced[allocation] = (changed[slot.name], digest_of(changed[slot.name]))
                    allocation.buffer.write(self._guard_bytes, bytes_of(changed[slot.name]))
        try:
            yield
        finally:
            for allocation, before, digest in undo:
                allocation.buffer.write(self._guard_bytes, bytes_of(before[0]) if before else self._arrays[digest])
                if before:
                    self._replaced[allocation] = before
                else:
                    del self._replaced[allocation]

    def deviation(
        self, bound: Bound, slot: Slot, result: Result, expect: Result, changed: Inputs | None = None
    ) -> Deviation:
        """Judges one output. With `changed`, the derived inputs that are in place, the tolerance is wider."""
        originals = tuple(each.content.digest for each in bound.plan.slots if each.content)
        key = (result.digest, expect.digest, slot, originals, changed is not None)
        if key in self._passed:
            return self._passed[key]

        def rerun(nudged: Inputs) -> np.ndarray:
            with self.given(bound, nudged):
                return self.launch(bound)[slot.name].values

        inputs = self.inputs(bound.plan) | dict(changed or {})
        found = self._judge.deviation(
            slot, result.values, expect.values, (expect.digest, originals), inputs, rerun, derived=changed is not None
        )
        if not found.wrong.size:
            self._passed[key] = found
        return found

    def _screening(self, plan: Plan) -> Screening:
        verified = [slot.name for slot in plan.slots if slot.verified]
        distinct = {(name, each[name].digest): each[name].values for each in self._checked for name in verified}
        answer = "" if plan.checked else key_of([result.digest for result in self._checked[0].values()])[:16]
        return Screening(
            self._accuracy, answer=answer, to_verify=[(name, values) for (name, _), values in distinct.items()]
        )

    def _poison(self, bound: Bound, round_number: int) -> None:
        self._round_number = round_number
        for index, allocation in bound.binding.allocations.items():
            slot = bound.plan.slots[index]
            guard = guard_pattern(self._guard_bytes, slot.dtype, index, round_number, slot.role is Role.INPUT)
            allocation.guard = guard
            allocation.buffer.write(0, guard)
            allocation.buffer.write(self._guard_bytes + slot.nbytes, guard)
            if slot.role in (Role.OUTPUT, Role.SCRATCH):
                allocation.buffer.fill(POISON[round_number])
        self._driver.poison_working_memory(POISON[round_number])

    def _inspect(self, bound: Bound, round_number: int) -> Results:
        results = {}
        for index, allocation in bound.binding.allocations.items():
            slot = bound.plan.slots[index]
            if result := self._read_if_new(index, slot, allocation, round_number):
                results[slot.name] = result
        self._latest = results
        return results

    def _read_if_new(self, index: int, slot: Slot, allocation: Allocation, round_number: int) -> Result | None:
        fingerprint = allocation.buffer.fingerprint()
        if not fingerprint:
            return self._read(slot, allocation, round_number)
        state = (fingerprint, slot, index, round_number, self._replaced.get(allocation, (None, None))[1])
        latest = self._latest.get(slot.name) if slot.is_result else None
        if (state, latest.digest if latest else None) in self._undamaged:
            return latest
        result = self._read(slot, allocation, round_number)
        self._undamaged[state, result.digest if result else None] = True
        return result

    def _read(self, slot: Slot, allocation: Allocation, round_number: int) -> Result | None:
        with allocation.buffer.view() as whole:
            inner = whole[self._guard_bytes :][: slot.nbytes]
            damage = None if allocation.guard is None else guard_damage(slot, whole, allocation.guard)
            if slot.role is Role.INPUT and slot.content:
                original, digest = self._replaced.get(allocation) or (
                    self._arrays[slot.content.digest],
                    slot.content.digest,
                )
                if digest_of(inner) != digest:
                    damage = damage or input_damage(slot, inner, bytes_of(original))
            if slot.padding:
                damage = damage or padding_damage(slot, inner, POISON[round_number])
            if damage:
                raise Failure("wrong", f"{damage}.", damaging=True)
            if not slot.is_result:
                return None
            values = without_padding(slot.tensor(inner))
            digest, latest = f"{digest_of(values)} {values.dtype} {values.shape}", self._latest.get(slot.name)
            return latest if latest and latest.digest == digest else Result(digest, values.copy())

    def _refuse_unwritten(self, plan: Plan, one_poison: Results, other_poison: Results, when: str) -> None:
        for slot in (slot for slot in plan.slots if slot.role is Role.OUTPUT):
            first, second = one_poison[slot.name], other_poison[slot.name]
            if first.digest == second.digest or not (unwritten := unwritten_elements(first.values, second.values)).size:
                continue
            at, shape = int(unwritten[0]), first.values.shape
            expected = f", expected {slot.expect.among(self._arrays).flat[at]!s}" if slot.expect else ""
            name = element_name(slot.name, at, shape)
            failure = Failure(
                "wrong", f"{when}{name} was never written{expected} ({counted(unwritten, shape, 'unwritten')})."
            )
            failure.wrong_map = wrong_map(slot.name, unwritten, shape)
            raise failure

    def _refuse_wrong(self, bound: Bound, results: Results, when: str, earlier: Results | None = None) -> Accuracy:
        """Sets each output against its reference or, if it has none, against an `earlier` launch's."""
        errors, failure = [], None
        for slot in (slot for slot in bound.plan.slots if slot.is_result):
            result, opening = results[slot.name], when
            expect = Result(slot.expect.digest, slot.expect.among(self._arrays)) if slot.expect else None
            if not expect and not slot.verified and earlier and earlier[slot.name].digest != result.digest:
                expect, opening = earlier[slot.name], "The output differs between launches: "
            if expect:
                found = self.deviation(bound, slot, result, expect)
                errors += [found] * bool(slot.expect and not slot.truth)
                if found.wrong.size and not failure:
                    failure = Failure(
                        "wrong", f"{opening}{explain(slot.name, result.values, expect.values, found.wrong)}."
                    )
                    failure.wrong_map = wrong_map(slot.name, found.wrong, expect.values.shape)
            if slot.truth and not earlier:
                errors.append(by_field(self._errors, result.values, slot.truth.among(self._arrays)))
        largest = np.max([(each.max_error, each.rms_error) for each in errors], axis=0).tolist() if errors else ()
        if failure:
            failure.accuracy = Accuracy(*largest)
            raise failure
        return Accuracy(*largest)

    def _errors(self, field: str, actual: np.ndarray, truth: np.ndarray) -> Deviation:
        return deviation(actual, truth, _ANY_ERROR, self._judge.mapper)
