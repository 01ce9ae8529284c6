"""One kernel on one kind of device: screen, then confirm."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from workbench.model.errors import WorkbenchError
from workbench.model.kernel import Kernel, describe
from workbench.model.keys import key_of
from workbench.model.problem import Problem
from workbench.model.racing import FINAL_LIMIT_S, GPU_FINAL_LIMIT_S, race
from workbench.model.screening import finalists
from workbench.model.trial import Confirmation, Trial
from workbench.services.examiner import Final, FinalistFailed, Outcome, Result, Task
from workbench.services.frames import Row, frame_of
from workbench.services.search.strategies import make_search
from workbench.services.stations import Station
from workbench.services.store import Journal, Store
from workbench.workflows.objective_final import MetricFinal
from workbench.workflows.progress import progress_bar
from workbench.workflows.run import Run
from workbench.workflows.tasks import TaskMaker
from workbench.workflows.tune_options import TuneOptions

# Arguments that fit none of this many configurations are the request's fault, and not worth a row each.
_MISFITS_TO_REFUSE = 16


class Tuning:
    def __init__(self, kernel: Kernel, options: TuneOptions, station: Station, store: Store) -> None:
        self._kernel = kernel
        self._options = options
        self._station = station
        self._problem = replace(Problem.of(kernel, station.device, options.timing), device=station.label)
        self._journal = Journal(store, self._problem, station.environment)
        self._tasks = TaskMaker(kernel, station.device, options.timing, options.timeout, self._journal.run_id)
        self._metric = None
        if options.objective is not None:
            self._metric = MetricFinal(options.objective, kernel, self._problem, maximize=options.maximize)
        self._total = min(len(kernel.space), options.budget or len(kernel.space))
        self._asked: list[str] = []
        self._outcomes: dict[str, Outcome] = {}
        self._arguments_fit = False
        self._misfits: list[Trial] = []

    def run(self) -> Run:
        kernel, options = self._kernel, self._options
        total = None if options.budget_s and not options.budget else self._total
        label = f"{kernel.name} {describe(kernel.shape)}"
        with progress_bar(label, total, "configurations", shown=options.progress) as bar:
            self._screen(bar)
            bar.set_description(f"{kernel.name}: confirming", refresh=False)
            confirmation = self._confirm()
        outcomes = (self._outcomes[key] for key in self._asked if key in self._outcomes)
        environments = self._journal.environments
        rows = [
            Row(self._problem, environments[each.trial.run_id], each.trial, confirmation, each.cached)
            for each in outcomes
        ]
        frame = frame_of(rows)
        if self._metric:
            frame["objective"] = [self._metric.objective.value(row) for row in frame.to_dict("records")]
        return Run(frame, tuple(row.trial.config for row in rows), kernel, self._station.device, self._problem.shape)

    def _screen(self, bar: Any) -> None:
        options, station = self._options, self._station
        searching = self._total < len(self._kernel.space) or options.budget_s is not None
        strategy = options.strategy or ("model" if searching else "exhaustive")
        start = [*map(dict, options.start), *([self._kernel.default] if searching else [])]
        if strategy == "model" and not station.in_order and not options.fresh:
            # Such a search wouldn't retrace its steps, so it resumes by starting from them.
            start += self._journal.configs_tried()
        search = make_search(self._kernel.space, strategy=strategy, seed=options.seed, start=start)
        adaptive = strategy == "model" or options.budget_s is not None
        deadline = time.monotonic() + (options.budget_s or math.inf)
        while (remaining := self._total - len(self._asked)) or station.busy:
            configs = search.ask(min(remaining, station.room(remaining, adaptive=adaptive)))
            for outcome in self._measure(configs):
                self._keep(outcome)
                trial = outcome.trial
                search.tell(trial.config, self._metric.cost(trial) if self._metric else trial.time_ms)
                bar.update()
                if time.monotonic() > deadline:
                    return self._refuse_misfits()
        return self._refuse_misfits()

    def _measure(self, configs: Sequence[dict[str, Any]]) -> Iterator[Outcome]:
        steps = [self._tasks.task(config, {} if self._options.fresh else self._journal.trials) for config in configs]
        self._asked += [step.trial.key for step in steps]
        stored = [step for step in steps if isinstance(step, Outcome)]
        yield from stored
        self._station.submit([step for step in steps if isinstance(step, Task)])
        # Devices that the stored ones left idle get new tasks before anything is waited for.
        if self._station.in_order or not stored:
            yield from self._station.outcomes()

    def _keep(self, outcome: Outcome) -> None:
        """Misfits are held back until some configuration shows that the arguments can fit."""
        trial = outcome.trial
        self._outcomes[trial.key] = outcome
        self._arguments_fit |= trial.phase != "build"
        if outcome.misfit:
            self._misfits.append(trial)
        else:
            self._journal.keep(trial)
        while self._arguments_fit and self._misfits:
            self._journal.keep(self._misfits.pop(0))
        if len(self._misfits) >= _MISFITS_TO_REFUSE:
            self._refuse_misfits()

    def _refuse_misfits(self) -> None:
        if self._misfits:
            raise WorkbenchError(f"{self._kernel.source.name}: {self._misfits[0].message}")

    def _confirm(self) -> Confirmation | None:
        """A finalist that fails becomes a failed row, and the final starts again without it."""
        while True:
            trials = [outcome.trial for outcome in self._outcomes.values()]
            try:
                if self._metric:
                    return self._metric.run(trials, self._hold_final, self._options.seed)
                return self._fastest(trials)
            except FinalistFailed as failed:
                self._keep(Outcome(failed.trial))

    def _hold_final(self, runners: Sequence[Trial], final: Final[Result]) -> Result:
        return self._station.hold_final(list(map(self._tasks.finalist, runners)), final)

    def _fastest(self, trials: list[Trial]) -> Confirmation | None:
        runners = finalists(trials)
        if not runners:
            return None
        by_work = {trial.work: trial.id for trial in runners}
        members = {trial.id: by_work[trial.work] for trial in trials if trial.status == "ok" and trial.work in by_work}
        key = key_of(members)
        confirmation = self._journal.confirmations.get(key)
        if confirmation is None:
            limit_s = GPU_FINAL_LIMIT_S if self._station.device.kind == "gpu" else FINAL_LIMIT_S
            final = partial(race, limit_s=limit_s, seed=self._options.seed, now_s=time.monotonic)
            result = self._hold_final(runners, final)
            stand_ins = {member: runner for member, runner in members.items() if member != runner}
            confirmation = Confirmation(
                key=key, best=result.best, ties=result.ties, samples_ms=result.samples_ms, stand_ins=stand_ins
            )
        self._journal.keep(confirmation)
        return confirmation
