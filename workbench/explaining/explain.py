"""Changes one parameter at a time round a winner, and measures each change in pairs."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from workbench.cluster.opening import open_pool
from workbench.comparing.compare import PairOptions, compare_once, require_margin
from workbench.devices.fallback import work_group_items
from workbench.devices.pool import DevicePool, TrialQueue
from workbench.devices.progress import progress_bar
from workbench.devices.screener import Outcome, Screener
from workbench.devices.session import DEFAULT_TIMEOUT_S
from workbench.explaining.explanation import COLUMNS, Explanation
from workbench.explaining.neighbours import neighbour, values_beyond, values_to_try
from workbench.explaining.profile import profile
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError, listing_options
from workbench.kernel.kernel import Kernel, Variant, as_variant
from workbench.kernel.lambdas import describe
from workbench.kernel.plan import Job
from workbench.kernel.source import FilePath
from workbench.kernel.space import Config, Space
from workbench.measuring.problem import Problem
from workbench.measuring.statistics import MARGIN, RISK
from workbench.measuring.trial import Failure, Timing, require_timing
from workbench.store.store import Journal, open_store
from workbench.tuning.no_effect import parameters_without_effect
from workbench.tuning.run import Run
from workbench.tuning.sweep import Sweep
from workbench.tuning.tasks import TaskMaker

# No one change is sampled for longer, as in `compare`.
_MOST_S_EACH = 2.5
_NO_COST = {"slowdown": 1.0, "slowdown_low": 1.0, "slowdown_high": 1.0, "verdict": "same", "pairs": 0}


@dataclass(frozen=True)
class _Change:
    name: str
    value: Any
    config: Config


@listing_options
def explain(
    run: Run | Variant | Kernel,
    *,
    device: str | Device | None = None,
    diagnose: bool = True,
    margin: float = MARGIN,
    limit_s: float = 25.0,
    seed: int = 0,
    timeout: float | None = None,
    timing: Timing | None = None,
    store: FilePath | None = None,
    client: Any = None,
    progress: bool = True,
) -> Explanation:
    """Says which parameters matter round a winner and by how much, what bounds it, and what to try next.

    Each parameter is changed in turn, and each change is checked and then timed in pairs with the winner. Where a
    constraint forbids a change alone, the nearest legal configuration stands in. The intervals hold all together.

    Args:
        run: What `tune` returned. Or a variant, or a kernel in its default configuration, to explain that.
        device: As for `tune`. By default, the run's or the variant's own.
        diagnose: Also profile the winner.
        margin: Differences within this fraction count as "same".
        limit_s: Seconds for all changes together, once they are built. Each gets the pairs that an interval needs.
        seed: For the order within each pair.
        timeout: Seconds for one launch. By default, the run's.
        timing: "warm" or "cold". By default, the run's.
        store: The results folder that gets the profile, and whose failures aren't run again. By default, the run's.
        client: Where to measure: a Dask client, a Dask scheduler's address, or a `DevicePool`.
        progress: Show a bar over the changes.
    """
    winner, tuned = _winner(run), run.options if isinstance(run, Run) else None
    if tuned:
        timing, store = timing or tuned.timing, store or tuned.store
        timeout = tuned.timeout if timeout is None else timeout
    timing, timeout = timing or "warm", DEFAULT_TIMEOUT_S if timeout is None else timeout
    require_timing(timing)
    require_margin(margin, limit_s)
    known = _known_rows(run)
    changes = _changes(winner, known)
    options = PairOptions(margin, limit_s, RISK / max(1, len(changes)), seed, timeout, timing)
    with open_pool(client) as pool:
        queue, *others = pool.queues((device or winner.device, winner.kernel.source.language), timeout, len(changes))
        if others:
            raise WorkbenchError("The cluster has different devices. Choose one with device=.")
        winner = winner.on(queue.device)
        if not (isinstance(run, Run) and run.device and run.device.key == queue.device.key):
            known = {}  # What failed on another device may work on this one.
        surroundings, rows = _Surroundings(winner, known, options, pool, queue), []
        with progress_bar(f"{winner.kernel.name}: explaining", len(changes), "changes", shown=progress) as bar:
            surroundings.prepare(changes, store)
            deadline_s = time.monotonic() + limit_s
            for number, change in enumerate(changes):
                share_s = min(_MOST_S_EACH, (deadline_s - time.monotonic()) / (len(changes) - number))
                rows.append(surroundings.row(change, replace(options, limit_s=share_s, seed=seed + number)))
                bar.update()
        profiled = profile(winner, timing=timing, timeout=timeout, store=store, client=pool) if diagnose else None
    frame = pd.DataFrame(rows, columns=list(COLUMNS), dtype=object).astype(COLUMNS)
    configs, by_objective = tuple(change.config for change in changes), bool(tuned and tuned.objective is not None)
    return Explanation(frame, winner, configs, _edges(winner, frame, queue.device), profiled, by_objective)


def _winner(given: object) -> Variant:
    if isinstance(given, Sweep):
        raise WorkbenchError(
            "A sweep has a winner at each shape. Explain one of them, as in wb.explain(sweep.runs[0])."
        )
    if not isinstance(given, Run | Variant | Kernel):
        advice = (
            " For the builds of a comparison, use wb.compare_builds." if "Comparison" in type(given).__name__ else ""
        )
        raise WorkbenchError(f"explain takes a run or a variant, not a {type(given).__name__}.{advice}")
    if not isinstance(given, Run):
        return as_variant(given)
    if given.kernel is None:
        raise WorkbenchError("A replay has no kernel to measure. Explain a run of wb.tune.")
    return Variant(given.kernel, given.best, given.device)


def _known_rows(run: object) -> dict[str, dict[str, Any]]:
    """What tuning found for each configuration, by its description."""
    if not isinstance(run, Run):
        return {}
    return dict(
        zip(map(describe, run.configs), run.frame[["status", "message", "time_ms"]].to_dict("records"), strict=True)
    )


def _changes(winner: Variant, known: dict[str, dict[str, Any]]) -> list[_Change]:
    def cost(config: Config) -> float:
        """Prefers the fastest of those that were tried, then one that wasn't, then one that failed."""
        row = known.get(describe(config))
        return 1e300 if row is None else row["time_ms"] if row["status"] == "ok" else math.inf

    space = winner.kernel.space
    return [
        _Change(name, value, config)
        for name, values in space.values.items()
        for value in values_to_try(values, winner.config[name])
        if (config := neighbour(space, winner.config, name, value, cost)) is not None
    ]


