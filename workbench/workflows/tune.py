"""Finding a kernel's fastest configuration: screen, then confirm."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from workbench.model.device import Device
from workbench.model.errors import WorkbenchError
from workbench.model.kernel import Kernel, describe
from workbench.model.keys import key_of
from workbench.model.objective import Metric
from workbench.model.problem import Problem
from workbench.model.screening import finalists
from workbench.model.source import FilePath
from workbench.model.trial import Confirmation, Timing, Trial, require_timing
from workbench.services.devices import find_device
from workbench.services.frames import Row, frame_of
from workbench.services.rig import Rig, Rigs
from workbench.services.search.strategies import make_search
from workbench.services.store import DEFAULT_STORE, Journal, Store
from workbench.services.supervisor import DEFAULT_TIMEOUT_S
from workbench.workflows.objective_final import MetricFinal
from workbench.workflows.progress import progress_bar
from workbench.workflows.run import Run
from workbench.workflows.screener import FinalistFailed, Outcome, Screener

# Configurations built together, for each builder, when their order doesn't depend on results.
_BATCH_PER_BUILDER = 8


@dataclass(frozen=True, kw_only=True)
class TuneOptions:
    """The options of `tune` and `sweep`."""

    device: str | Device | None = None
    budget: int | None = None
    budget_s: float | None = None
    strategy: str | None = None
    start: Sequence[Mapping[str, Any]] = ()
    objective: Metric | None = None
    maximize: bool = False
    seed: int = 0
    timeout: float = DEFAULT_TIMEOUT_S
    timing: Timing = "warm"
    store: FilePath | None = DEFAULT_STORE
    fresh: bool = False
    progress: bool = True

    def __post_init__(self) -> None:
        require_timing(self.timing)
        if self.budget is not None and not (isinstance(self.budget, Integral) and self.budget > 0):
            raise WorkbenchError(f"budget is {self.budget!r}; it must be a whole number of configurations from 1.")
        if self.budget_s is not None and not (isinstance(self.budget_s, Real) and self.budget_s > 0):
            raise WorkbenchError(f"budget_s is {self.budget_s!r}; it must be a number of seconds above 0.")
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise WorkbenchError(f"seed is {self.seed!r}; it must be a whole number from 0.")
        if not isinstance(self.start, Sequence) or not all(isinstance(each, Mapping) for each in self.start):
            raise WorkbenchError("start must be a list of configurations, such as [run.best].")
        if self.maximize and self.objective is None:
            raise WorkbenchError('maximize=True needs an objective, such as objective="gflop_per_s".')


def tune(kernel: Kernel, **options: Any) -> Run:
    """Builds, checks and times the kernel's configurations, and confirms the fastest. The same call resumes.

    device: "gpu", "cpu" (OpenCL on the processor), "native" (C), or part of a name from `devices()`.
    budget: search this many configurations in place of the whole grid.
    budget_s: search for this many seconds. The final comes on top.
    strategy: "exhaustive", "random" or "model", which is the default with a budget.
    start: configurations to try first. Those that aren't in the space are passed over.
    objective: what to minimize in place of the time: a column's name, or a function of columns and parameters.
    maximize: a higher objective is better.
    seed: for the search and for the order of the final.
    timeout: seconds for one launch.
    timing: "warm", or "cold" to evict the caches before each sample.
    store: the results folder, or None to keep nothing.
    fresh: measure again what the store already has.
    progress: show a bar on a long run.
    """
    chosen = TuneOptions(**options)
    with Rigs(chosen.timeout) as rigs:
        return tune_with(kernel, chosen, rigs, Store(chosen.store))


def tune_with(kernel: Kernel, options: TuneOptions, rigs: Rigs, store: Store) -> Run:
    """`tune` with workers and a store that outlive it."""
    if not isinstance(kernel, Kernel):
        raise WorkbenchError(f"Only a wb.Kernel can be tuned, not a {type(kernel).__name__}.")
    size = len(kernel.space)
    rig = rigs.on(find_device(options.device, kernel.source.language))
    problem = Problem.of(kernel, rig.device, options.timing)
    journal = Journal(store, problem)
    screener = Screener(kernel, rig, options.timing, journal.run_id)
    metric = None
    if options.objective is not None:
        metric = MetricFinal(options.objective, kernel, problem, maximize=options.maximize)
    total = min(size, options.budget or size) if options.budget or not options.budget_s else None
    with progress_bar(
        f"{kernel.name} {describe(kernel.shape)}", total, "configurations", shown=options.progress
    ) as bar:
        outcomes = _screen(kernel, rig, screener, journal, options, metric, bar)
        bar.set_description(f"{kernel.name}: confirming", refresh=False)
        confirmation = _confirm(outcomes, screener, journal, options.seed, metric)
    rows = [
        Row(problem, journal.environments[each.trial.run_id], each.trial, confirmation, each.cached)
        for each in outcomes.values()
    ]
    frame = frame_of(rows)
    if metric:
        frame["objective"] = [metric.objective.value(row) for row in frame.to_dict("records")]
    return Run(frame, tuple(row.trial.config for row in rows), kernel, rig.device, problem.shape)


def _screen(
    kernel: Kernel,
    rig: Rig,
    screener: Screener,
    journal: Journal,
    options: TuneOptions,
    metric: MetricFinal | None,
    bar: Any,
) -> dict[str, Outcome]:
    size = len(kernel.space)
    total = min(size, options.budget or size)
    partial = total < size or options.budget_s is not None
    strategy = options.strategy or ("model" if partial else "exhaustive")
    start = [*map(dict, options.start), *([kernel.default] if partial else [])]
    deadline = time.monotonic() + (options.budget_s or math.inf)
    search = make_search(kernel.space, strategy=strategy, seed=options.seed, start=start)
    batch = rig.parallel_builds * (1 if strategy == "model" or options.budget_s else _BATCH_PER_BUILDER)
    outcomes: dict[str, Outcome] = {}
    while configs := search.ask(min(batch, total - len(outcomes))):
        for outcome in screener.screen(configs, {} if options.fresh else journal.trials):
            journal.keep(outcome.trial)
            outcomes[outcome.trial.key] = outcome
            search.tell(outcome.trial.config, metric.cost(outcome.trial) if metric else outcome.trial.time_ms)
            bar.update()
            if time.monotonic() > deadline:
                return outcomes
    return outcomes


def _confirm(
    outcomes: dict[str, Outcome], screener: Screener, journal: Journal, seed: int, metric: MetricFinal | None
) -> Confirmation | None:
    """A finalist that fails becomes a failed row in `outcomes`, and the final starts again without it."""
    while True:
        trials = [each.trial for each in outcomes.values()]
        try:
            return metric.run(trials, screener, seed) if metric else _final(trials, screener, journal, seed)
        except FinalistFailed as failed:
            journal.keep(failed.trial)
            outcomes[failed.trial.key] = Outcome(failed.trial, cached=False)


def _final(trials: list[Trial], screener: Screener, journal: Journal, seed: int) -> Confirmation | None:
    runners = finalists(trials)
    if not runners:
        return None
    by_work = {trial.work: trial.id for trial in runners}
    members = {trial.id: by_work[trial.work] for trial in trials if trial.status == "ok" and trial.work in by_work}
    key = key_of(members)
    confirmation = journal.confirmations.get(key)
    if confirmation is None:
        race = screener.race(runners, seed)
        stand_ins = {member: runner for member, runner in members.items() if member != runner}
        confirmation = Confirmation(
            key=key, best=race.best, ties=race.ties, samples_ms=race.samples_ms, stand_ins=stand_ins
        )
    journal.keep(confirmation)
    return confirmation
