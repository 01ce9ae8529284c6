"""Measures one variant with all that its device offers, and diagnoses it."""

import statistics
import time
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import methodcaller
from typing import Any

import pandas as pd

from workbench.cluster.opening import open_pool
from workbench.devices.pool import TrialQueue
from workbench.devices.screener import FinalistFailed, Task
from workbench.devices.session import DEFAULT_TIMEOUT_S
from workbench.explaining.diagnosis import Diagnosis, diagnose
from workbench.explaining.gpu_counters import disbelief
from workbench.explaining.measurements import GPU_COUNTERS, measure, whole_of
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError, listing_options
from workbench.kernel.kernel import Kernel, Variant, as_variant
from workbench.kernel.source import FilePath
from workbench.measuring.confirmation import GPU_LIMIT_S, sample_all
from workbench.measuring.problem import Problem
from workbench.measuring.trial import Timing, Trial, require_timing
from workbench.store.displays import card, number_text
from workbench.store.store import DEFAULT_STORE, Journal, open_store
from workbench.tuning.tasks import TaskMaker

# These are no metrics: a stored row has its own.
_OF_THE_TRIAL = ("time_ms", "fastest_ms", "timing_noise", "gb_per_s", "gflop_per_s")


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """The measurements of one variant, as `profile` returns them. `profile["energy_j"]` is one of its `values`.

    Attributes:
        label: The kernel's name and the configuration.
        device: Where it ran.
        values: Each measurement, by column. Those from the simulator start with `simulated_`.
        absent: For each thing that couldn't be measured, the reason.
        launches: The sizes, resources and counters of each call, for a kernel that makes several.
        labels: The shape and the configuration.
    """

    label: str
    device: str
    values: dict[str, Any]
    absent: dict[str, str]
    launches: pd.DataFrame
    labels: dict[str, Any]

    @property
    def frame(self) -> pd.DataFrame:
        """The labels and the values, as one row."""
        return pd.DataFrame([self.labels | self.values | self.labels | {"device": self.device}])

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """What bounds the kernel, how far it is from that ceiling, and up to three things to try."""
        return diagnose(self.values)

    @property
    def gaps(self) -> list[str]:
        """A sentence for each reason in `absent`."""
        names: dict[str, list[str]] = {}
        for name, reason in self.absent.items():
            names.setdefault(reason, []).append(name)
        return [f"Not measured: {', '.join(listed)}. {reason}" for reason, listed in names.items()]

    def __getitem__(self, column: str) -> Any:
        return self.values[column]

    def __contains__(self, column: object) -> bool:
        return column in self.values

    def _sentences(self) -> list[str]:
        return [f"{self.label} on {self.device}: {self['time_ms']:.4g} ms.", *self.diagnosis.sentences, *self.gaps]

    def _table(self) -> pd.DataFrame:
        texts = (
            number_text(value) if type(value) in (int, float) else str(value) or "none"
            for value in self.values.values()
        )
        return pd.DataFrame({"column": list(self.values), "value": list(texts)})

    def _repr_html_(self) -> str:
        table = self._table().to_html(index=False, border=0)
        return card(
            self._sentences(), more=f"<details><summary>All {len(self.values)} values</summary>{table}</details>"
        )

    def __repr__(self) -> str:
        width = max(map(len, self.values))
        return "\n".join(
            [*self._sentences(), *(f"  {name:{width}}  {text}" for name, text in self._table().to_numpy())]
        )