class _Surroundings:
    """Measures the changes round one winner."""

    def __init__(
        self,
        winner: Variant,
        known: dict[str, dict[str, Any]],
        options: PairOptions,
        pool: DevicePool,
        queue: TrialQueue,
    ) -> None:
        self._winner, self._known, self._options, self._pool, self._queue = winner, known, options, pool, queue
        self._tasks = TaskMaker(winner.kernel, queue.device, options.timing, options.timeout, "")
        self._measured: dict[str, dict[str, Any]] = {}

    def prepare(self, changes: list[_Change], store: FilePath | None) -> None:
        """Checks the winner, builds all that may run, and finds the parameters that the source never uses."""
        if self._queue.device.emulated:
            raise WorkbenchError(f"{self._queue.device.name} is emulated, and its times would mean nothing.")
        problem = Problem.of(self._winner.kernel, self._queue.device, self._options.timing)
        stored = Journal(open_store(store), problem).trials
        for change in changes:
            if isinstance(known := self._tasks.task(change.config, stored), Outcome):
                self._known.setdefault(describe(change.config), vars(known.trial))
        own = self._tasks.job(self._winner.config)
        configs = [change.config for change in changes if not self._failure(change.config)]
        jobs = [own, *map(self._tasks.job, configs)]
        fault, *same = self._queue.on_one_device(partial(_check_and_build, jobs), jobs)
        if fault:
            raise WorkbenchError(f"Can't explain {self._winner.label}. It is {fault}")
        self._same_work = {describe(config) for config, is_same in zip(configs, same, strict=True) if is_same}
        # Without the constraints, a parameter that is tied to another can be tried alone. It is only compiled so.
        free = self._winner.kernel.replace(space=Space(**self._winner.kernel.space.values))
        unused = partial(parameters_without_effect, free, tasks=self._tasks, queue=self._queue)
        self._unused = unused([self._winner.config])
        # One that the winner doesn't use may still be used where its constraints lead.
        tied = [each.config for each in changes if each.name in self._unused and self._others(each)]
        self._unused_if_tied = unused([self._winner.config, *tied]) if tied else ()

    def row(self, change: _Change, options: PairOptions) -> dict[str, Any]:
        own, key, others = self._winner.config, describe(change.config), self._others(change)
        if change.name in (self._unused_if_tied if others else self._unused):
            result, others = _NO_COST | {"note": "Here it changes nothing about the code, sizes or data."}, {}
        elif key in self._same_work:
            result = _NO_COST | {"note": "It gives the very same binary, sizes and data."}
        else:  # Tied parameters can lead to one configuration, which is measured once.
            result = self._measured[key] = self._measured.get(key) or self._measure(change.config, options)
        labels = {"parameter": change.name, "value": change.value, "best_value": own[change.name]}
        return labels | {"also_changed": describe(others), "margin": self._options.margin, "note": ""} | result

    def _others(self, change: _Change) -> Config:
        own = self._winner.config
        return {name: value for name, value in change.config.items() if name != change.name and value != own[name]}

    def _measure(self, config: Config, options: PairOptions) -> dict[str, Any]:
        sides = [replace(self._winner, config=config), self._winner]
        timed = partial(compare_once, sides, None, pool=self._pool, planner=self._tasks.planner)
        try:
            if failure := self._failure(config):
                raise WorkbenchError(failure)
            result = timed(options=options, cross_check=False)
            if result.verdict == "slower":
                # The winner has lost. That is said only after the full check, and from pairs that didn't suggest it.
                result = timed(options=replace(options, seed=options.seed + 1))
        except WorkbenchError as error:
            return {"verdict": "failed", "pairs": 0, "note": str(error)}
        # The neighbour is side a, so its slowdown is the winner's speed-up.
        verdict = {"faster": "slower", "slower": "faster"}.get(result.verdict, result.verdict)
        interval = dict(zip(("slowdown_low", "slowdown_high"), result.interval, strict=True))
        return {"slowdown": result.speedup, **interval, "verdict": verdict, "pairs": len(result.a_samples_ms)}

    def _failure(self, config: Config) -> str | None:
        """How it failed in tuning, if it did. It isn't run again, since it may hang or crash."""
        row = self._known.get(describe(config))
        return f"It is {row['status']}: {row['message']}" if row and row["status"] != "ok" else None


