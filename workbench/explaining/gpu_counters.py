"""Reads an NVIDIA GPU's counters for one launch of a job, in a worker of its own under Nsight Compute."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from workbench.backends.cuda.entries import CudaBuilt
from workbench.backends.nvidia import nsight
from workbench.backends.opencl.ptx_route import for_cuda, group_size_probe
from workbench.comparing.sides import Answer, KernelSide
from workbench.devices.discovery import find_device
from workbench.devices.executor import Executor
from workbench.devices.session import DeviceSession
from workbench.devices.worker_process import WorkerProcess
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.plan import Built, Job
from workbench.measuring.trial import Failure, Timing

# Nsight Compute runs a launch again for each set of counters, and saves and restores the memory in between.
_REPLAYS, _SETUP_S = 30, 60


class _TranslatedSession(DeviceSession):
    """A CUDA session whose one build is an OpenCL program's PTX."""

    ptx: str

    def built(self, job: Job) -> Built:
        entries = [call.entry for call in job.plan.calls]
        return CudaBuilt(f"{self.ptx}\0".encode(), "", dict.fromkeys(entries), {entry: entry for entry in entries})


def read_gpu_counters(job: Job, own: DeviceSession, timing: Timing) -> tuple[list[dict[str, float]], Sequence[Any]]:
    """Returns the counters of each of the job's calls, and the outputs that the user's own tests have yet to see.

    The job is checked under the profiler, before and after the launch that is counted. `own` is its usual session.
    Raises `WorkbenchError` with the reason if there are no counters to believe.
    """
    try:
        device = find_device(own.device, "cuda")
    except WorkbenchError as error:
        raise WorkbenchError(f"An OpenCL kernel is profiled through the CUDA driver. {error}") from None
    with tempfile.NamedTemporaryFile("r", errors="replace") as report:
        new_worker = partial(WorkerProcess, under=nsight.command(Path(report.name), timing))
        kind = _TranslatedSession if device.language != own.device.language else DeviceSession
        with closing(kind(device, _SETUP_S + _REPLAYS * own.timeout_s, new_worker=new_worker)) as session:
            # Without a reference, it must at least give what it gives in its usual session.
            answers = () if job.plan.checked else KernelSide("", job, own).answers()
            if isinstance(session, _TranslatedSession):
                ptx = own.built(job).binary.decode(errors="replace")
                session.ptx, plan = for_cuda(ptx, job.plan, job.arrays, partial(_chosen_group, own))
                job = replace(job, plan=plan)
            with _explained_by(report, session):
                to_verify = _count_one_launch(job, session, answers)
        launches = nsight.read_report(text := Path(report.name).read_text(errors="replace"))
    if len(launches) != len(job.plan.calls) or not all(launches):
        counted = f"Nsight Compute counted {sum(map(bool, launches))} launches in place of {len(job.plan.calls)}."
        raise WorkbenchError(nsight.complaint(text) or counted)
    return launches, to_verify


def _chosen_group(session: DeviceSession, global_size: tuple[int, ...]) -> tuple[int, ...]:
    executor = Executor(session)
    (sizes,) = executor.run(executor.job(group_size_probe(global_size).variant())).values()
    return tuple(sizes.tolist())


def _count_one_launch(job: Job, session: DeviceSession, answers: Sequence[Answer]) -> Sequence[Any]:
    session.ask([job], "check", "check", job.plan, None)
    session.request("time", "launch", job.plan)  # The check has left other data in the caches.
    session.request("time", "call", partial(nsight.switch, on=True))
    session.request("time", "launch", job.plan)
    session.request("time", "call", partial(nsight.switch, on=False))
    to_verify = session.request("time", "check_after_timing", job.plan).to_verify
    if answers and (mismatch := KernelSide("", job, session).differs_from(answers, strictly=True)):
        raise Failure("wrong", mismatch.text)
    return to_verify


@contextmanager
def _explained_by(report: Any, session: DeviceSession) -> Iterator[None]:
    """Ends the worker so that the report is complete, and raises the profiler's own complaint before any other."""
    try:
        try:
            yield
        finally:
            session.stop_worker()
    except (Failure, WorkbenchError) as error:
        is_wrong = isinstance(error, Failure) and error.status == "wrong"
        reason = disbelief(str(error)) if is_wrong else f"The kernel doesn't run under Nsight Compute: {error}"
        raise WorkbenchError(nsight.complaint(report.read()) or reason) from None


def disbelief(fault: str) -> str:
    return f"The kernel failed its check under Nsight Compute, so its counters can't be believed: {fault}"
