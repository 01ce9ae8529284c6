"""Tunes one kernel on one model of device: screens its configurations, then confirms the best."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import Any

from workbench.devices.cross_check import Disputed
from workbench.devices.pool import TrialQueue
from workbench.devices.progress import progress_bar
from workbench.devices.screener import FinalistFailed, Outcome, Screener, Task
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel
from workbench.kernel.keys import key_of
from workbench.kernel.lambdas import describe
from workbench.measuring.confirmation import CPU_LIMIT_S, GPU_LIMIT_S, confirm_cheapest, confirm_fastest, sample_all
from workbench.measuring.objective import Objective
from workbench.measuring.problem import Problem
from workbench.measuring.screening import finalists
from workbench.measuring.trial import ENERGY_COLUMNS, METHOD_VERSION, Confirmation, Trial
from workbench.store.frames import Row, cells, frame_of
from workbench.store.store import Journal, open_store
from workbench.tuning.cross_checking import CrossChecking
from workbench.tuning.no_effect import parameters_without_effect
from workbench.tuning.options import TuneOptions
from workbench.tuning.priors import related_results
from workbench.tuning.run import Run
from workbench.tuning.search.strategies import make_search
from workbench.tuning.tasks import TaskMaker

# If the arguments fit none of this many configurations, the request is at fault, and is refused.
_MISMATCHES_TO_REFUSE = 16
_OBJECTIVE_COLUMNS = ("time_ms", "gb_per_s", "gflop_per_s", "max_error", "rms_error", *ENERGY_COLUMNS)
_OBJECTIVE_FINALISTS = 12
# A round of energy takes long, so only a few that are this close to the best are measured again.
_ENERGY_FINALISTS, _CLOSE_ENERGY = 4, 0.1


class Tuning:
    def __init__(self, kernel: Kernel, options: TuneOptions, queue: TrialQueue) -> None:
        self._kernel = kernel
        self._options = options
        self._queue = queue
        self._problem = replace(Problem.of(kernel, queue.device, options.timing), device=queue.label)
        self._journal = Journal(open_store(options.store), self._problem, queue.environment)
        labels = [*kernel.space.names, *self._problem.shape]
        if options.objective is not None and "objective" in labels:
            raise WorkbenchError("The name 'objective' is needed for the metric's column. Rename yours.")
        metric = "time_ms" if options.objective is None else options.objective
        self._objective = Objective(metric, [*labels, *_OBJECTIVE_COLUMNS], maximize=options.maximize)
        self._by_energy = any(name in ENERGY_COLUMNS and name not in labels for name in self._objective.names)
        if energy := options.energy or self._by_energy:
            self._require_energy(labels)
        run_id = self._journal.run_id
        self._tasks = TaskMaker(kernel, queue.device, options.timing, options.timeout, run_id, energy=energy)
        self._total = min(len(kernel.space), options.budget or len(kernel.space))
        self._asked: list[str] = []
        self._outcomes: dict[str, Outcome] = {}
        self._arguments_fit = False
        self._mismatches: list[Trial] = []

    def _require_energy(self, labels: Sequence[str]) -> None:
        for name in (name for name in ENERGY_COLUMNS if name in labels):
            raise WorkbenchError(f"The name '{name}' is needed for the energy's column. Rename yours.")
        if self._options.timing == "cold":
            raise WorkbenchError('Energy is measured over launches in a row, so it needs timing="warm".')
        try:
            self._queue.on_one_device(_read_energy_counter, [])
        except WorkbenchError as error:
            raise WorkbenchError(f"Can't measure energy on {self._queue.label}. {error}") from None

    def run(self) -> Run:
        kernel, options = self._kernel, self._options
        total = None if options.budget_s and not options.budget else self._total
        label = f"{kernel.name} {describe(kernel.shape)}"
        with progress_bar(label, total, "configurations", shown=options.progress) as bar:
            try:
                self._screen(bar)
                self._refuse_mismatches()
                bar.set_description(f"{kernel.name}: confirming", refresh=False)
                confirmation = self._confirm()
            except KeyboardInterrupt:
                kept = f"{len(self._outcomes)} of {self._total} configurations are in '{options.store}'"
                kept = (
                    "nothing is kept, as store=None" if options.store is None else f"{kept}, and the same call resumes"
                )
                raise KeyboardInterrupt(f"Stopped: {kept}.") from None
        rows = [self._row(self._outcomes[key], confirmation) for key in self._asked if key in self._outcomes]
        frame = frame_of(rows)
        if options.objective is not None:
            frame["objective"] = [self._objective.value(row) for row in frame.to_dict("records")]
        configs, no_effect = tuple(row.trial.config for row in rows), confirmation.no_effect if confirmation else ()
        return Run(
            frame, configs, kernel, self._queue.device, self._problem.shape, no_effect=no_effect, options=options
        )

    def _row(self, outcome: Outcome, confirmation: Confirmation | None) -> Row:
        environment = self._journal.environments[outcome.trial.run_id]
        return Row(self._problem, environment, outcome.trial, confirmation, outcome.cached)

    def _screen(self, bar: Any) -> None:
        options, queue = self._options, self._queue
        searching = self._total < len(self._kernel.space) or options.budget_s is not None
        strategy = options.strategy or ("model" if searching else "exhaustive")
        start = [*map(dict, options.start), *([self._kernel.default] if searching else [])]
        if strategy == "model" and not queue.in_order and not options.fresh:
            # Such a search wouldn't retrace its steps, so it resumes by starting from them.
            start += self._journal.configs_tried()
        space = self._kernel.space
        earlier = related_results(options.prior, space, self._objective, self._problem, open_store(options.store))
        search = make_search(space, strategy=strategy, seed=options.seed, start=start, earlier=earlier)
        adaptive = strategy == "model" or options.budget_s is not None
        deadline = time.monotonic() + (options.budget_s or math.inf)
        while (remaining := self._total - len(self._asked)) or queue.busy:
            for outcome in self._measure(search.ask(min(remaining, queue.room(remaining, adaptive=adaptive)))):
                outcome = self._tasks.verified(outcome)
                self._keep(outcome)
                search.tell(outcome.trial.config, self._cost(outcome.trial))
                bar.update()
                stop = options.on_trial and options.on_trial(frame_of([self._row(outcome, None)])) is True
                if stop or time.monotonic() > deadline:
                    return

    def _measure(self, configs: Sequence[dict[str, Any]]) -> Iterator[Outcome]:
        steps = [self._tasks.task(config, {} if self._options.fresh else self._journal.trials) for config in configs]
        self._asked += [step.trial.key for step in steps]
        stored = [step for step in steps if isinstance(step, Outcome)]
        yield from stored
        self._queue.submit([step for step in steps if isinstance(step, Task)])
        # On a cluster, devices that got only stored trials are given new tasks before anything is waited for.
        if self._queue.in_order or not stored:
            yield from self._queue.outcomes()

    def _cost(self, trial: Trial) -> float | None:
        return self._objective.cost(cells(Row(self._problem, {}, trial, None, cached=False)))

    def _keep(self, outcome: Outcome) -> None:
        """Stores a trial. One whose arguments don't fit is held back until another shows that they can."""
        trial = outcome.trial
        self._outcomes[trial.key] = outcome
        self._arguments_fit |= trial.phase != "build"
        if outcome.bad_arguments:
            self._mismatches.append(trial)
        else:
            self._journal.keep(trial)
        while self._arguments_fit and self._mismatches:
            self._journal.keep(self._mismatches.pop(0))
        if len(self._mismatches) >= _MISMATCHES_TO_REFUSE:
            self._refuse_mismatches()

    def _refuse_mismatches(self) -> None:
        if self._mismatches:
            raise WorkbenchError(f"{self._kernel.source.name}: {self._mismatches[0].message}")

    def _confirm(self) -> Confirmation | None:
        """Confirms a winner and cross-checks the best trials. One that fails becomes a row, and the rest go on."""
        cross_checking = CrossChecking(self._kernel, self._tasks, self._queue, self._revise)
        confirmation, by_time = None, self._options.objective is None
        # Usually none is wrong, and confirming first saves a second cross-check for a winner that screening missed.
        confirm_first = by_time and not self._queue.device.emulated and self._all_have_references()
        while passed := [each.trial for each in self._outcomes.values() if each.trial.status == "ok"]:
            winner = confirmation and confirmation.best
            costs = {trial.id: self._cost(trial) for trial in passed}
            passed.sort(key=lambda trial: (trial.id != winner, costs[trial.id] is None, costs[trial.id] or 0))
            try:
                if not confirm_first and not cross_checking.settled(passed):
                    continue
                if self._queue.device.emulated:
                    return None
                if confirmation and confirmation.samples_ms.keys() <= costs.keys():
                    if by_time:  # only now, since a stored winner is believed
                        self._journal.keep(confirmation)
                    return confirmation
                confirm_first = False
                confirmation = self._fastest(passed) if by_time else self._cheapest(passed)
            except FinalistFailed as failed:
                self._keep(Outcome(failed.trial))
            except Disputed:
                break
        return None

    def _all_have_references(self) -> bool:
        return all(each.trial.checked for each in self._outcomes.values() if each.trial.status == "ok")

    def _revise(self, trial: Trial) -> None:
        self._keep(replace(self._outcomes[trial.key], trial=trial))

    def _fastest(self, trials: list[Trial]) -> Confirmation:
        chosen = finalists(trials)
        by_work = {trial.work: trial.id for trial in chosen}
        members = {trial.id: by_work[trial.work] for trial in trials if trial.work in by_work}
        key = key_of(METHOD_VERSION, members)
        confirmation = self._journal.confirmations.get(key)
        if confirmation is None or confirmation.unresolved:
            stand_ins = {member: finalist for member, finalist in members.items() if member != finalist}
            confirmation = replace(self._time_again(chosen, confirm_fastest), key=key, stand_ins=stand_ins)
            confirmation = self._with_no_effect(confirmation)
        return confirmation

    def _cheapest(self, trials: list[Trial]) -> Confirmation:
        """Confirms the best by the user's objective. That isn't stored, since a stored winner means the fastest."""
        costs = {trial.id: (cost, trial.time_ms) for trial in trials if (cost := self._cost(trial)) is not None}
        if not costs:
            raise WorkbenchError(
                "The metric has no value for any configuration. gb_per_s needs the kernel's bytes_moved=, "
                "gflop_per_s its flops=, and the errors an expect=."
            )
        by_id = {trial.id: trial for trial in trials}

        chosen = sorted(costs, key=costs.__getitem__)[: _ENERGY_FINALISTS if self._by_energy else _OBJECTIVE_FINALISTS]
        if self._by_energy:
            least = costs[chosen[0]][0]
            chosen = [each for each in chosen if costs[each][0] - least <= _CLOSE_ENERGY * abs(least)]
        sampled = self._time_again([by_id[each] for each in chosen], sample_all)

        def cost_in(trial_id: str, round_number: int) -> float:
            trial = by_id[trial_id]
            metrics = sampled.energies[trial_id][round_number] if self._by_energy else trial.metrics
            cost = self._cost(replace(trial, samples_ms=(sampled.samples_ms[trial_id][round_number],), metrics=metrics))
            return math.inf if cost is None else cost

        return self._with_no_effect(confirm_cheapest(sampled, cost_in))

    def _with_no_effect(self, confirmation: Confirmation) -> Confirmation:
        configs = [each.trial.config for each in self._outcomes.values() if each.trial.phase != "build"]
        return replace(
            confirmation, no_effect=parameters_without_effect(self._kernel, configs, self._tasks, self._queue)
        )

    def _time_again(self, chosen: Sequence[Trial], rounds: Callable[..., Confirmation]) -> Confirmation:
        tasks = [replace(self._tasks.finalist(trial), energy=self._by_energy) for trial in chosen]
        limit_s = GPU_LIMIT_S if self._queue.device.is_gpu else CPU_LIMIT_S
        seeded = partial(rounds, limit_s=limit_s, seed=self._options.seed, now_s=time.monotonic)
        return self._queue.on_one_device(methodcaller("time_again", tasks, seeded), [task.job for task in tasks])


def _read_energy_counter(screener: Screener) -> None:
    screener.session.request("time", "joules")
