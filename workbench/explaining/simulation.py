"""Runs an OpenCL kernel in Oclgrind, a simulator, for its counts of instructions and the pattern of its accesses."""

import math
import os
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from workbench.backends.backend import Backend
from workbench.backends.opencl.oclgrind import MAX_BUFFER_BYTES, Oclgrind
from workbench.backends.opencl.oclgrind_counts import QUICK_VARIABLE, OclgrindCounts, coalescing, for_tracing
from workbench.devices.executor import Executor
from workbench.devices.session import DeviceSession
from workbench.devices.worker_process import WorkerProcess
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.plan import Job
from workbench.measuring.trial import Failure, Readings

_LIMIT_S = 4.0
# About a second's work. A longer kernel is simulated only in its first and its last work-group.
_MOST_INSTRUCTIONS = 2_000_000


def can_simulate(backend: Backend) -> bool:
    return any(isinstance(each, Oclgrind) for each in backend.sanitizers)


def simulate(job: Job) -> Readings:
    """Returns what Oclgrind shows of the job. Every column's name starts with `simulated_`."""
    tool, found = OclgrindCounts(), Readings()
    with tempfile.NamedTemporaryFile("r", errors="replace") as log, found.attempt("Oclgrind's counts"):
        job, new_worker = tool.adapt_job(job), partial(WorkerProcess, tool.environment(Path(log.name)))
        started = [new_worker()]
        try:
            device = started[0].request("call", tool.simulator)
            session = DeviceSession(
                device, _LIMIT_S, new_worker=lambda: started.pop() if started else new_worker(), guarded=False
            )
            with closing(session):
                try:
                    Executor(session).run(for_tracing(job))
                finally:  # The log has the first accesses, even if the launch took too long.
                    found.values.update(coalescing(log.read(), job))
                if obstacle := tool.obstacle(Path(log.name).read_text(errors="replace")):
                    raise Failure("unsupported", obstacle)
                found.values.update(_counts(job, session, tool))
        except Failure as failure:
            raise WorkbenchError(f"Oclgrind can't simulate this kernel: {str(failure).splitlines()[0]}") from None
        finally:
            for worker in started:
                worker.stop()
    return Readings({f"simulated_{name}": value for name, value in found.values.items()}, found.absent)


def _counts(job: Job, session: DeviceSession, tool: OclgrindCounts) -> dict[str, float]:
    """Returns totals, and the `work_items` that they are for."""
    if max((slot.nbytes for slot in job.plan.slots), default=0) > MAX_BUFFER_BYTES:
        raise WorkbenchError(f"Oclgrind takes arguments of up to {MAX_BUFFER_BYTES >> 20} MB.")
    executor = Executor(session)

    def count() -> dict[str, float]:
        session.worker.take_output()
        executor.run(job)
        return tool.counts(session.worker.take_output())

    sizes = [(math.prod(call.global_size), math.prod(call.local_size or ())) for call in job.plan.calls]
    counts = count()
    if counts["instructions"] * max(items / group for items, group in sizes) / 2 > _MOST_INSTRUCTIONS:
        return {"work_items": sum(min(items, 2 * group) for items, group in sizes), **counts}
    session.request("launch", "call", partial(os.unsetenv, QUICK_VARIABLE))
    return {"work_items": sum(items for items, _ in sizes), **count()}
