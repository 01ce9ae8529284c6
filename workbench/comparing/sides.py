"""A kernel as one side of a comparison, and the test that two sides give the same answers."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from workbench.comparing.function import Function
from workbench.devices.cross_check import by_digest
from workbench.devices.executor import Executor
from workbench.devices.idleness import wait_until_idle
from workbench.devices.session import DeviceSession
from workbench.kernel.arguments import aliased_part
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.plan import Job, Role, Slot
from workbench.measuring.tolerances import Deviation, by_field, deviation, strict_rtol, tolerance_for
from workbench.measuring.trial import Clock, Failure, Mismatch, Timing
from workbench.measuring.wrong_elements import explain

# Between processes, a turn is a short burst: each side is timed with its own threads awake and the other's
# asleep, and waiting for that costs more than a few calls do.
_BURST_SAMPLES = 5
_BURST_S = 0.02


@dataclass(frozen=True)
class Answer:
    """One output, as it should be or as it came out."""

    name: str
    values: np.ndarray
    dtype: np.dtype
    rtol: float | None = None
    atol: float | None = None


class KernelSide:
    def __init__(self, label: str, job: Job, session: DeviceSession) -> None:
        if session.device.emulated:
            raise WorkbenchError(f"{session.device.name} is emulated, and its times would mean nothing.")
        self.label = label
        self.where = session.device.name
        self.has_device_clock = session.backend.has_device_clock
        self.has_reference = job.plan.checked
        self.session = session
        self.job = job
        self._results = [slot for slot in job.plan.slots if slot.is_result]

    def check(self, *, after_timing: bool = False) -> Sequence[tuple[str, np.ndarray]]:
        """Raises if it is wrong. Returns the outputs that the user's own tests have yet to see."""
        with self._reported():
            return self.session.check(self.job, after_timing=after_timing).to_verify

    def answers(self) -> list[Answer]:
        """The references or, where there are none, what the kernel gives."""
        with self._reported():
            given = {} if all(slot.expect for slot in self._results) else Executor(self.session).run(self.job)
        values = (slot.expect.among(self.job.arrays) if slot.expect else given[slot.name] for slot in self._results)
        return [
            Answer(slot.name, each, slot.dtype, slot.rtol, slot.atol)
            for slot, each in zip(self._results, values, strict=True)
        ]

    def differs_from(self, answers: Sequence[Answer], *, strictly: bool) -> Mismatch | None:
        """Judges its outputs against `answers` in the worker, which can see how much rounding explains."""
        own = self.answers()
        refs, arrays = by_digest({a.name: b.values.reshape(a.values.shape) for a, b in zip(own, answers, strict=True)})
        job = replace(self.job, arrays=self.job.arrays | arrays)
        with self._reported():
            names = None if strictly else ()
            return self.session.ask([job], "check", "probe", "against_reference", [job.plan], names, None, refs)[0]

    def inputs(self, names: Sequence[str]) -> dict[str, Any]:
        """Private copies of the named arguments."""
        slots = self.job.plan.slots

        @cache
        def value(slot: Slot) -> Any:
            if slot.place:
                return aliased_part(value(slots[slot.place.index]), slot.place.offset)
            if slot.role is Role.SCALAR:
                return np.frombuffer(slot.scalar, slot.dtype)[0]
            if slot.role in (Role.NULL, Role.SAMPLER):
                return slot.sampler
            return slot.content.among(self.job.arrays).copy() if slot.content else np.empty(slot.shape, slot.dtype)

        return {slot.name: value(slot) for slot in slots if slot.name in names}

    def sample(self, timing: Timing, clock: Clock, *, disturbed: bool = False) -> float:
        with self._reported():
            return self.session.sample(self.job, timing, clock, disturbed=disturbed)

    def turn(self, timing: Timing, clock: Clock) -> float:
        elapsed_ms = burst(lambda first: self.sample(timing, clock, disturbed=first))
        wait_until_idle(self.session.worker.pid)
        return elapsed_ms

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            raise refusal(self.label, self.job, failure.status, failure.message) from None


def refusal(label: str, job: Job, status: str, message: str) -> WorkbenchError:
    return WorkbenchError(f"Can't compare {label} in {job.build.source.name}. It is {status}: {message}")


def require_close(
    label: str,
    actual: Sequence[Answer],
    expected: Sequence[Answer],
    against: str,
    function: Function | None = None,
    by_default: Callable[[], str | None] | None = None,
) -> None:
    """Raises unless the answers agree. Where nobody gave a tolerance, `by_default` says how they differ, if they do."""
    if [each.values.size for each in actual] != [each.values.size for each in expected]:
        got, wanted = ([each.values.shape for each in answers] for answers in (actual, expected))
        raise WorkbenchError(f"Can't compare {label}: it gives arrays of {got}, but {against} has {wanted}.")
    given = {name: value for name in ("rtol", "atol") if (value := getattr(function, name, None)) is not None}
    expected = [replace(each, **given) for each in expected]
    if by_default and all((each.rtol, each.atol) == (None, None) for each in expected):
        cause = by_default()
    else:
        cause = next(filter(None, map(_difference, actual, expected)), None)
    if cause:
        raise WorkbenchError(f"Can't compare {label}. It is wrong beside {against}: {cause}.")


def _difference(ours: Answer, theirs: Answer) -> str | None:
    def compared(field: str, actual: np.ndarray, expect: np.ndarray) -> Deviation:
        coarser = max((actual.dtype, expect.dtype) if field else (ours.dtype, theirs.dtype), key=strict_rtol)
        return deviation(actual, expect, tolerance_for(expect, coarser, rtol=theirs.rtol, atol=theirs.atol))

    wrong = by_field(compared, ours.values, theirs.values).wrong
    return explain(theirs.name, ours.values, theirs.values, wrong) if wrong.size else None


def burst(sample: Callable[[bool], float]) -> float:
    """The median of a few samples in a row. `sample` is told whether it is the first."""
    start = time.monotonic()
    samples = [sample(True)]
    while len(samples) < _BURST_SAMPLES and time.monotonic() - start < _BURST_S:
        samples.append(sample(False))
    return statistics.median(samples)
