"""Takes every measurement of a job that its device offers. This part of profiling runs wherever the device is."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from workbench.backends.machine_code import instruction_mix as kinds
from workbench.backends.machine_code.listings import Loop
from workbench.backends.nvidia.nsight import TOTALS
from workbench.comparing.compiled import Compiled
from workbench.devices.screener import Screener, Task
from workbench.explaining.ceilings import ceilings_for, footprint_bytes
from workbench.explaining.gpu_counters import read_gpu_counters
from workbench.explaining.simulation import can_simulate, simulate
from workbench.kernel.errors import WorkbenchError
from workbench.measuring.trial import Failure, Readings

GPU_COUNTERS = "Nsight Compute's counters"
_LOOP_COLUMNS = {
    "loop_vector_arithmetic": kinds.VECTOR_ARITHMETIC,
    "loop_scalar_arithmetic": kinds.SCALAR_ARITHMETIC,
    "loop_vector_accesses": kinds.VECTOR_ACCESS,
    "loop_scalar_accesses": kinds.SCALAR_ACCESS,
    "loop_gathers": kinds.GATHER,
    "loop_stack_accesses": kinds.STACK,
}
# To tell the main loop from those that finish its remainder: what a vector instruction and a level of nesting weigh.
_VECTOR_WEIGHT, _NESTING_WEIGHT = 8, 4


@dataclass(frozen=True)
class Measurements(Readings):
    """`launches` has each call's own values. `counters` are kept apart until the outputs in `to_verify` have passed."""

    launches: list[dict[str, Any]] = field(default_factory=list)
    counters: list[dict[str, float]] = field(default_factory=list)
    to_verify: list[Any] = field(default_factory=list)


def measure(label: str, task: Task, simulated: bool, screener: Screener) -> Measurements:
    session, job, found = screener.session, task.job, Measurements()
    device = session.device
    found.values.update(compute_units=device.compute_units, footprint_bytes=footprint_bytes(job.plan))
    if device.kind not in ("gpu", "accelerator"):
        found.values["cores"] = device.compute_units
    try:
        with found.attempt("ceilings"):
            found.values.update(ceilings_for(job.plan, session, task.timing, arithmetic=bool(task.trial.flops)))
        if task.energy:
            with found.attempt("energy"):
                if task.timing == "cold":
                    raise WorkbenchError('Energy is measured over launches in a row, so it needs timing="warm".')
                found.values.update(session.energy(job))
        with found.attempt("clocks"):
            # The timing has its own reading, but may have been too short to reach a power cap.
            if (clocks := session.request("time", "clocks")).throttled:
                found.values.update(clocks.cells)
        if device.compute_capability[0]:
            with found.attempt(GPU_COUNTERS):
                counters, to_verify = read_gpu_counters(job, session, task.timing)
                found.counters.extend(counters)
                found.to_verify.extend(to_verify)
        elif device.kind in ("gpu", "accelerator"):
            found.absent["hardware counters"] = f"They are read only on NVIDIA GPUs and on CPUs, not on {device.name}."
        else:
            found.add(session.ask([job], "time", "count_events", job.plan, task.timing))
    except Failure as failure:
        raise WorkbenchError(f"Can't profile {label}. It is {failure.status}: {failure}") from None
    # Nothing is being timed any more, so these may run at once.
    with ThreadPoolExecutor(1) as thread:
        simulating = thread.submit(simulate, job) if simulated and can_simulate(session.backend) else None
        with found.attempt("the compiler's output"):
            compiled = Compiled.of(label, job, device)
            found.launches.extend(compiled.launches)
            found.values.update({} if device.is_gpu else _main_loop(compiled))
            if found.counters and compiled.listing and compiled.listing.mix[kinds.ASYNC_COPY]:
                found.absent["load_efficiency_pct"] = "Nsight Compute doesn't count the bytes of asynchronous copies."
                for launch in found.counters:
                    launch.pop("load_efficiency_pct", None)
        if simulating:
            found.add(simulating.result())
    return found


def whole_of(launches: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Joins the calls' values: counts add up, rates are weighted by time, and the rest is the largest call's."""
    if not launches:
        return {}
    whole = dict(max(launches, key=lambda each: (each.get("profiled_ns", 0), each.get("work_items", 0))))
    for name in (name for name in whole if "profiled_ns" in whole and all(name in each for each in launches)):
        if name in TOTALS:
            whole[name] = sum(each[name] for each in launches)
        elif name.endswith(("_pct", "_lanes")) and name != "occupancy_pct":
            total_ns = sum(each["profiled_ns"] for each in launches)
            whole[name] = sum(each[name] * each["profiled_ns"] for each in launches) / total_ns
    return whole


def _main_loop(compiled: Compiled) -> dict[str, Any]:
    """The instructions of the innermost loop that does the most, and the compiler's remarks on what it left."""

    def weight(loop: Loop) -> int:
        vector = sum(
            loop.mix[kind] for kind in (kinds.VECTOR_ARITHMETIC, kinds.VECTOR_ACCESS, kinds.GATHER, kinds.MATRIX)
        )
        scalar = loop.mix[kinds.SCALAR_ARITHMETIC] + loop.mix[kinds.SCALAR_ACCESS]
        return (_VECTOR_WEIGHT * vector + scalar) * _NESTING_WEIGHT**loop.depth

    if not compiled.listing or not compiled.listing.loops:
        return {}
    loop = max(compiled.listing.loops, key=weight)
    values: dict[str, Any] = {"loop_instructions": loop.mix.total()}
    values |= {column: loop.mix[kind] for column, kind in _LOOP_COLUMNS.items()}
    if missed := [f"{each.place}: {each.text}" for each in compiled.remarks if not each.vectorized]:
        values["not_vectorized"] = "; ".join(missed[:2]) + f"; and {len(missed) - 2} more" * (len(missed) > 2)
    return values
