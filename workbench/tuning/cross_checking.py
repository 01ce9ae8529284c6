"""Chooses which of a run's trials to cross-check, and turns the findings into trials."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from workbench.devices.cross_check import (
    NO_MAJORITY,
    Candidate,
    Disputed,
    compare_answers,
    have_derived_inputs,
    try_derived_inputs,
)
from workbench.devices.pool import TrialQueue
from workbench.devices.screener import MAX_MESSAGE_CHARACTERS, Screener, storable
from workbench.devices.session import DeviceSession
from workbench.kernel.kernel import Kernel, Variant
from workbench.measuring.trial import Trial
from workbench.tuning.tasks import OUTVOTED, TaskMaker, found_wrong

# The best trials are cross-checked until their estimated cost comes to this, but no fewer or more than these.
_BUDGET_MS = 400
_FEWEST, _MOST = 3, 64
_LAUNCHES_EACH = 12
_BYTES_INSPECTED_PER_MS = 3e6


class CrossChecking:
    """`keep` receives every trial that changes."""

    def __init__(self, kernel: Kernel, tasks: TaskMaker, queue: TrialQueue, keep: Callable[[Trial], None]) -> None:
        self._kernel = kernel
        self._tasks = tasks
        self._queue = queue
        self._keep = keep

    def settled(self, passed: Sequence[Trial]) -> bool:
        """Cross-checks the first of `passed`, best first, unless that was done. Returns whether it had been.

        Raises `Disputed`, with the reason left in the trials' messages, if configurations disagree without a majority.
        """
        chosen = self._affordable(passed)
        if all(trial.cross_checked for trial in chosen):
            return True
        candidates = {trial.work: self._candidate(trial) for trial in chosen}
        votes = Counter({trial.work: trial.answer for trial in passed if trial.answer}.values())
        if len(votes) < 2 and not have_derived_inputs(candidates.values()):
            return True
        answers: dict[str, Candidate] = {}
        finished = False
        try:
            try_derived_inputs(list(candidates.values()), self._tasks.planner, self._on_device)
            for trial in passed if len(votes) > 1 else ():
                if trial.answer not in answers and not (trial.work in candidates and candidates[trial.work].fault):
                    answers[trial.answer] = replace(self._candidate(trial), votes=votes[trial.answer])
            compare_answers(list(answers.values()), self._on_device)
            finished = True
        except Disputed as dispute:
            # Without those that were found wrong on the way, there may be a majority.
            if not any(each.fault for each in candidates.values()):
                for trial in chosen:
                    self._keep(_noted(trial, str(dispute)))
                raise
        for trial in passed:
            found = [each for each in (candidates.get(trial.work), answers.get(trial.answer)) if each]
            if faulty := next((each for each in found if each.fault), None):
                assert faulty.fault is not None
                wrong = found_wrong(trial, faulty.fault.text, OUTVOTED if faulty.outvoted else "check")
                self._keep(replace(wrong, wrong_map=faulty.fault.wrong_map))
            elif trial.work in candidates and finished:
                self._keep(replace(_noted(trial, candidates[trial.work].note), cross_checked=True))
        return False

    def _affordable(self, passed: Sequence[Trial]) -> list[Trial]:
        nbytes = sum(slot.nbytes for slot in self._tasks.finalist(passed[0]).job.plan.slots)
        chosen: dict[str, Trial] = {}
        cost_ms = 0.0
        for trial in passed:
            cost_ms += (
                (trial.work not in chosen) * _LAUNCHES_EACH * ((trial.time_ms or 0) + nbytes / _BYTES_INSPECTED_PER_MS)
            )
            if len(chosen) >= (_FEWEST if cost_ms > _BUDGET_MS else _MOST):
                break
            chosen.setdefault(trial.work, trial)
        return list(chosen.values())

    def _candidate(self, trial: Trial) -> Candidate:
        return Candidate(Variant(self._kernel, trial.config), self._tasks.finalist(trial).job)

    def _on_device(self, work: Callable[[DeviceSession], Any], jobs: Any) -> Any:
        return self._queue.on_one_device(partial(_with_session, work), jobs)


def _with_session(work: Callable[[DeviceSession], Any], screener: Screener) -> Any:
    return work(screener.session)


def _noted(trial: Trial, note: str) -> Trial:
    message = trial.message.partition(NO_MAJORITY)[0].strip()
    return replace(trial, message=storable(f"{message} {note * (note not in message)}".strip(), MAX_MESSAGE_CHARACTERS))
