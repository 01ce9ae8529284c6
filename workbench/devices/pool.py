"""This machine's devices, and the queue through which tuning reaches one. A cluster subclasses both."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Self, TypeVar

from workbench.backends.backend import backend_for
from workbench.backends.host import cores
from workbench.devices.builders import builders_for, most_builders
from workbench.devices.discovery import devices_of, discovered, find_device
from workbench.devices.environment import environment
from workbench.devices.screener import Outcome, Screener, Task
from workbench.devices.session import DEFAULT_TIMEOUT_S, DeviceSession
from workbench.devices.worker_process import WorkerProcess
from workbench.kernel.device import Device
from workbench.kernel.kernel import Variant
from workbench.kernel.plan import Job
from workbench.kernel.planning import Planner

Wanted = tuple[str | Device | None, str | None]
"""A device as a user names it, and the language that it must run, if any."""
Result = TypeVar("Result")

# Configurations that are built together, for each builder, when their order doesn't depend on results.
_BATCH_PER_BUILDER = 8


class TrialQueue:
    """The trials of one problem that are waiting for one model of device."""

    in_order = True
    """Whether outcomes come in the order of their tasks, so that a seeded search repeats itself."""

    def __init__(self, session: DeviceSession) -> None:
        self.device = session.device
        self.label = session.device.model
        self.environment: dict[str, Any] = environment()
        self._screener = Screener(session)
        self._waiting: deque[Task] = deque()

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def room(self, remaining: int, *, adaptive: bool) -> int:
        """How many tasks to submit now. It is few if they are `adaptive`: chosen by the outcomes so far."""
        return most_builders() * (1 if adaptive else _BATCH_PER_BUILDER)

    def submit(self, tasks: Sequence[Task]) -> None:
        self._screener.session.build_ahead([task.job.build for task in tasks])
        self._waiting += tasks

    def outcomes(self) -> Iterator[Outcome]:
        """Yields the outcomes of some or all of the submitted tasks, as they arrive."""
        while self._waiting:
            yield self._screener.screen(self._waiting.popleft())

    def on_one_device(self, work: Callable[[Screener], Result], jobs: Sequence[Job]) -> Result:
        """Runs `work`, which uses `jobs`, next to a single device."""
        return work(self._screener)


class DevicePool:
    """Keeps workers and their builds alive from one `tune`, `sweep` or `compare` to the next.

    Pass it to those as `client=`, inside a `with` block. Otherwise each call starts workers of its own.
    """

    remote = False
    """Whether the devices are in other processes, where the caller's own functions can't run."""

    def __init__(self) -> None:
        self.cross_checked: set[tuple[Any, ...]] = set()
        """The sides of comparisons that need no second cross-check. @private"""
        self._sessions: dict[tuple[Device, float], DeviceSession] = {}
        self._spare_workers: deque[WorkerProcess] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the workers. Using the pool again starts new ones."""
        for worker in self._spare_workers:
            worker.interrupt()
        while self._sessions:
            self._sessions.popitem()[1].close()
        while self._spare_workers:
            self._spare_workers.popleft().stop()

    def prebuild(self, variants: Iterable[Variant], device: str | Device | None = None) -> None:
        """Compiles variants in parallel, for later calls on `device` that have the default `timeout`."""
        planner = Planner()
        if builds := [planner.job(variant).build for variant in variants]:
            self.session(find_device(device, builds[0].source.language), DEFAULT_TIMEOUT_S).prebuild(builds)

    def session(self, device: Device, timeout_s: float) -> DeviceSession:
        """The one session for this device and time limit. @private"""
        if (device, timeout_s) not in self._sessions:
            new_worker = partial(_spare_or_new, self._spare_workers)
            self._sessions[device, timeout_s] = DeviceSession(device, timeout_s, new_worker=new_worker)
        return self._sessions[device, timeout_s]

    def queues(self, wanted: Wanted, timeout_s: float, configurations: int = 0) -> Sequence[TrialQueue]:
        """A queue for each different device that matches, made ready for this many configurations. @private"""
        device, language = wanted
        if not (configurations and language) or isinstance(device, Device) or discovered(backend_for(language)):
            return [TrialQueue(self.session(find_device(*wanted), timeout_s))]
        # Workers are slow to load their libraries, so the builders do that while the first one lists the devices.
        backend, count = backend_for(language), min(1 + builders_for(configurations), cores())
        workers = [WorkerProcess(preload=backend) for _ in range(count)]
        self._spare_workers += workers
        devices_of(backend, workers[0])
        session = self.session(find_device(*wanted), timeout_s)
        if session.adopt(workers[0]):  # its driver has started already
            self._spare_workers.remove(workers[0])
        return [TrialQueue(session)]

    def run_on(
        self, wanted: Sequence[Wanted], timeout_s: float, work: Callable[..., Result], jobs: Sequence[Job]
    ) -> Result:
        """Calls `work`, which uses `jobs`, with a session for each of `wanted`, all on one machine. @private"""
        return work([self.session(find_device(*each), timeout_s) for each in wanted])


def _spare_or_new(spare_workers: deque[WorkerProcess]) -> WorkerProcess:
    try:
        return spare_workers.popleft()
    except IndexError:  # not `if spare_workers`, as several threads take from it
        return WorkerProcess()
