"""Everything needed to measure on one device: its worker, more workers to build with, and recent builds."""

import copy
import os
import queue
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, Self

from workbench.model.device import Device
from workbench.model.plan import Build, Built, Job
from workbench.model.signature import misfit
from workbench.model.trial import Accuracy, Clock, Failure, Timing
from workbench.services.supervisor import DEFAULT_TIMEOUT_S, Supervisor

# Each builder holds a driver context, which on a GPU takes hundreds of megabytes and starts slowly.
MAX_BUILDERS = 8
# An extra builder costs about two builds to start.
BUILDS_PER_BUILDER = 3
KEPT_BUILDS = 512

# Every device that this process has had a rig on, with its driver, for a report to name.
DEVICES_USED: dict[str, str] = {}


@dataclass(frozen=True)
class Screening:
    accuracy: Accuracy
    samples_ms: tuple[float, ...]
    printed: str


class Rig:
    """Its methods raise `Failure` for a job's own faults, and leave the rig ready for the next job."""

    def __init__(self, device: Device, timeout_s: float = DEFAULT_TIMEOUT_S, **supervision: Any) -> None:
        DEVICES_USED[device.model] = device.driver
        self.device = device
        self.timeout_s = timeout_s
        self.supervisor = Supervisor(device, timeout_s, **supervision)
        self.parallel_builds = min(MAX_BUILDERS, len(os.sched_getaffinity(0)))
        self._builds_asked = 0
        self._builders = [self.supervisor]
        self._builds: OrderedDict[str, Built | Failure] = OrderedDict()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        with ThreadPoolExecutor(len(self._builders)) as threads:
            list(threads.map(Supervisor.stop, self._builders))

    def prebuild(self, builds: Sequence[Build], *, together: bool = False) -> None:
        """Compiles in parallel, and returns only when all is done: nothing may compile during a timing.

        With `together`, the worker will be able to hold them all at once.
        """
        self._build_missing(builds)
        if together:
            self.supervisor.make_room(builds)

    def _build_missing(self, builds: Sequence[Build]) -> None:
        missing = list({build.key: build for build in builds if build.key not in self._builds}.values())
        self._builds_asked += len(missing)
        while len(self._builders) < min(self.parallel_builds, len(missing), self._builds_asked // BUILDS_PER_BUILDER):
            self._builders.append(Supervisor(self.device, self.timeout_s))
        if len(self._builders) == 1 or len(missing) <= 1:
            for build in missing:
                self._build(build, self.supervisor)
            return
        waiting: queue.SimpleQueue[Build] = queue.SimpleQueue()
        for build in missing:
            waiting.put(build)

        def drain(builder: Supervisor) -> None:
            with suppress(queue.Empty):
                while True:
                    self._build(waiting.get_nowait(), builder)

        with ThreadPoolExecutor(len(self._builders)) as threads:
            try:
                list(threads.map(drain, self._builders))
            except BaseException:
                with suppress(queue.Empty):
                    while True:
                        waiting.get_nowait()
                for builder in self._builders:
                    builder.interrupt()
                raise

    def _build(self, build: Build, builder: Supervisor) -> None:
        try:
            self._builds[build.key] = builder.with_retry(lambda: builder.build(build))
        except Failure as failure:
            self._builds[build.key] = copy.copy(failure)  # without the traceback and all that it holds
        if len(self._builds) > KEPT_BUILDS:
            self._builds.popitem(last=False)

    def built(self, job: Job) -> Built:
        """The job's build, once its arguments are seen to fit."""
        if job.build.key not in self._builds:
            self._build(job.build, self.supervisor)
        self._builds.move_to_end(job.build.key)
        outcome = self._builds[job.build.key]
        if isinstance(outcome, Failure):
            raise copy.copy(outcome)
        if job.build.source.language == "opencl" and (problem := misfit(job.plan, outcome)):
            raise Failure("launch_error", problem, phase="build", misfit=True)
        return outcome

    def load(self, job: Job) -> None:
        self.supervisor.load(job, self.built(job))

    def check(self, job: Job) -> Screening:
        """Without timing."""
        return self.supervisor.with_retry(lambda: Screening(self._check(job), (), self._printed()))

    def screen(self, job: Job, timing: Timing, leader_ms: float | None) -> Screening:
        def attempt() -> Screening:
            accuracy = self._check(job)
            samples = self.supervisor.request("time", "screen", job.plan, timing, leader_ms)
            return Screening(accuracy, tuple(samples), self._printed())

        return self.supervisor.with_retry(attempt)

    def sample(self, job: Job, timing: Timing, clock: Clock = "device", *, disturbed: bool = False) -> float:
        """Milliseconds, above 0. `disturbed` says that another process has just used the device."""

        def attempt() -> float:
            self._prepare(job)
            return self.supervisor.request("time", "sample", job.plan, timing, clock, disturbed)

        return self.supervisor.with_retry(attempt)

    def evict_caches(self) -> None:
        self.supervisor.request("time", "evict")

    def _prepare(self, job: Job) -> None:
        self.load(job)
        self.supervisor.share_arrays(job)

    def _check(self, job: Job) -> Accuracy:
        self._prepare(job)
        self._printed()  # what came before is not this kernel's
        return self.supervisor.request("check", "check", job.plan)

    def _printed(self) -> str:
        return self.supervisor.worker.take_output()


class Rigs(ExitStack):
    """A rig for each device that a workflow comes to, closed together."""

    def __init__(self, timeout_s: float) -> None:
        super().__init__()
        self._timeout_s = timeout_s
        self._rigs: dict[Device, Rig] = {}

    def on(self, device: Device) -> Rig:
        if device not in self._rigs:
            self._rigs[device] = self.enter_context(Rig(device, self._timeout_s))
        return self._rigs[device]