def _check_and_build(jobs: list[Job], screener: Screener) -> list[Any]:
    """Returns the first job's fault, if any, and for each other whether it is the first's binary and plan."""
    session = screener.session
    session.prebuild([job.build for job in jobs])

    def work(job: Job) -> object:
        try:
            return replace(job.plan, build_key="").key, session.built(job).binary or job.build.key
        except Failure:
            return None

    try:
        session.check(jobs[0])
    except Failure as failure:
        return [f"{failure.status}: {failure}"]
    own = work(jobs[0])
    return [None, *(work(job) == own for job in jobs[1:])]


def _edges(winner: Variant, frame: pd.DataFrame, device: Device) -> dict[str, list[Any]]:
    """The values to add, for each parameter that lies at an edge and wasn't shown to be flat or worse there."""

    def fits(config: Config) -> bool:
        return work_group_items(replace(winner, config=config)) <= device.max_group_size

    edges = {}
    for name, rows in frame.groupby("parameter", sort=False):
        values = values_beyond(winner.kernel.space, winner.config, str(name), fits)
        if values is not None:
            nearest = min(rows.to_dict("records"), key=lambda row: abs(row["value"] - row["best_value"]))
            if nearest["verdict"] != "faster" and (rows["verdict"] == "slower").any():
                edges[str(name)] = values
    return edges
