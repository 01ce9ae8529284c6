"""The final for a user's metric: the likeliest are timed again, interleaved, and the metric is worked out anew.

It isn't stored, since a stored winner means the fastest.
"""

import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from scipy.special import bdtr

from workbench.model.errors import WorkbenchError
from workbench.model.kernel import Kernel
from workbench.model.objective import Metric, Objective
from workbench.model.problem import Problem
from workbench.model.racing import FINAL_LIMIT_S
from workbench.model.statistics import RISK
from workbench.model.trial import Confirmation, Trial
from workbench.services.frames import Row, cells

_MEASURES = ("time_ms", "gb_per_s", "gflop_per_s", "max_error", "rms_error")
_FINALISTS = 12
# With fewer rounds, a sign test could not tell the twelve apart.
_FEWEST_ROUNDS, _MOST_ROUNDS = 12, 40


class MetricFinal:
    def __init__(self, metric: Metric, kernel: Kernel, problem: Problem, *, maximize: bool) -> None:
        labels = [*kernel.space.names, *problem.shape]
        if "objective" in labels:
            raise WorkbenchError("The name 'objective' is needed for the metric's column. Rename yours.")
        self.objective = Objective(metric, [*labels, *_MEASURES], maximize=maximize)
        self._problem = problem

    def cost(self, trial: Trial) -> float | None:
        return self.objective.cost(cells(Row(self._problem, {}, trial, None, cached=False)))

    def _finalists(self, trials: Sequence[Trial]) -> list[Trial]:
        timed = [trial for trial in trials if trial.status == "ok" and trial.samples_ms]
        costs = {trial.id: (cost, trial.time_ms) for trial in timed if (cost := self.cost(trial)) is not None}
        if timed and not costs:
            raise WorkbenchError(
                "The metric has no value for any configuration. gb_per_s needs the kernel's bytes_moved=, "
                "gflop_per_s its flops=, and the errors an expect=."
            )
        return sorted((trial for trial in timed if trial.id in costs), key=lambda trial: costs[trial.id])[:_FINALISTS]

    def run(self, trials: Sequence[Trial], hold_final: Callable[..., Any], seed: int) -> Confirmation | None:
        finalists = self._finalists(trials)
        if not finalists:
            return None
        samples_ms = hold_final(finalists, partial(_rounds, seed=seed))

        def cost_at(trial: Trial, time_ms: float) -> float:
            cost = self.cost(replace(trial, samples_ms=(time_ms,)))
            return float("inf") if cost is None else cost

        medians = {runner: statistics.median(times) for runner, times in samples_ms.items()}
        best = min(finalists, key=lambda trial: (cost_at(trial, medians[trial.id]), medians[trial.id]))
        costs = {trial.id: [cost_at(trial, each) for each in samples_ms[trial.id]] for trial in finalists}
        ties = [runner for runner in costs if not _loses(costs[runner], costs[best.id], RISK / len(costs))]
        return Confirmation(key="", best=best.id, ties=tuple(dict.fromkeys([best.id, *ties])), samples_ms=samples_ms)


def _rounds(runners: list[str], sample: Callable[[str], float], seed: int) -> dict[str, tuple[float, ...]]:
    order, start = random.Random(seed), time.monotonic()
    samples_ms: dict[str, tuple[float, ...]] = dict.fromkeys(runners, ())
    for done in range(_MOST_ROUNDS):
        if done >= _FEWEST_ROUNDS and time.monotonic() - start > FINAL_LIMIT_S:
            break
        for runner in order.sample(runners, len(runners)):
            samples_ms[runner] += (sample(runner),)
    return samples_ms


def _loses(costs: list[float], best_costs: list[float], risk: float) -> bool:
    """A sign test over the rounds, which asks nothing of the metric's scale."""
    worse = [cost > best for cost, best in zip(costs, best_costs, strict=True) if cost != best]
    return bool(worse) and bdtr(worse.count(False), len(worse), 0.5) < risk
