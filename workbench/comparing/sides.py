"""The two kinds of side in a comparison: each can be checked and sampled."""

import math
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from workbench.comparing.function import Function
from workbench.devices.executor import Executor
from workbench.devices.idleness import wait_until_idle
from workbench.devices.session import DeviceSession
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.lambdas import named_parameters
from workbench.kernel.plan import ArrayRef, Job, Role
from workbench.measuring.tolerances import deviation, explain, tolerance_for
from workbench.measuring.trial import BATCH_MS, Clock, Failure, Timing

# Between processes, a turn is a short burst: each side is timed with its own threads awake and the other's
# asleep, and waiting for that costs more than a few calls do.
_BURST_SAMPLES = 5
_BURST_S = 0.02
_MAX_REPEATS = 10_000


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
        self.session = session
        self.job = job

    def check(self) -> bool:
        """Whether there was a reference to check against."""
        with self._reported():
            self.session.check(self.job)
        return self.job.plan.checked

    def answers(self) -> list[Answer]:
        """The references or, where there are none, what the kernel gives."""
        results = [slot for slot in self.job.plan.slots if slot.is_result]
        with self._reported():
            given = {} if self.job.plan.checked else Executor(self.session).run(self.job)
        return [
            Answer(
                slot.name,
                self._array(slot.expect) if slot.expect else given[slot.name],
                slot.dtype,
                slot.rtol,
                slot.atol,
            )
            for slot in results
        ]

    def inputs(self, names: Sequence[str]) -> dict[str, Any]:
        """Private copies of the named arguments."""
        values: dict[str, Any] = {}
        for slot in self.job.plan.slots:
            if slot.name in names and slot.role is Role.SCALAR:
                values[slot.name] = np.frombuffer(slot.scalar, slot.dtype)[0]
            elif slot.name in names:
                values[slot.name] = (
                    self._array(slot.content).copy() if slot.content else np.empty(slot.shape, slot.dtype)
                )
        return values

    def sample(self, timing: Timing, clock: Clock, *, disturbed: bool = False) -> float:
        with self._reported():
            return self.session.sample(self.job, timing, clock, disturbed=disturbed)

    def turn(self, timing: Timing, clock: Clock) -> float:
        elapsed_ms = _burst(lambda first: self.sample(timing, clock, disturbed=first))
        wait_until_idle(self.session.worker.pid)
        return elapsed_ms

    def _array(self, ref: ArrayRef) -> np.ndarray:
        return self.job.arrays[ref.digest].reshape(-1).view(ref.dtype).reshape(ref.shape)

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            source = self.job.build.source.name
            raise WorkbenchError(f"Can't compare {self.label} in {source}. It is {failure.status}: {failure}") from None


class FunctionSide:
    def __init__(self, function: Function, other: KernelSide | None, evictor: Callable[[], DeviceSession]) -> None:
        self.label = function.label
        self.where = "Python"
        self.has_device_clock = function.timer is not None
        self.function = function
        known = [slot.name for slot in other.job.plan.slots] if other else []
        names = named_parameters(function.fn, known, f"The function {self.label}")
        self._call = partial(function.fn, **other.inputs(names)) if other and names else function.fn
        self._evictor = evictor
        self._repeats = 1
        self._answers: list[Answer] = []

    def check(self) -> bool:
        returned = self._call()
        self._answers = self._as_answers(self.function.read(returned) if self.function.read else returned)
        if self.function.expect is None:
            return False
        expected = self._as_answers(self.function.expect)
        require_agreement(self.label, self._answers, expected, "its expect", self.function)
        return True

    def answers(self) -> list[Answer]:
        return self._answers

    def turn(self, timing: Timing, clock: Clock) -> float:
        def sample(first: bool) -> float:
            if first:
                self._time_calls(1)
            if clock == "device" and self.function.timer:
                return self.function.timer(self._call, timing)
            if timing == "cold":
                self._evictor().request("time", "evict")
                wait_until_idle(self._evictor().worker.pid)
            return self._time_calls(self._repeats if timing == "warm" else 1)

        elapsed_ms = _burst(sample)
        wait_until_idle(os.getpid())
        return elapsed_ms

    def _time_calls(self, repeats: int) -> float:
        call = self._call
        start_ns = time.perf_counter_ns()
        for _ in range(repeats):
            call()
        elapsed_ms = (time.perf_counter_ns() - start_ns) / 1e6 / repeats
        self._repeats = math.ceil(BATCH_MS / max(elapsed_ms, BATCH_MS / _MAX_REPEATS))
        return elapsed_ms

    def _as_answers(self, returned: Any) -> list[Answer]:
        values = returned if isinstance(returned, list | tuple) else [returned]
        # A PyTorch tensor may be on a GPU.
        values = [value.detach().cpu().numpy() if hasattr(value, "detach") else value for value in values]
        arrays = [np.array(value) for value in values if hasattr(value, "__array__")]
        return [Answer("result", array, array.dtype) for array in arrays]


def require_agreement(
    label: str,
    actual: Sequence[Answer],
    expected: Sequence[Answer],
    against: str,
    function: Function | None = None,
) -> None:
    if [each.values.size for each in actual] != [each.values.size for each in expected]:
        got, wanted = ([each.values.shape for each in answers] for answers in (actual, expected))
        raise WorkbenchError(f"Can't compare {label}: it gives arrays of {got}, but {against} has {wanted}.")
    for ours, theirs in zip(actual, expected, strict=True):
        rtol = theirs.rtol if function is None or function.rtol is None else function.rtol
        atol = theirs.atol if function is None or function.atol is None else function.atol
        coarser = min(ours.dtype, theirs.dtype, key=lambda dtype: dtype.itemsize)
        found = deviation(ours.values, theirs.values, tolerance_for(theirs.values, coarser, rtol=rtol, atol=atol))
        if found.wrong:
            cause = explain(theirs.name, ours.values, theirs.values, found)
            raise WorkbenchError(f"Can't compare {label}. It is wrong beside {against}: {cause}.")


def _burst(sample: Callable[[bool], float]) -> float:
    start = time.monotonic()
    samples = [sample(True)]
    while len(samples) < _BURST_SAMPLES and time.monotonic() - start < _BURST_S:
        samples.append(sample(False))
    return statistics.median(samples)
