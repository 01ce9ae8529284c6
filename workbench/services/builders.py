"""Compiling in several workers at once, and remembering recent builds."""

import copy
import os
import queue
import threading
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from workbench.model.plan import Build, Built
from workbench.model.trial import Failure
from workbench.services.supervisor import Supervisor

MAX_BUILDERS = 8
KEPT_BUILDS = 512
# What it costs to start a worker, in builds.
_START_COST = 3


def most_builders() -> int:
    return min(MAX_BUILDERS, len(os.sched_getaffinity(0)))


def builders_for(builds: int) -> int:
    return min(most_builders(), builds // _START_COST)


class Builders:
    def __init__(self, measurer: Supervisor) -> None:
        self.most = most_builders()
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
        count = min(len(missing), builders_for(self._asked))
        if count < 2:
            return
        measurer = self._measurer
        while len(self._hired) < count - with_measurer:
            self._hired.append(Supervisor(measurer.device, measurer.timeout_s, new_worker=measurer.new_worker))
        idle: queue.SimpleQueue[Supervisor] = queue.SimpleQueue()
        for builder in [measurer] * with_measurer + self._hired[: count - with_measurer]:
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
            builder.interrupt()
        self.wait()
        if self._measurer.device.kind == "gpu":
            # Its driver takes a while over each dead process, which nobody has to watch.
            threading.Thread(target=_stop_all, args=[everyone]).start()
        else:
            _stop_all(everyone)


def _stop_all(builders: list[Supervisor]) -> None:
    for builder in builders:
        builder.stop()


def _outcome(build: Build, builder: Supervisor) -> Built | Failure:
    try:
        return builder.with_retry(lambda: builder.build(build))
    except Failure as failure:
        return copy.copy(failure)  # without the traceback and all that it holds
