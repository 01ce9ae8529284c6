"""Finding the faults that leave the answer right by luck: stray reads and races."""

import copy
import math
import tempfile
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path

import pandas as pd

from workbench.model.errors import WorkbenchError
from workbench.model.kernel import Kernel, Variant, as_variant
from workbench.model.planning import Planner
from workbench.model.trial import Failure
from workbench.services.executor import Executor
from workbench.services.oclgrind import Finding, oclgrind_device, oclgrind_environment, parse_log
from workbench.services.rig import Rig
from workbench.services.worker_process import WorkerProcess

# The simulator runs some ten million instructions a second.
MAX_WORK_ITEMS = 1 << 24


def sanitize(variant: Variant | Kernel, *, timeout: float = 300.0) -> pd.DataFrame:
    """Runs an OpenCL kernel once under Oclgrind, which is slow: use a small shape. Empty means clean.

    There is a row for each fault at each source line, with the first work-item to meet it and a `count`.
    """
    variant = as_variant(variant)
    if variant.kernel.source.language != "opencl":
        raise WorkbenchError(f"Only OpenCL kernels can be sanitized, and {variant.kernel.source.name} is C.")
    variant = _for_oclgrind(variant)
    items = sum(math.prod(call.global_size) for call in Planner().job(variant).plan.calls)
    if items > MAX_WORK_ITEMS:
        raise WorkbenchError(
            f"{items:,} work-items are past sanitize's limit of {MAX_WORK_ITEMS:,}. Use a small shape."
        )
    with tempfile.NamedTemporaryFile("r", errors="replace") as log:
        environment = oclgrind_environment(Path(log.name))
        # Without guard zones, the first byte outside an argument is outside its buffer.
        new_worker = partial(WorkerProcess, environment)
        with Rig(oclgrind_device(environment), timeout, new_worker=new_worker, guarded=False) as rig:
            try:
                executor = Executor(rig)
                executor.run(executor.job(variant))
            except Failure as failure:
                raise WorkbenchError(f"{variant.label} under Oclgrind: {failure.status}: {failure}") from None
        findings = parse_log(log.read())
    frame = pd.DataFrame(map(asdict, findings), columns=[each.name for each in fields(Finding)])
    frame = frame.astype({"line": "Int64", "other_line": "Int64"})
    place = ["kind", "file", "line", "other_line", "entry"]
    frame["count"] = frame.groupby(place, dropna=False)["kind"].transform("size")
    return frame.drop_duplicates(place).sort_values(["file", "line"]).reset_index(drop=True)


def _for_oclgrind(variant: Variant) -> Variant:
    """It fails on a flag that asks for a later standard than 1.2, and on `restrict` in an inlined function."""
    kernel = copy.copy(variant.kernel)
    kernel.flags = tuple(flag for flag in kernel.flags if not flag.startswith("-cl-std="))
    kernel.defines = kernel.defines | dict.fromkeys(["restrict", "__restrict", "__restrict__"], "")
    return replace(variant, kernel=kernel)
