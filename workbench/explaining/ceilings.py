"""Measures the ceilings that apply to one job: a copy of as much memory as it uses, and plain multiply-adds."""

import math
from dataclasses import replace

from workbench.devices.session import DeviceSession
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel, Variant
from workbench.kernel.plan import Plan
from workbench.kernel.planning import Planner
from workbench.measuring.trial import Failure, Timing

# The copy kernels take powers of two from this size.
_SMALLEST_ARRAY_BYTES = 16 << 10
_SAMPLES = 15


def footprint_bytes(plan: Plan) -> int:
    return sum(slot.nbytes for slot in plan.slots if slot.in_buffer)


def ceilings_for(plan: Plan, session: DeviceSession, timing: Timing, *, arithmetic: bool) -> dict[str, float]:
    """Returns `copy_gb_per_s`; with `arithmetic`, `peak_gflop_per_s`; and where work is queued, `least_launch_ms`.

    The copy has about the job's own footprint and cache state, so a job that fits a cache is held to that cache's rate.
    """
    copy, multiply_add = _kernels(session, 1 << round(math.log2(max(footprint_bytes(plan) / 2, _SMALLEST_ARRAY_BYTES))))
    ceilings = {"copy_gb_per_s": _amount(copy.bytes_moved) / _least_ms(copy, session, timing) / 1e6}
    if arithmetic:
        ceilings["peak_gflop_per_s"] = _amount(multiply_add.flops) / _least_ms(multiply_add, session, "warm") / 1e6
    if session.backend.has_device_clock:
        ceilings["least_launch_ms"] = _least_ms(_kernels(session, _SMALLEST_ARRAY_BYTES)[0], session, timing)
    return ceilings


def _kernels(session: DeviceSession, array_bytes: int) -> tuple[Kernel, Kernel]:
    """A back end sizes its copy at half of the largest buffer that the device allows."""
    device = replace(session.device, max_buffer_bytes=min(2 * array_bytes, session.device.max_buffer_bytes))
    if (kernels := session.backend.ceiling_kernels(device)) is None:
        raise WorkbenchError(f"The ceilings of {device.name} can't be measured.")
    return kernels


def _amount(given: object) -> float:
    assert isinstance(given, int | float)
    return given


def _least_ms(kernel: Kernel, session: DeviceSession, timing: Timing) -> float:
    """The fastest sample of any configuration that passes its check, since interference only ever slows one."""
    planner, times_ms, failure = Planner(), [], None
    for config in kernel.space:
        try:
            session.check(job := planner.job(Variant(kernel, config)))
            times_ms.append(min(session.sample(job, timing) for _ in range(_SAMPLES)))
        except Failure as caught:
            failure = caught
    if not times_ms:
        raise WorkbenchError(f"The kernel {kernel.name}, which measures a ceiling, failed: {failure}")
    return min(times_ms)
