"""Finds the faults that can leave the answer right by luck: stray reads, races and uninitialized memory."""

import tempfile
import warnings
from contextlib import closing
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path

import pandas as pd

from workbench.backends.backend import Finding, Sanitizer, backend_for, backends
from workbench.devices.discovery import find_device
from workbench.devices.executor import Executor
from workbench.devices.session import DeviceSession
from workbench.devices.worker_process import WorkerProcess, call_in_worker
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel, Variant, as_variant
from workbench.measuring.trial import Failure


def sanitize(variant: Variant | Kernel, *, device: str | Device | None = None, timeout: float = 300.0) -> pd.DataFrame:
    """Returns a kernel's stray accesses, races and uses of uninitialized memory.

    OpenCL runs under Oclgrind, and CUDA under compute-sanitizer. There is a row for each fault at each source line,
    with the first work-item to meet it and a `count`. Empty means clean. A kernel that the tool can't run, such as
    one with sub-groups under Oclgrind, is refused with the reason.

    Args:
        variant: A variant, or a kernel in its default configuration. The tools are slow, so use a small shape.
        device: For CUDA, the card. By default, the variant's own.
        timeout: Seconds for the launch.
    """
    variant = as_variant(variant).on(device) if device else as_variant(variant)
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
        device = call_in_worker(sanitizer.simulator, variables)
        device = device or find_device(variant.device, variant.kernel.source.language)
        new_worker = partial(WorkerProcess, variables, under=sanitizer.command(Path(file.name)))
        # Without guard zones, the first byte outside an argument is outside its buffer.
        with closing(DeviceSession(device, timeout_s, new_worker=new_worker, guarded=False)) as session:
            try:
                executor = Executor(session)
                executor.run(executor.job(adapted))
            except Failure as caught:
                failure = caught
            session.stop_worker()  # unlike closing, this lets the tool finish its log
        log = file.read()
    obstacle = sanitizer.obstacle(f"{log}\n{failure or ''}")
    if not obstacle and (findings := sanitizer.findings(log)):
        return findings
    # A kernel's own faults are only reported, so a crash is the tool's.
    if obstacle or (failure and failure.status == "crashed"):
        refusal = f"{sanitizer.name} can't simulate {variant.label}, which says nothing against the kernel"
        raise WorkbenchError(f"{refusal}: {obstacle or failure}")
    if failure:
        raise WorkbenchError(f"{variant.label} under {sanitizer.name}: {failure.status}: {failure}")
    return []
