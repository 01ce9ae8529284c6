"""Compiles in several workers at once, and remembers recent builds."""

import copy
import queue
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from cachetools import LRUCache

from workbench.backends.host import cores
from workbench.kernel.plan import Build, Built
from workbench.measuring.trial import Failure

if TYPE_CHECKING:
    from workbench.devices.session import DeviceSession

MAX_BUILDERS = 8
KEPT_BUILDS = 512
# Starting a worker takes about as long as this many builds.
_START_COST = 3


def most_builders() -> int:
    return min(MAX_BUILDERS, cores())


def builders_for(builds: int) -> int:
    return min(most_builders(), builds // _START_COST)


class Builders:
    """The sessions that compile for the one that measures."""

    def __init__(self, new_session: Callable[[], "DeviceSession"]) -> None:
        self._new_session = new_session
        self._sessions: list[DeviceSession] = []
        self._asked = 0
        self._builds: LRUCache[str, Future[Built | Failure]] = LRUCache(KEPT_BUILDS)
        self._threads: ThreadPoolExecutor | None = None

    def start(self, builds: Sequence[Build], *, helped_by: "DeviceSession | None") -> None:
        """Starts the builds and returns at once. If they are too few to share out, `result` builds them later."""
        self.wait()
        missing = list({build.key: build for build in builds if build.key not in self._builds}.values())
        self._asked += len(missing)
        count = min(len(missing), builders_for(self._asked))
        if count < 2:
            return
        helping = [helped_by] if helped_by else []
        self._sessions += (self._new_session() for _ in range(count - len(helping) - len(self._sessions)))
        idle: queue.SimpleQueue[DeviceSession] = queue.SimpleQueue()
        for session in [*helping, *self._sessions][:count]:
            idle.put(session)

        def on_any(build: Build) -> Built | Failure:
            session = idle.get()
            try:
                return _outcome(build, session)
            finally:
                idle.put(session)

        self._threads = ThreadPoolExecutor(count)
        self._builds.update({build.key: self._threads.submit(on_any, build) for build in missing})

    def wait(self) -> None:
        if self._threads:
            self._threads.shutdown()
            self._threads = None

    def result(self, build: Build, session: "DeviceSession") -> Built:
        """Returns the build or raises its failure. If it was never started, `session` builds it now."""
        if build.key not in self._builds:
            done: Future[Built | Failure] = Future()
            done.set_result(_outcome(build, session))
            self._builds[build.key] = done
        outcome = self._builds[build.key].result()
        if isinstance(outcome, Failure):
            raise copy.copy(outcome)
        return outcome

    def cancel(self) -> list["DeviceSession"]:
        """Drops the builds that haven't begun, and returns the sessions for their owner to close."""
        if self._threads:
            self._threads.shutdown(wait=False, cancel_futures=True)
        return self._sessions


def _outcome(build: Build, session: "DeviceSession") -> Built | Failure:
    try:
        return session.compile(build)
    except Failure as failure:
        return copy.copy(failure)  # without the traceback and all that it holds
