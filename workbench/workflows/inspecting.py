"""Looking at what the compiler makes of a variant."""

import tempfile
from functools import partial

from workbench.model.device import Device
from workbench.model.errors import WorkbenchError
from workbench.model.inspection import Inspection
from workbench.model.kernel import Kernel, Variant, as_variant
from workbench.model.planning import Planner
from workbench.model.trial import Failure
from workbench.services.devices import find_device
from workbench.services.supervisor import Supervisor
from workbench.services.worker_process import WorkerProcess


def inspect(variant: Variant | Kernel, *, device: str | Device | None = None) -> Inspection:
    """Builds the variant, without running it, for its build log, its use of resources, and its code."""
    variant = as_variant(variant)
    found = find_device(device or variant.device, variant.kernel.source.language)
    job = Planner().job(variant)
    entries = list(dict.fromkeys(call.entry for call in job.plan.calls))
    with tempfile.TemporaryDirectory() as folder:
        # A driver says nothing of a build that it finds in its cache. Those for processors leave code in files.
        revealing = {
            "TMPDIR": folder,
            "POCL_CACHE_DIR": folder,
            "CUDA_CACHE_DISABLE": "1",
            "CL_CONFIG_DUMP_ASM": "True",
        }
        supervisor = Supervisor(found, new_worker=partial(WorkerProcess, revealing))
        try:
            return supervisor.request("build", "inspect", job.build, entries, supervisor.limit_s("build"))
        except Failure as failure:
            detail = failure.build_log or failure.message
            raise WorkbenchError(f"{variant.label} doesn't build on {found.name}:\n{detail}") from None
        finally:
            supervisor.stop()
