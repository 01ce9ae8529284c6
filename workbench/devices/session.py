"""One device's worker: started when needed, given what each job needs, and replaced after a fault."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from workbench.backends.backend import backend_for
from workbench.devices.builders import Builders
from workbench.devices.shared_memory import MemoryFile, SharedArrays
from workbench.devices.worker_process import WorkerProcess
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.plan import Build, Built, Job
from workbench.measuring.trial import AFTER_TIMING, Clock, Failure, Screening, Timing

DEFAULT_TIMEOUT_S = 10.0
MIN_BUILD_LIMIT_S = 60.0
MAX_TIMEOUT_S = 1e6
# Drivers and loaders never give back all that a build took, so a worker is replaced after this many.
BUILDS_PER_WORKER = 200

# The driver of every device that this process has used, for a report to name.
DEVICES_USED: dict[str, str] = {}

_Result = TypeVar("_Result")


def require_timeout(timeout_s: object) -> None:
    if isinstance(timeout_s, bool) or not isinstance(timeout_s, int | float) or not timeout_s > 0:
        raise WorkbenchError(f"timeout is {timeout_s!r}; it must be a number of seconds above 0.")


def phase_limit_s(phase: str, timeout_s: float) -> float:
    return min(max(MIN_BUILD_LIMIT_S, timeout_s) if phase == "build" else timeout_s, MAX_TIMEOUT_S)


class DeviceSession:
    """Builds, checks and times jobs on one device.

    A job's own fault is raised as a `Failure`, after which the session is ready for the next job.
    """

    def __init__(
        self,
        device: Device,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        *,
        new_worker: Callable[[], WorkerProcess] = WorkerProcess,
        guarded: bool = True,
    ) -> None:
        require_timeout(timeout_s)
        DEVICES_USED[device.model] = device.driver
        self.device = device
        self.backend = backend_for(device.language)
        self.timeout_s = min(timeout_s, MAX_TIMEOUT_S)
        self.shared = SharedArrays()
        self._builders = Builders(partial(DeviceSession, device, timeout_s, new_worker=new_worker))
        self._new_worker = new_worker
        self._guarded = guarded
        self._worker: WorkerProcess | None = None
        self._adopted: WorkerProcess | None = None
        self._closed = False
        self.stop_worker()

    def check(self, job: Job, *, after_timing: bool = False) -> Screening:
        """Launches the job and checks what it did, without timing it."""
        return self.ask([job], "time" if after_timing else "check", "check", job.plan, AFTER_TIMING * after_timing)

    def screen(self, job: Job, timing: Timing, leader_ms: float | None) -> Screening:
        """Checks the job, takes a few samples of its time, and checks it again."""

        def attempt() -> Screening:
            self._prepare([job])
            self.request("check", "check", job.plan, None)
            return self.request("time", "screen", job.plan, timing, leader_ms)

        return self.with_retry(attempt)

    def sample(self, job: Job, timing: Timing, clock: Clock = "device", *, disturbed: bool = False) -> float:
        """Times the job once, in milliseconds. `disturbed` says that another process has just used the device."""
        return self.ask([job], "time", "sample", job.plan, timing, clock, disturbed)

    def energy(self, job: Job) -> dict[str, float]:
        """Launches the job back to back for as long as the energy counter needs, and returns `ENERGY_COLUMNS`."""
        return {name: float(f"{value:.4g}") for name, value in self.ask([job], "time", "energy", job.plan).items()}

    def ask(self, jobs: Sequence[Job], phase: str, name: str, *arguments: object) -> Any:
        """Makes a request, having given the worker the builds and arrays of `jobs`."""

        def attempt() -> Any:
            self._prepare(jobs)
            return self.request(phase, name, *arguments)

        return self.with_retry(attempt)

    def _prepare(self, jobs: Sequence[Job]) -> None:
        if len(jobs) > 1:
            self.prebuild([replace(job.build, instance="") for job in jobs])
            self.make_room([job.build for job in jobs])
        for job in jobs:
            self.load(job)
        arrays = {digest: array for job in jobs for digest, array in job.arrays.items()}
        for digest, array in arrays.items():
            self.map(digest, self.shared.share(digest, array))
        self.shared.drop_idle(arrays)
        for digest in self._mapped - self.shared.files.keys():
            self.unmap(digest)
        self.worker.take_output()  # what was printed before is not this kernel's

    def prebuild(self, builds: Sequence[Build]) -> None:
        """Compiles in parallel, and returns when all is done."""
        self._builders.start(builds, helped_by=self)
        self._builders.wait()
        for build in builds:
            with suppress(Failure):
                self._builders.result(build, self)

    def build_ahead(self, builds: Sequence[Build]) -> None:
        """Starts compiling. On a CPU it also waits, since nothing may compile there during a timing."""
        if not self.device.is_gpu:
            self.prebuild(builds)
        elif builds:
            self._builders.start(builds, helped_by=None)
            with suppress(Failure):  # the first job meets it again, and gets a row
                self.request("build", "prepare")

    def compile(self, build: Build) -> Built:
        """Builds in this session's own worker, whether or not that was done before."""

        def attempt() -> Built:
            self._count_build(build)
            return self.request("build", "build", build, phase_limit_s("build", self.timeout_s))

        return self.with_retry(attempt)

    def built(self, job: Job) -> Built:
        """Returns the job's build, after checking that its arguments fit the entry points."""
        built = self._builders.result(replace(job.build, instance="") if job.build.instance else job.build, self)
        if problem := self.backend.argument_mismatch(job.plan, built):
            raise Failure("launch_error", problem, phase="build", bad_arguments=True)
        return built

    def load(self, job: Job) -> None:
        built = self.built(job)
        self._count_build(job.build)
        if job.build.key not in self._loaded:
            self.request("build", "load", job.build, built, phase_limit_s("build", self.timeout_s))
            self._loaded.add(job.build.key)

    def make_room(self, builds: Sequence[Build]) -> None:
        """Replaces the worker now if it couldn't take on all of these builds."""
        if len(self._builds.union(build.key for build in builds)) > BUILDS_PER_WORKER:
            self.stop_worker()

    def _count_build(self, build: Build) -> None:
        if build.key not in self._builds:
            self.make_room([build])
        _ = self.worker
        self._builds.add(build.key)

    def map(self, name: str, file: MemoryFile, *, writable: bool = False) -> None:
        worker = self.worker
        if name not in self._mapped:
            worker.request("map", name, file.nbytes, writable, descriptor=file.descriptor)
            self._mapped.add(name)

    def unmap(self, name: str) -> None:
        if name in self._mapped:
            self.worker.request("unmap", name)
            self._mapped.discard(name)

    def request(self, phase: str, name: str, *arguments: object) -> Any:
        """Calls a method of the worker's `Requests`. A failure that names no phase is put down to `phase`."""
        try:
            return self.worker.request(name, *arguments)
        except Failure as failure:
            failure.phase = failure.phase or phase
            if failure.status == "timeout":
                what = "build" if phase == "build" else "launch"
                failure.message = f"The {what} did not finish within {phase_limit_s(phase, self.timeout_s):g} s."
            if failure.damaging:
                self.stop_worker()
            raise

    def with_retry(self, attempt: Callable[[], _Result]) -> _Result:
        """Tries again in a fresh worker after a crash, which an earlier kernel's damage may have caused."""
        used = bool(self._builds)
        try:
            return attempt()
        except Failure as failure:
            if failure.status != "crashed" or not used or self._closed:
                raise
        self.stop_worker()
        return attempt()

    @property
    def worker(self) -> WorkerProcess:
        """The living worker, which is started if there is none."""
        if self._closed:
            raise WorkbenchError("The run was stopped.")
        if self._worker is None or not self._worker.stop.alive:
            self.stop_worker()
            self._worker, self._adopted = self._adopted or self._new_worker(), None
            try:
                self._worker.request("open", self.backend, self.device, self.timeout_s, self._guarded)
            except Failure as failure:
                self._worker.stop()
                raise WorkbenchError(f"Can't open {self.device.name}: {failure}") from None
        return self._worker

    def adopt(self, worker: WorkerProcess) -> bool:
        """Takes a worker that has opened no device as its first, unless it has had one. Returns whether it did."""
        if not (self._worker or self._adopted):
            self._adopted = worker
        return self._adopted is worker

    def stop_worker(self) -> None:
        if self._worker:
            self._worker.stop()
        self.resident: set[str] = set()
        self._mapped: set[str] = set()
        self._loaded: set[str] = set()
        self._builds: set[str] = set()

    def close(self) -> None:
        """Ends all of its workers for good, even those that are busy in other threads."""
        self._worker = self._adopted or self._worker
        everyone = [self, *self._builders.cancel()]
        for session in everyone:
            session._closed = True
            if session._worker:
                session._worker.interrupt()
        self._builders.wait()
        if self.device.is_gpu:  # Its driver is slow to clean up after each process, and nobody need wait for that.
            threading.Thread(target=_stop_workers, args=[everyone]).start()
        else:
            _stop_workers(everyone)


def _stop_workers(sessions: list[DeviceSession]) -> None:
    for session in sessions:
        session.stop_worker()
