"""The scatter study: two historical faults, and what dynamic shapes, padding and duplicate indices cost.

The notebook has a copy of `feature_cost`, for the user to edit.
"""

import statistics
import time
import uuid
from functools import cache
from typing import Any

import pandas as pd

import workbench as wb
from workbench.operators.catalog import run_steps
from workbench.operators.scatter.exhibits import replay_faults
from workbench.operators.scatter.problems import R_CNN_SHAPE, make_kernel

_QUICK_CHANNELS = 8


def study(device: wb.Device, *, quick: bool, store: wb.FilePath | None) -> dict[str, pd.DataFrame]:
    """Returns `costs`, a paired comparison for each case in which b has the feature, and `replayed_faults`' tables.

    Everything runs in its default configuration, so nothing goes to the store.
    """
    channels = _QUICK_CHANNELS if quick else R_CNN_SHAPE[1]
    cases: list[dict[str, Any]] = [{"feature": "dynamic shapes"}, {"feature": "padding", "padded": "output"}]
    if not quick:
        cases += [{"feature": "dynamic shapes", **each} for each in ({"boxes": 0}, {"boxes": 50}, {"padded": "all"})]
        cases += [{"feature": "padding", "padded": "all"}]
    for reduction in ("none",) if quick else ("none", "sum"):
        cases += [{"feature": "duplicates", "reduction": reduction, "targets": targets} for targets in (500, 1)]
    shared = {"channels": channels, "limit_s": 0.2 if quick or device.is_gpu else 1.5}
    costs = run_steps(device, [("costs", feature_cost, case | shared) for case in cases])
    return costs | replayed_faults(device, channels)


@cache
def replayed_faults(device: wb.Device, channels: int) -> dict[str, pd.DataFrame]:
    """Runs the two faulty kernels, and returns `faults`, their verdicts, and `elements`, a corner of their output."""
    opencl = device if device.language == "opencl" else wb.find_device(None, "opencl")
    return replay_faults((R_CNN_SHAPE[0], channels, *R_CNN_SHAPE[2:]), opencl)


def feature_cost(
    device: wb.Device,
    pool: wb.DevicePool,
    feature: str,
    channels: int,
    boxes: int = 500,
    padded: str = "none",
    reduction: str = "none",
    targets: int = 1,
    limit_s: float = 1.5,
) -> pd.DataFrame:
    """Compares a scatter of `boxes` into [1000, channels, 7, 7] without a feature and with it."""

    def kernel(**problem: Any) -> wb.Kernel:
        return make_kernel(device, (1000, channels, 7, 7), boxes, reduction=reduction, **problem)

    if feature == "dynamic shapes":
        both = kernel(unique=True, padded=padded)
        a, b, detail = both.variant(STATIC=True), both.variant(STATIC=False), f"padding: {padded}"
    else:
        padded = "output" if padded == "none" else padded
        featured = kernel(unique=True, padded=padded) if feature == "padding" else kernel(targets=targets)
        a, b = kernel(unique=True).variant(STATIC=False), featured.variant(STATIC=False)
        detail = f"padding: {padded}" if feature == "padding" else f"targets: {targets}, reduction: {reduction}"
    result = wb.compare(a, b, device=device, client=pool, limit_s=limit_s)
    case = f"{boxes} boxes of {channels} channels, {detail}"
    return result.frame.assign(topic=feature, case=case, build_ms=static_build_ms(device))


@cache
def static_build_ms(device: wb.Device) -> float:
    """Measures how much longer the first launch at a new shape takes than the second, which is the time to build."""

    def launch_ms(variant: wb.Variant) -> float:
        start = time.perf_counter()
        wb.execute(variant, device=device)
        return 1e3 * (time.perf_counter() - start)

    extra_ms = []
    for count in (1, 2, 3):
        kernel = make_kernel(device, (R_CNN_SHAPE[0], 1, *R_CNN_SHAPE[2:]), count, unique=True)
        # Compilers keep builds on disk, and this one must be new to them.
        static = kernel.replace(flags=[f"-DUNSEEN={uuid.uuid4().int >> 66}"]).variant(STATIC=True)
        extra_ms.append(launch_ms(static) - launch_ms(static))
    return statistics.median(extra_ms[1:])  # the first also starts the worker
