"""Compiling in several workers at once, and remembering recent builds."""

import copy
import math
import os
import queue
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from workbench.model.plan import Build, Built
from workbench.model.trial import Failure
from workbench.services.supervisor import Supervisor

MAX_BUILDERS = 8
KEPT_BUILDS = 512
# In builds: what it costs to start a worker, and the part of that which a GPU's driver does serially.
_START_COST = 3
_CONTEXT_COST = 1.5


class Builders:
    def __init__(self, measurer: Supervisor) -> None:
        self.most = min(MAX_BUILDERS, len(os.sched_getaffinity(0)))
        self._measurer = measurer
        self._hired: list[Supervisor] = []
        self._asked = 0
        self._builds: OrderedDict[str, Future[Built | Failure]] = OrderedDict()
        self._threads: ThreadPoolExecutor | None = None

    def start(self, builds: Sequence[Build], *, with_measurer: bool) -> None:
        """Returns at once. What is too little to share out is left for `result` to build."""
        self.wait()
        missing = list({build.key: build for build in builds if build.key not in self._builds}.values())
        self._asked += len(missing)
        count = min(self.most, len(missing), self._worth_starting())
        if count < 2:
            return
        while len(self._hired) < count - with_measurer:
            self._hired.append(Supervisor(self._measurer.device, self._measurer.timeout_s))
        idle: queue.SimpleQueue[Supervisor] = queue.SimpleQueue()
        for builder in [self._measurer] * with_measurer + self._hired[: count - with_measurer]:
            idle.put(builder)

        def on_any(build: Build) -> Built | Failure:
            builder = idle.get()
            try:
                return _outcome(build, builder)
            finally:
                idle.put(builder)

        self._threads = ThreadPoolExecutor(count)
        self._builds |= {build.key: self._threads.submit(on_any, build) for build in missing}

    def wait(self) -> None:
        if self._threads:
            self._threads.shutdown()
            self._threads = None

    def result(self, build: Build) -> Built:
        if build.key not in self._builds:
            done: Future[Built | Failure] = Future()
            done.set_result(_outcome(build, self._measurer))
            self._builds[build.key] = done
        self._builds.move_to_end(build.key)
        outcome = self._builds[build.key].result()
        while len(self._builds) > KEPT_BUILDS:
            self._builds.popitem(last=False)
        if isinstance(outcome, Failure):
            raise copy.copy(outcome)
        return outcome

    def close(self) -> None:
        everyone = [self._measurer, *self._hired]
        if self._threads:
            self._threads.shutdown(wait=False, cancel_futures=True)
        for builder in everyone:
            builder.interrupt()  # they end side by side, which on a GPU takes a while each
        self.wait()
        for builder in everyone:
            builder.stop()

    def _worth_starting(self) -> int:
        if self._measurer.device.kind == "gpu":
            # Its driver opens one context at a time, so the starts add up while the builds divide.
            return math.isqrt(int(self._asked / _CONTEXT_COST))
        return self._asked // _START_COST


def _outcome(build: Build, builder: Supervisor) -> Built | Failure:
    try:
        return builder.with_retry(lambda: builder.build(build))
    except Failure as failure:
        return copy.copy(failure)  # without the traceback and all that it holds
