"""Everything needed to measure on one device: its worker, more workers to build with, and recent builds."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from typing import Any, Self

from workbench.model.device import Device
from workbench.model.plan import Build, Built, Job
from workbench.model.signature import misfit
from workbench.model.trial import Accuracy, Clock, Failure, Timing
from workbench.services.builders import Builders
from workbench.services.spares import Spares
from workbench.services.supervisor import DEFAULT_TIMEOUT_S, Supervisor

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
        self.builders = Builders(self.supervisor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.builders.close()

    def prebuild(self, builds: Sequence[Build]) -> None:
        """Compiles in parallel, and returns only when all is done."""
        self.builders.start(builds, with_measurer=True)
        self.builders.wait()
        for build in builds:
            with suppress(Failure):
                self.builders.result(build)

    def build_ahead(self, builds: Sequence[Build]) -> None:
        """A GPU can screen the first while the rest compile. On a processor nothing may compile during a timing."""
        if self.device.kind != "gpu":
            self.prebuild(builds)
        elif builds:
            self.builders.start(builds, with_measurer=False)
            with suppress(Failure):  # the first job meets it again, and gets a row
                self.supervisor.request("build", "prepare")

    def make_room(self, builds: Sequence[Build]) -> None:
        """Lets the worker hold all of these at once."""
        self.supervisor.make_room(builds)

    def built(self, job: Job) -> Built:
        """The job's build, once its arguments are seen to fit."""
        built = self.builders.result(job.build)
        if job.build.source.language == "opencl" and (problem := misfit(job.plan, built)):
            raise Failure("launch_error", problem, phase="build", misfit=True)
        return built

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
        self._spares = self.enter_context(closing(Spares()))

    def on(self, device: Device) -> Rig:
        if device not in self._rigs:
            self._rigs[device] = self.enter_context(Rig(device, self._timeout_s, new_worker=self._spares.take))
        return self._rigs[device]
