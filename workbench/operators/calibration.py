"""Tests the workbench's verdicts and winners on cases whose true answer is known."""

from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

import workbench as wb
from workbench.operators.building import bundled_source

IDENTICAL_COPIES = 40
_STEPS = 1000


def steady_kernel(device: wb.Device, *, extra_percent: int = 0, copies: int = IDENTICAL_COPIES) -> wb.Kernel:
    """Makes a kernel that takes about a millisecond, in `copies` configurations that do the same work.

    Each is a separate build. `extra_percent` adds that much work to all of them.
    """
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
    """Tunes `copies` identical configurations on `device`. They should all tie."""
    found = wb.find_device(device, "opencl")
    return wb.tune(steady_kernel(found, copies=copies), device=found, store=None)


def known_comparisons(
    device: "str | wb.Device | None" = None,
    *,
    planted_percent: int,
    repeats: int,
    margin: float = 0.02,
    limit_s: float = 2.5,
    timeout: float = 10.0,
    timing: wb.Timing = "warm",
) -> pd.DataFrame:
    """Compares two builds `repeats` times, of which a does `planted_percent` more work, and returns a row for each.

    The other keywords mean what they do for `wb.compare`.
    """
    found = wb.find_device(device, "opencl")
    a = steady_kernel(found, extra_percent=planted_percent).variant(COPY=0)
    b = steady_kernel(found).variant(COPY=1)
    options: dict[str, Any] = {"margin": margin, "limit_s": limit_s, "timeout": timeout, "timing": timing}
    with wb.DevicePool() as pool:
        seeds = tqdm(range(repeats), "calibrate", leave=False, disable=None)
        rows = [wb.compare(a, b, device=found, seed=seed, client=pool, **options).frame for seed in seeds]
    labels = [f"{f'planted {planted_percent} %' if planted_percent else 'A/A'}, {n + 1}" for n in range(repeats)]
    return pd.concat(rows, ignore_index=True).assign(planted_percent=planted_percent, label=labels)
