"""The two historical faults, and what dynamic shapes, padding and duplicates cost."""

import statistics
import time
import uuid
from functools import lru_cache
from typing import Any

import pandas as pd

import workbench as wb
from workbench.operators.scatter.exhibits import replay_faults
from workbench.operators.scatter.problems import R_CNN_SHAPE, make_kernel

DYNAMIC, PADDING, DUPLICATES = "dynamic shapes", "padding", "duplicates"
_QUICK_SHAPE = (1000, 8, 7, 7)
_UNIQUE: dict[str, Any] = {"unique": True}


def _questions(quick: bool) -> dict[tuple[str, str], tuple[dict[str, Any], dict[str, Any]]]:
    """By topic and case: the problem without the feature, and with it."""
    questions = {}
    levels = {f"{count} boxes": _UNIQUE | {"count": count} for count in ((500,) if quick else (0, 50, 500))}
    if not quick:
        levels["500 boxes, padded"] = _UNIQUE | {"padded": "all"}
    for case, problem in levels.items():
        questions[DYNAMIC, case] = (problem | {"STATIC": True}, problem)
    for padded in ("output",) if quick else ("output", "all"):
        questions[PADDING, f"{padded} padded"] = (_UNIQUE, _UNIQUE | {"padded": padded})
    for reduction in ("none",) if quick else ("none", "sum"):
        promised = _UNIQUE | {"reduction": reduction}
        for targets in (500, 1):
            case = f"{reduction}: {'unique, undeclared' if targets == 500 else f'{500 // targets} to a target'}"
            questions[DUPLICATES, case] = (promised, {"reduction": reduction, "targets": targets})
    return questions


def study(device: wb.Device, *, quick: bool, store: wb.FilePath | None) -> dict[str, pd.DataFrame]:
    """`costs` has a paired comparison for each question, in which b has the feature. See also `replay_faults`.

    Everything runs in its default configuration, so nothing goes to the store.
    """
    shape = _QUICK_SHAPE if quick else R_CNN_SHAPE
    questions = _questions(quick)

    @lru_cache(maxsize=3)
    def kernel_at(**problem: Any) -> wb.Kernel:
        return make_kernel(device, shape, **problem)

    def variant(STATIC: bool = False, **problem: Any) -> wb.Variant:
        return kernel_at(**problem).variant(STATIC=STATIC)

    costs = wb.compare(
        lambda topic, case: variant(**questions[topic, case][0]),
        lambda topic, case: variant(**questions[topic, case][1]),
        shapes=[{"topic": topic, "case": case} for topic, case in questions],
        device=device,
        limit_s=0.2 if quick or device.kind == "gpu" else 1.5,
    ).frame
    costs["build_ms"] = _static_build_ms(device, 1 if quick else 3)
    opencl = device if device.language == "opencl" else wb.find_device(None, "opencl")
    return {"costs": costs, **replay_faults(shape, opencl)}


def _static_build_ms(device: wb.Device, builds: int) -> float:
    """What the first launch at a new shape takes beyond the second. One channel keeps copying out of it."""

    def launch_ms(variant: wb.Variant) -> float:
        start = time.perf_counter()
        wb.execute(variant, device=device)
        return 1e3 * (time.perf_counter() - start)

    extra_ms = []
    for count in range(1, builds + 2):
        kernel = make_kernel(device, (R_CNN_SHAPE[0], 1, *R_CNN_SHAPE[2:]), count, unique=True)
        # Compilers keep builds on disk, and this one must be new to them.
        kernel.flags = (f"-DUNSEEN={uuid.uuid4().int >> 66}",)
        static = kernel.variant(STATIC=True)
        extra_ms.append(launch_ms(static) - launch_ms(static))
    return statistics.median(extra_ms[1:])  # the first also starts the worker
