"""Shows what the compiler makes of a variant."""

import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from workbench.backends.backend import backend_for
from workbench.devices.discovery import find_device
from workbench.devices.session import MIN_BUILD_LIMIT_S, DeviceSession
from workbench.devices.worker_process import WorkerProcess
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.inspection import Inspection
from workbench.kernel.kernel import Kernel, Variant, as_variant
from workbench.kernel.plan import Job
from workbench.kernel.planning import Planner
from workbench.measuring.trial import Failure


def inspect(variant: Variant | Kernel, *, device: str | Device | None = None) -> Inspection:
    """Builds a variant without running it, and returns its build log, its use of resources, and its code.

    Args:
        variant: A variant, or a kernel in its default configuration.
        device: As for `tune`. By default, the variant's own. For CUDA it may be an architecture, such as "sm_90",
            which needs no GPU.
    """
    variant = as_variant(variant)
    found = build_target(device or variant.device, variant.kernel.source.language)
    return inspect_job(variant.label, Planner().job(variant), found)


def build_target(wanted: str | Device | None, language: str) -> Device:
    """Finds a device, or an architecture that can only be compiled for."""
    target = backend_for(language).compile_target(wanted) if isinstance(wanted, str) else None
    return target or find_device(wanted, language)


def inspect_job(label: str, job: Job, found: Device) -> Inspection:
    entries = list(dict.fromkeys(call.entry for call in job.plan.calls))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        variables = {
            "TMPDIR": folder,
            **backend_for(found.language).inspection_environment(Path(folder), job.plan.calls),
        }
        with closing(DeviceSession(found, new_worker=partial(WorkerProcess, variables))) as session:
            try:
                return session.request("build", "inspect", job.build, entries, MIN_BUILD_LIMIT_S)
            except Failure as failure:
                detail = failure.build_log or failure.message
                raise WorkbenchError(f"{label} doesn't build on {found.name}:\n{detail}") from None
