"""Trying the workbench's verdicts and winners on cases whose truth is known."""

from typing import Any

import numpy as np
import pandas as pd

import workbench as wb
from workbench.operators.building import bundled_source
from workbench.services.stations import ThisMachine
from workbench.workflows.compare import CompareOptions, compare_with
from workbench.workflows.progress import progress_bar

IDENTICAL_COPIES = 40
_STEPS = 1000


def steady_kernel(device: wb.Device, *, extra_percent: int = 0, copies: int = IDENTICAL_COPIES) -> wb.Kernel:
    """Takes a millisecond or so, in `copies` configurations that are built apart and do the same work."""
    items = device.compute_units * (16384 if device.kind == "gpu" else 4096)
    x = np.random.default_rng(0).random(4 * items, np.float32) + 1
    return wb.Kernel(
        bundled_source("steady", "opencl"),
        "steady",
        args={"y": wb.Out(2 * x), "x": x, "steps": np.int32(_STEPS * (100 + extra_percent) // 100)},
        space=wb.Space(COPY=range(copies)),
        global_size=items,
        local_size=64,
    )


def identical_copies(device: "str | wb.Device | None" = None, *, copies: int = IDENTICAL_COPIES) -> wb.Run:
    """Tunes configurations that are all alike, which should tie."""
    found = wb.find_device(device, "opencl")
    return wb.tune(steady_kernel(found, copies=copies), device=found, store=None)


def known_comparisons(
    device: "str | wb.Device | None" = None, *, planted_percent: int, repeats: int, **options: Any
) -> pd.DataFrame:
    """A row for each comparison of two builds, of which a does `planted_percent` more work.

    Takes `compare`'s options.
    """
    found = wb.find_device(device, "opencl")
    a = steady_kernel(found, extra_percent=planted_percent).variant(COPY=0)
    b = steady_kernel(found).variant(COPY=1)
    rows = []
    with (
        ThisMachine(CompareOptions(**options).timeout) as machine,
        progress_bar("calibrate", repeats, "comparisons") as bar,
    ):
        for seed in range(repeats):
            rows.append(compare_with(a, b, CompareOptions(device=found, seed=seed, **options), machine).frame)
            bar.update()
    labels = [f"{f'planted {planted_percent} %' if planted_percent else 'A/A'}, {n + 1}" for n in range(repeats)]
    return pd.concat(rows, ignore_index=True).assign(planted_percent=planted_percent, label=labels)
