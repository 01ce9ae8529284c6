"""Launches a plan back to back, and reads the energy counter or the CPU's counters meanwhile."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np

from workbench.backends.meters import Meter
from workbench.backends.perf_events import EVENTS, Counter, counting, thread_times_ns
from workbench.kernel.errors import WorkbenchError
from workbench.measuring.trial import Readings, Timing
from workbench.worker.stopwatch import Bound, Stopwatch

# Launches are queued this long at a time, so that waiting for a batch leaves the device idle for under a hundredth.
_BATCH_MS = 10.0
_MOST_IN_A_BATCH = 20_000
_POLL_S = 0.001
_LONGEST_STEP_S = 2.0
_CLEAR_STEP_S, _MOST_STEPS = 0.012, 3
_FEWEST_LAUNCHES = 2
# Every CPU has room for two counters at once, so Linux needn't rotate them and scale their counts.
_EVENTS_AT_ONCE = 2
_COUNTED_BATCHES = 3
# A thread counts as busy if it works at least this share of the time that the busiest does.
_BUSY_SHARE = 0.2


def measure_energy(meter: Meter, stopwatch: Stopwatch, bound: Bound) -> dict[str, float]:
    """Returns `energy_j` for one launch, and the mean `power_w`. Both are the whole device's, idle draw included."""
    meter.joules()  # raises if there is no counter
    repeats, batch_s = _batch(stopwatch, bound)
    window_s = max(meter.window_s, _FEWEST_LAUNCHES * batch_s)
    joules, watts = _joules_each(meter, lambda: stopwatch.launch(bound, repeats=repeats), window_s)
    if bound.binding.initials:
        # In-place arguments are restored before each launch, which is no part of the kernel's work.
        joules -= _joules_each(meter, lambda: _restore(bound), meter.window_s)[0]
        if joules <= 0:
            raise WorkbenchError("The launch uses too little energy to tell from restoring its in-place arguments.")
    return {"energy_j": joules / repeats, "power_w": watts}


def count_events(stopwatch: Stopwatch, bound: Bound, timing: Timing) -> Readings:
    """Returns each `perf_event` count for one launch, and how many threads did the work."""
    readings, names = Readings(), list(EVENTS)
    repeats = _batch(stopwatch, bound)[0] if timing == "warm" else 1
    before_ns = thread_times_ns()
    for first in range(0, len(names), _EVENTS_AT_ONCE):
        with ExitStack() as closing:
            counters = {}
            for name in names[first : first + _EVENTS_AT_ONCE]:
                with readings.attempt(name):
                    counters[name] = Counter(name, closing)
            for _ in range(_COUNTED_BATCHES if counters or not first else 0):
                stopwatch.launch(bound, timing=timing, repeats=repeats, within=counting())
            for name, counter in counters.items():
                with readings.attempt(name):
                    readings.values[name] = counter.total() / (_COUNTED_BATCHES * repeats)
    used_ns = [now - before_ns.get(thread, 0) for thread, now in thread_times_ns().items()]
    if used_ns and timing == "warm":  # Evicting the caches keeps threads busy too.
        readings.values["busy_threads"] = sum(each >= _BUSY_SHARE * max(used_ns) for each in used_ns)
    return readings


def _batch(stopwatch: Stopwatch, bound: Bound) -> tuple[int, float]:
    """How many launches to queue at a time, and the seconds that they take."""
    launch_ms = max(min(stopwatch.launch(bound) for _ in range(2)), _BATCH_MS / _MOST_IN_A_BATCH)
    repeats = 1 if bound.binding.initials else math.ceil(_BATCH_MS / launch_ms)
    return repeats, repeats * launch_ms / 1e3


def _restore(bound: Bound) -> None:
    bound.binding.restore()
    bound.binding.allocations[min(bound.binding.initials)].buffer.read(0, np.empty(1, np.uint8))  # waits for it


def _joules_each(meter: Meter, work: Callable[[], object], window_s: float) -> tuple[float, float]:
    """Repeats `work` while a thread watches the counter. Returns the joules for each time, and the watts."""

    def watch() -> list[tuple[float, float]]:
        steps = []
        for pause_s in (meter.settle_s, window_s):
            time.sleep(pause_s)
            steps.append(_next_step(meter))
        return steps

    ends_s = [time.monotonic()]
    with ThreadPoolExecutor(1) as thread:
        watching = thread.submit(watch)
        while not watching.done():
            work()
            ends_s.append(time.monotonic())
    (start_s, start_j), (end_s, end_j) = watching.result()
    done_at_start, done_at_end = np.interp([start_s, end_s], ends_s, range(len(ends_s)))
    return float((end_j - start_j) / (done_at_end - done_at_start)), (end_j - start_j) / (end_s - start_s)


def _next_step(meter: Meter) -> tuple[float, float]:
    """Waits for the counter to move, and returns the time and the reading. Between steps, a reading is stale.

    A read can stall, and then it is unclear when the step came. So such a step is passed over, a few times at most.
    """
    asked_s, joules = time.monotonic(), meter.joules()
    for _ in range(_MOST_STEPS):
        stale, deadline_s = joules, time.monotonic() + _LONGEST_STEP_S
        while joules == stale:
            if asked_s > deadline_s:
                raise WorkbenchError(f"The energy counter stood still for {_LONGEST_STEP_S:g} s under load.")
            time.sleep(_POLL_S)
            earliest_s, asked_s, joules = asked_s, time.monotonic(), meter.joules()
        if (latest_s := time.monotonic()) - earliest_s <= _CLEAR_STEP_S:
            break
    return (earliest_s + latest_s) / 2, joules
