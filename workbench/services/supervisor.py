"""A device's worker, kept usable: started when needed, given what a job needs, and replaced after a fault."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from workbench.model.device import Device
from workbench.model.errors import WorkbenchError
from workbench.model.plan import Build, Built, Job
from workbench.model.trial import Failure
from workbench.services.shared_memory import MemoryFile, SharedArrays
from workbench.services.worker_process import WorkerProcess

DEFAULT_TIMEOUT_S = 10.0
MIN_BUILD_LIMIT_S = 60.0
MAX_TIMEOUT_S = 1e6
# Drivers and loaders never give back all that a build took, so a worker retires after this many.
BUILDS_PER_WORKER = 200

_Result = TypeVar("_Result")


def require_timeout(timeout_s: object) -> None:
    if isinstance(timeout_s, bool) or not isinstance(timeout_s, int | float) or not timeout_s > 0:
        raise WorkbenchError(f"timeout is {timeout_s!r}; it must be a number of seconds above 0.")


def phase_limit_s(phase: str, timeout_s: float) -> float:
    return min(max(MIN_BUILD_LIMIT_S, timeout_s) if phase == "build" else timeout_s, MAX_TIMEOUT_S)


class Supervisor:
    def __init__(
        self,
        device: Device,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        *,
        new_worker: Callable[[], WorkerProcess] = WorkerProcess,
        guarded: bool = True,
    ) -> None:
        require_timeout(timeout_s)
        self.device = device
        self.timeout_s = min(timeout_s, MAX_TIMEOUT_S)
        self.shared = SharedArrays()
        self.new_worker = new_worker
        self._guarded = guarded
        self._worker: WorkerProcess | None = None
        self._interrupted = False
        self._forget_worker()

    def _forget_worker(self) -> None:
        self.resident: set[str] = set()
        self._mapped: set[str] = set()
        self._loaded: set[str] = set()
        self._builds: set[str] = set()

    @property
    def worker(self) -> WorkerProcess:
        if self._interrupted:
            raise WorkbenchError("The run was stopped.")
        if self._worker is None or not self._worker.stop.alive:
            self._forget_worker()
            self._worker = self.new_worker()
            try:
                self._worker.request("open", self.device, self.timeout_s, self._guarded)
            except Failure as failure:
                self._worker.stop()
                raise WorkbenchError(f"Can't open {self.device.name}: {failure}") from None
        return self._worker

    def limit_s(self, phase: str) -> float:
        return phase_limit_s(phase, self.timeout_s)

    def stop(self) -> None:
        if self._worker:
            self._worker.stop()
        self._forget_worker()

    def interrupt(self) -> None:
        """From another thread, and for good: the request in flight fails and is not tried again."""
        self._interrupted = True
        if self._worker:
            self._worker.interrupt()

    def build(self, build: Build) -> Built:
        self._count_build(build)
        return self.request("build", "build", build, self.limit_s("build"))

    def load(self, job: Job, built: Built) -> None:
        self._count_build(job.build)
        if job.build.key not in self._loaded:
            self.request("build", "load", job.build, built, self.limit_s("build"))
            self._loaded.add(job.build.key)

    def share_arrays(self, job: Job) -> None:
        for digest, array in job.arrays.items():
            self.map(digest, self.shared.share(digest, array))
        self.shared.drop_idle(job.arrays)
        for digest in self._mapped - self.shared.files.keys():
            self.unmap(digest)

    def map(self, name: str, file: MemoryFile, *, writable: bool = False) -> None:
        worker = self.worker
        if name not in self._mapped:
            worker.request("map", name, file.nbytes, writable, descriptor=file.descriptor)
            self._mapped.add(name)

    def unmap(self, name: str) -> None:
        if name in self._mapped:
            self.worker.request("unmap", name)
            self._mapped.discard(name)

    def with_retry(self, attempt: Callable[[], _Result]) -> _Result:
        """A used worker may die of earlier damage, so only a crash in a fresh one is the job's own."""
        used = bool(self._builds)
        try:
            return attempt()
        except Failure as failure:
            if failure.status != "crashed" or not used or self._interrupted:
                raise
        self.stop()
        return attempt()

    def request(self, phase: str, name: str, *arguments: object) -> Any:
        try:
            return self.worker.request(name, *arguments)
        except Failure as failure:
            failure.phase = failure.phase or phase
            if failure.status == "timeout":
                what = "build" if phase == "build" else "launch"
                failure.message = f"The {what} did not finish within {self.limit_s(phase):g} s."
            if failure.damaging:
                self.stop()
            raise

    def make_room(self, builds: Iterable[Build]) -> None:
        """Retires the worker now if it couldn't take on all of these."""
        if len(self._builds.union(build.key for build in builds)) > BUILDS_PER_WORKER:
            self.stop()

    def _count_build(self, build: Build) -> None:
        if build.key not in self._builds:
            self.make_room([build])
        _ = self.worker
        self._builds.add(build.key)
