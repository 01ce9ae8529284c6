"""What a worker can be asked. Each public method is one request."""

import mmap
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from workbench.backends.backend import Backend
from workbench.backends.meters import Meter, open_meter
from workbench.backends.watchdog import time_limit
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.inspection import Inspection
from workbench.kernel.plan import Build, Built, Plan, Role
from workbench.measuring.screening import is_long, screened_enough
from workbench.measuring.trial import Clock, Clocks, Failure, Readings, Screening, Timing
from workbench.worker.buffers import GUARD_BYTES, Buffers
from workbench.worker.checker import Checker
from workbench.worker.guard_zones import POISON
from workbench.worker.input_probes import InputProbes
from workbench.worker.metering import count_events, measure_energy
from workbench.worker.stopwatch import Bound, Stopwatch

_MAX_BAD_READINGS = 10


class Requests:
    def __init__(self, receive_descriptor: Callable[[], int]) -> None:
        self._receive_descriptor = receive_descriptor
        self._arrays: dict[str, np.ndarray] = {}

    def call(self, function: Callable[[], object]) -> object:
        return function()

    def open(self, backend: Backend, device: Device, timeout_s: float, guarded: bool) -> None:
        guard_bytes = GUARD_BYTES if guarded else 0
        self._device = device
        self._driver = backend.open(device)
        self._buffers = Buffers(self._driver, device.max_buffer_bytes, guard_bytes)
        self._stopwatch = Stopwatch(self._driver, timeout_s, on_gpu=device.is_gpu)
        self._checker = Checker(self._driver, self._stopwatch, self._arrays, guard_bytes)
        self._probes = InputProbes(self._checker, self._bind, self._arrays)

    def prepare(self) -> None:
        """Does now what the first check, and the first reading of the clocks, would have to wait for."""
        threading.Thread(target=self._open_meter, daemon=True).start()
        self._driver.prepare()

    def build(self, build: Build, limit_s: float) -> Built:
        with time_limit(limit_s):
            return self._driver.build(build)

    def load(self, build: Build, built: Built, limit_s: float) -> None:
        with time_limit(limit_s):
            self._driver.load(build, built)

    def inspect(self, build: Build, entries: Sequence[str], limit_s: float) -> Inspection:
        with time_limit(limit_s):
            return self._driver.inspect(build, entries)

    def map(self, name: str, nbytes: int, writable: bool) -> None:
        """Followed by a file descriptor. What is mapped read-only, no stray write can change."""
        descriptor = self._receive_descriptor()
        access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
        self._arrays[name] = np.frombuffer(mmap.mmap(descriptor, nbytes, access=access) if nbytes else b"", np.uint8)
        os.close(descriptor)

    def unmap(self, name: str) -> None:
        del self._arrays[name]

    def release(self, digest: str) -> None:
        self._buffers.release(digest)

    def check(self, plan: Plan, when: str | None) -> Screening:
        """`when` opens a fault's message. It is None if `screen` follows, which completes the check."""
        bound = self._bind(plan)
        return self._checker.check_before_timing(bound) if when is None else self._checker.check(bound, when)

    def check_after_timing(self, plan: Plan) -> Screening:
        """Follows `check` and launches of the same plan, and looks first at what the last launch left."""
        return self._checker.check_after_timing(self._bind(plan))

    def probe(self, name: str, *arguments: object) -> object:
        """Calls a method of `InputProbes`."""
        return getattr(self._probes, name)(*arguments)

    def screen(self, plan: Plan, timing: Timing, leader_ms: float | None) -> Screening:
        """Follows `check` of the same plan. Samples until the stopping rule is met, then checks once more."""
        bound = self._bind(plan)
        samples: list[float] = []
        while not screened_enough(samples, leader_ms):
            samples.append(self._positive_sample(bound, timing, "device", back_to_back=bool(samples)))
        last = self._checker.check_after_timing(bound, timing if is_long(samples) else None)
        return replace(last, samples_ms=(*samples, *map(_rounded, last.samples_ms)))

    def sample(self, plan: Plan, timing: Timing, clock: Clock, disturbed: bool) -> float:
        return self._positive_sample(self._bind(plan), timing, clock, disturbed=disturbed)

    def launch(self, plan: Plan, times: int = 1) -> None:
        """Launches, and does nothing else that a profiler would see."""
        bound = self._bind(plan)
        for _ in range(times):
            self._stopwatch.launch(bound)

    def first_launch(self, plan: Plan) -> None:
        """Launches the plan, unless this worker has done so before."""
        if not self._stopwatch.has_launched(plan):
            self.launch(plan)

    def joules(self) -> float:
        return self._meter.joules()

    def clocks(self) -> Clocks:
        return self._meter.clocks()

    def energy(self, plan: Plan) -> dict[str, float]:
        return measure_energy(self._meter, self._stopwatch, self._bind(plan))

    def count_events(self, plan: Plan, timing: Timing) -> Readings:
        return count_events(self._stopwatch, self._bind(plan), timing)

    def evict(self) -> None:
        self._driver.evict_caches()

    def stage(self, plan: Plan, arena_name: str, offsets: Mapping[int, int]) -> None:
        """Readies `execute`. `offsets` has the place in the arena of each slot that comes or goes through it."""
        self._staged = self._bind(plan, transient=True)
        allocations, arena = self._staged.binding.allocations, self._arrays[arena_name]
        self._crossing = [
            (plan.slots[index], allocations[index].buffer, arena[offset:][: plan.slots[index].nbytes])
            for index, offset in offsets.items()
        ]

    def execute(self) -> None:
        start = self._buffers.guard_bytes
        for slot, buffer, shared in self._crossing:
            if slot.role is not Role.OUTPUT:
                buffer.write(start, shared)
            elif start:  # A sanitizer, which has no guard zones, must see an output as uninitialized.
                buffer.fill(POISON[0])  # never an earlier call's result
        self._stopwatch.launch(self._staged)
        for slot, buffer, shared in self._crossing:
            if slot.is_result:
                buffer.read(start, shared)

    def _open_meter(self) -> None:
        with suppress(WorkbenchError):  # a reading meets it again
            _ = self._meter

    @cached_property
    def _meter(self) -> Meter:
        return open_meter(self._device)

    def _bind(self, plan: Plan, *, transient: bool = False) -> Bound:
        binding = self._buffers.bind(plan, self._arrays, transient=transient)
        return Bound(plan, binding, self._driver.bind(plan, binding.buffers(plan)))

    def _positive_sample(self, bound: Bound, timing: Timing, clock: Clock, **conditions: bool) -> float:
        for _ in range(_MAX_BAD_READINGS):
            if (elapsed_ms := self._stopwatch.sample(bound, timing, clock, **conditions)) > 0:
                return _rounded(elapsed_ms)
        raise Failure("launch_error", "The clock keeps reading zero or less: the launch is empty or too short.")


def _rounded(time_ms: float) -> float:
    return float(f"{time_ms:.6g}")  # finer than any clock, and short in the store
