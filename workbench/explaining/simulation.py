"""Counts an OpenCL kernel's instructions and memory accesses in Oclgrind, a simulator."""

import math
import os
from contextlib import closing
from functools import partial
from pathlib import Path

from workbench.backends.opencl.oclgrind import MAX_BUFFER_BYTES, QUICK_VARIABLE, OclgrindCounts
from workbench.devices.executor import Executor
from workbench.devices.session import DeviceSession
from workbench.devices.worker_process import WorkerProcess, call_in_worker
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.plan import Job
from workbench.measuring.trial import Failure

_LIMIT_S = 5.0
# About a second's work. A longer kernel is simulated only in its first and its last work-group.
_MOST_INSTRUCTIONS = 5_000_000


def simulated_counts(job: Job) -> dict[str, float]:
    """Returns totals over the `simulated_work_items`. Raises `WorkbenchError` if Oclgrind can't run the job."""
    if max((slot.nbytes for slot in job.plan.slots), default=0) > MAX_BUFFER_BYTES:
        raise WorkbenchError(f"Oclgrind takes arguments of up to {MAX_BUFFER_BYTES >> 20} MB.")
    tool = OclgrindCounts()
    job, variables = tool.adapt_job(job), tool.environment(Path(os.devnull)) | {QUICK_VARIABLE: "1"}
    device = call_in_worker(tool.simulator, variables)
    # With no local size, Oclgrind's work-groups have one item.
    sizes = [(math.prod(call.global_size), math.prod(call.local_size or ())) for call in job.plan.calls]
    items = sum(min(whole, 2 * group) for whole, group in sizes)
    with closing(
        DeviceSession(device, _LIMIT_S, new_worker=partial(WorkerProcess, variables), guarded=False)
    ) as session:
        executor = Executor(session)

        def count() -> dict[str, float]:
            try:
                executor.run(job)
            except Failure as failure:
                raise WorkbenchError(f"Oclgrind can't simulate this kernel: {failure}") from None
            return tool.counts(session.worker.take_output())

        counts = count()
        if counts["instructions"] * max(whole / group for whole, group in sizes) / 2 <= _MOST_INSTRUCTIONS:
            session.request("launch", "call", partial(os.unsetenv, QUICK_VARIABLE))
            counts, items = count(), sum(whole for whole, _ in sizes)
    return {f"simulated_{name}": value for name, value in ({"work_items": items} | counts).items()}
