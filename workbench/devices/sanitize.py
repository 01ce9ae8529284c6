"""Finds the faults that can leave the answer right by luck: stray reads, races and uninitialized memory."""

import tempfile
import warnings
from contextlib import closing
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path

import pandas as pd

from workbench.backends.backend import Finding, Sanitizer, backend_for, backends
from workbench.devices.executor import Executor
from workbench.devices.session import DeviceSession
from workbench.devices.worker_process import WorkerProcess, call_in_worker
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel, Variant, as_variant
from workbench.measuring.trial import Failure


def sanitize(variant: Variant | Kernel, *, timeout: float = 300.0) -> pd.DataFrame:
    """Runs an OpenCL kernel under Oclgrind, and returns its stray accesses, races and uses of uninitialized memory.

    There is a row for each fault at each source line, with the first work-item to meet it and a `count`. Empty means
    clean. A kernel that Oclgrind can't simulate, such as one with sub-groups, is refused with the reason.

    Args:
        variant: A variant, or a kernel in its default configuration. The simulator is slow, so use a small shape.
        timeout: Seconds for the launch.
    """
    variant = as_variant(variant)
    source = variant.kernel.source
    backend = backend_for(source.language)
    if not backend.sanitizers:
        able = " and ".join(each.title for each in backends() if each.sanitizers)
        raise WorkbenchError(f"Only {able} kernels can be sanitized, and {source.name} is {backend.title}.")
    findings = _run(backend.sanitizers[0], variant, timeout)
    # After a stray access, what was read is undefined anyway.
    for sanitizer in () if findings else backend.sanitizers[1:]:
        try:
            findings += _run(sanitizer, variant, timeout)
        except WorkbenchError as error:
            warnings.warn(f"{sanitizer.looks_for.capitalize()} were not looked for. {error}", stacklevel=2)
    frame = pd.DataFrame(map(asdict, findings), columns=[each.name for each in fields(Finding)])
    frame = frame.astype({"line": "Int64", "other_line": "Int64"})
    place = ["kind", "file", "line", "other_line", "entry"]
    frame["count"] = frame.groupby(place, dropna=False)["kind"].transform("size")
    return frame.drop_duplicates(place).sort_values(["file", "line"]).reset_index(drop=True)


def _run(sanitizer: Sanitizer, variant: Variant, timeout_s: float) -> list[Finding]:
    adapted, failure = sanitizer.adapt(variant), None
    with tempfile.NamedTemporaryFile("r", errors="replace") as file:
        variables = sanitizer.environment(Path(file.name))
        device, new_worker = call_in_worker(sanitizer.find_device, variables), partial(WorkerProcess, variables)
        # Without guard zones, the first byte outside an argument is outside its buffer.
        with closing(DeviceSession(device, timeout_s, new_worker=new_worker, guarded=False)) as session:
            try:
                executor = Executor(session)
                executor.run(executor.job(adapted))
            except Failure as caught:
                failure = caught
        log = file.read()
    obstacle = sanitizer.obstacle(f"{log}\n{failure or ''}")
    # A kernel's own faults are only reported, so a crash is the tool's.
    if obstacle or (failure and failure.status == "crashed"):
        refusal = f"{sanitizer.name} can't simulate {variant.label}, which says nothing against the kernel"
        raise WorkbenchError(f"{refusal}: {obstacle or failure}")
    if failure:
        raise WorkbenchError(f"{variant.label} under {sanitizer.name}: {failure.status}: {failure}")
    return sanitizer.findings(log)
