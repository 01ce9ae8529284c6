"""Finds the faults that can leave the answer right by luck: stray reads and races."""

import tempfile
from contextlib import closing
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path

import pandas as pd

from workbench.backends.backend import Finding, backend_for, backends
from workbench.devices.executor import Executor
from workbench.devices.session import DeviceSession
from workbench.devices.worker_process import WorkerProcess, call_in_worker
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel, Variant, as_variant
from workbench.measuring.trial import Failure


def sanitize(variant: Variant | Kernel, *, timeout: float = 300.0) -> pd.DataFrame:
    """Runs an OpenCL kernel once under Oclgrind, and returns its stray accesses and races. Empty means clean.

    There is a row for each fault at each source line, with the first work-item to meet it and a `count`.

    Args:
        variant: A variant, or a kernel in its default configuration. The simulator is slow, so use a small shape.
        timeout: Seconds for the launch.
    """
    variant = as_variant(variant)
    source = variant.kernel.source
    backend = backend_for(source.language)
    if (sanitizer := backend.sanitizer) is None:
        able = " and ".join(each.title for each in backends() if each.sanitizer)
        raise WorkbenchError(f"Only {able} kernels can be sanitized, and {source.name} is {backend.title}.")
    variant = sanitizer.adapt(variant)
    with tempfile.NamedTemporaryFile("r", errors="replace") as log:
        variables = sanitizer.environment(Path(log.name))
        device, new_worker = call_in_worker(sanitizer.find_device, variables), partial(WorkerProcess, variables)
        # Without guard zones, the first byte outside an argument is outside its buffer.
        with closing(DeviceSession(device, timeout, new_worker=new_worker, guarded=False)) as session:
            try:
                executor = Executor(session)
                executor.run(executor.job(variant))
            except Failure as failure:
                raise WorkbenchError(f"{variant.label} under {sanitizer.name}: {failure.status}: {failure}") from None
        findings = sanitizer.findings(log.read())
    frame = pd.DataFrame(map(asdict, findings), columns=[each.name for each in fields(Finding)])
    frame = frame.astype({"line": "Int64", "other_line": "Int64"})
    place = ["kind", "file", "line", "other_line", "entry"]
    frame["count"] = frame.groupby(place, dropna=False)["kind"].transform("size")
    return frame.drop_duplicates(place).sort_values(["file", "line"]).reset_index(drop=True)