@listing_options
def profile(
    variant: Variant | Kernel,
    *,
    device: str | Device | None = None,
    energy: bool = True,
    simulate: bool = True,
    timeout: float = DEFAULT_TIMEOUT_S,
    timing: Timing = "warm",
    store: FilePath | None = DEFAULT_STORE,
    client: Any = None,
) -> Profile:
    """Checks and times a variant, and reads its counters, energy and clocks, as far as the device gives them.

    What the device doesn't give is left out, with the reason in `absent`. Nothing is estimated in its place.

    Args:
        variant: A variant, or a kernel in its default configuration.
        device: As for `tune`. By default, the variant's own.
        energy: Measure the energy of a launch.
        simulate: For OpenCL, count instructions and trace memory accesses in Oclgrind.
        timeout: Seconds for one launch.
        timing: "warm", or "cold" to evict the caches before each launch.
        store: The results folder, where the values become columns of the configuration's row. None keeps nothing.
        client: Where to measure: a Dask client, a Dask scheduler's address, or a `DevicePool`.
    """
    variant = as_variant(variant)
    require_timing(timing)
    kernel = variant.kernel
    with open_pool(client) as pool:
        queue, *others = pool.queues((device or variant.device, kernel.source.language), timeout)
        if others:
            raise WorkbenchError("The cluster has different devices. Choose one with device=.")
        if queue.device.emulated:
            raise WorkbenchError(f"{queue.device.name} is emulated, and its measurements would mean nothing.")
        problem = replace(Problem.of(kernel, queue.device, timing), device=queue.label)
        journal = Journal(open_store(store), problem, queue.environment)
        tasks = TaskMaker(kernel, queue.device, timing, timeout, journal.run_id)
        task, values = _check_and_time(variant, tasks, queue)
        found = queue.on_one_device(partial(measure, variant.label, replace(task, energy=energy), simulate), [task.job])
    launches = found.launches or [{} for _ in found.counters]
    if fault := found.to_verify and tasks.planner.verdict(variant, found.to_verify):
        found.absent[GPU_COUNTERS] = disbelief(fault)
    elif found.counters:
        launches = [own | counters for own, counters in zip(launches, found.counters, strict=True)]
    values |= whole_of(launches) | found.values
    _keep(journal, task.trial, values)
    return Profile(
        variant.label, queue.label, values, found.absent, pd.DataFrame(launches), problem.shape | variant.config
    )


def _check_and_time(variant: Variant, tasks: TaskMaker, queue: TrialQueue) -> tuple[Task, dict[str, Any]]:
    """Returns the task with its trial, and the values that timing it gives."""
    task = tasks.task(variant.config, {})
    assert isinstance(task, Task)
    trial = tasks.verified(queue.on_one_device(methodcaller("screen", task), [task.job])).trial
    task, rounds = replace(task, trial=trial), partial(sample_all, limit_s=GPU_LIMIT_S, seed=0, now_s=time.monotonic)
    try:
        if trial.status != "ok":
            raise FinalistFailed(trial)
        timed = queue.on_one_device(methodcaller("time_again", [task], rounds), [task.job])
    except FinalistFailed as failed:
        status, message = failed.trial.status, failed.trial.message
        raise WorkbenchError(f"Can't profile {variant.label}. It is {status}: {message}") from None
    time_ms, fastest_ms = statistics.median(timed.samples_ms[trial.id]), min(timed.samples_ms[trial.id])
    amounts = {"gb_per_s": trial.bytes_moved, "gflop_per_s": trial.flops}
    rates = {name: amount / time_ms / 1e6 for name, amount in amounts.items() if amount is not None}
    times = {"time_ms": time_ms, "fastest_ms": fastest_ms, "timing_noise": timed.noise}
    return task, times | rates | (timed.clocks.cells if timed.clocks else {})


def _keep(journal: Journal, trial: Trial, values: dict[str, Any]) -> None:
    """Adds the numbers to the configuration's stored trial, which keeps its place in any confirmation."""
    stored = journal.trials.get(trial.key)
    if stored and stored.status == "wrong":  # as on derived inputs, which tuning tries and profiling doesn't
        return
    trial = stored if stored and stored.status == "ok" else trial
    numbers = (name for name, value in values.items() if not isinstance(value, str) and name not in _OF_THE_TRIAL)
    journal.keep(replace(trial, metrics=trial.metrics | {name: float(f"{values[name]:.12g}") for name in numbers}))
