"""Launching a plan under the right conditions: data restored, caches warm or cold, and a time limit."""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from workbench.backends.driver import Driver, Launcher
from workbench.backends.watchdog import time_limit
from workbench.kernel.plan import Plan
from workbench.measuring.trial import BATCH_MS, Clock, Timing
from workbench.worker.buffers import Allocation, Binding

MAX_REPEATS = 100_000
# A shorter launch is run twice. A CPU's feels sleeping threads and cold branch predictors. A GPU's only has to fetch
# its code, which takes a few microseconds.
CPU_WARM_UP_MS, GPU_WARM_UP_MS = 1.0, 0.5


@dataclass(frozen=True)
class Bound:
    """A plan that is ready to launch."""

    plan: Plan
    binding: Binding
    launcher: Launcher


class Stopwatch:
    def __init__(self, driver: Driver, timeout_s: float, *, on_gpu: bool) -> None:
        self._warm_up_below_ms = GPU_WARM_UP_MS if on_gpu else CPU_WARM_UP_MS
        self._driver = driver
        self._timeout_s = timeout_s
        self._latest_ms: dict[object, float] = {}
        self._in_cache: list[Allocation] = []

    def launch(
        self,
        bound: Bound,
        *,
        timing: Timing = "warm",
        clock: Clock = "host",
        repeats: int = 1,
        within: AbstractContextManager[None] | None = None,
    ) -> float:
        """`within` encloses the launch alone, without what prepares it."""
        grace_s = 0.0 if self.has_launched(bound.plan) else self._driver.first_launch_grace_s
        bound.binding.restore()
        if timing == "cold":
            self._driver.evict_caches()
        with time_limit(self._timeout_s + grace_s), within or nullcontext():
            elapsed_ms = self._latest_ms[_identity(bound.plan)] = bound.launcher(clock, repeats)
        self._in_cache = list(bound.binding.allocations.values())
        return elapsed_ms

    def has_launched(self, plan: Plan) -> bool:
        return _identity(plan) in self._latest_ms

    def sample(
        self, bound: Bound, timing: Timing, clock: Clock, *, disturbed: bool = False, back_to_back: bool = False
    ) -> float:
        """Times one launch, after another to warm up if that is needed.

        Args:
            disturbed: Something else has used the device since this worker last did.
            back_to_back: A sample of the same plan has only just ended, and serves as the warm-up.
        """
        latest_ms = self._latest_ms.get(_identity(bound.plan))
        warm = not disturbed and self._in_cache == list(bound.binding.allocations.values())
        if latest_ms is None or (
            timing == "warm" and not back_to_back and (not warm or latest_ms < self._warm_up_below_ms)
        ):
            latest_ms = self.launch(bound)
        repeats = 1
        if self._driver.can_repeat and timing == "warm" and not bound.binding.initials:
            repeats = math.ceil(BATCH_MS / max(latest_ms, BATCH_MS / MAX_REPEATS))
        return self.launch(bound, timing=timing, clock=clock, repeats=repeats)


def _identity(plan: Plan) -> object:
    return plan.build_key, plan.calls
