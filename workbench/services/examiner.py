"""Turning jobs into trials on one device. This part of tuning runs wherever the device is."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from workbench.model.plan import Job
from workbench.model.screening import CLOSE, HOPELESS
from workbench.model.trial import Accuracy, Failure, Timing, Trial
from workbench.services.rig import Rig, Screening
from workbench.services.store import timestamp
from workbench.services.supervisor import phase_limit_s

# A trial that looks hopeless only because the machine was busy is screened again.
MAX_SCREENINGS = 3
MAX_MESSAGE_CHARACTERS = 2000
MAX_LOG_CHARACTERS = 8000

_FOLDERS = re.compile(r"(?<![\w.)\]/*])/(?:[^\s/:\"'()]+(?: [^\s/:\"'()]+)?/)+")

Result = TypeVar("Result")
Final = Callable[[list[str], Callable[[str], float]], Result]
"""Receives the finalists' ids, and a function that times one of them once."""


@dataclass(frozen=True)
class Task:
    """`trial` has what is known beforehand. With `recheck`, that includes its timing."""

    job: Job
    trial: Trial
    recheck: bool = False


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    cached: bool = False
    misfit: bool = False
    """The arguments don't fit the entry point."""


class FinalistFailed(Exception):
    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        self.trial = trial


class Examiner:
    """For one problem: it remembers who leads."""

    def __init__(self, rig: Rig, timing: Timing) -> None:
        self.rig = rig
        self._timing = timing
        self._leader: Task | None = None

    def examine(self, task: Task) -> Outcome:
        trial = task.trial if task.recheck else replace(task.trial, measured_at=timestamp()[:19] + "Z")
        try:
            trial = replace(trial, build_log=_storable(self.rig.built(task.job).log, MAX_LOG_CHARACTERS))
            if task.recheck or self.rig.device.emulated:
                return Outcome(_passed(trial, self.rig.check(task.job)), cached=task.recheck)
            for _ in range(MAX_SCREENINGS):
                leader_ms = self._leader.trial.time_ms if self._leader else None
                screening = self.rig.screen(task.job, self._timing, leader_ms)
                trial = _passed(replace(trial, samples_ms=screening.samples_ms), screening)
                lag, paired_lag = self._lags(Task(task.job, trial))
                if not paired_lag <= HOPELESS < lag:
                    break
        except Failure as failure:
            return Outcome(self._failed(trial, failure), misfit=failure.misfit)
        return Outcome(replace(trial, outpaced=paired_lag > CLOSE))

    def hold_final(self, finalists: Sequence[Task], final: Final[Result]) -> Result:
        runners = {task.trial.id: task for task in finalists}
        builds = [task.job.build for task in finalists]
        self.rig.prebuild(builds)
        self.rig.make_room(builds)

        def sample(runner: str) -> float:
            try:
                return self.rig.sample(runners[runner].job, self._timing)
            except Failure as failure:
                raise FinalistFailed(self._failed(runners[runner].trial, failure)) from None

        # Some drivers compile at the first launch, which must not eat the final's time.
        for runner in runners:
            sample(runner)
        return final(list(runners), sample)

    def _lags(self, task: Task) -> tuple[float, float]:
        """The trial's time over the leader's screening, and over the leader's time right now.

        A trailing trial may only have met a busy moment, in which the leader is slow as well.
        """
        leader, fastest_ms = self._leader, min(task.trial.samples_ms)
        leader_ms = leader.trial.time_ms if leader else None
        if leader is None or leader_ms is None or (task.trial.time_ms or 0) < leader_ms:
            self._leader = task
            return 1.0, 1.0
        lag = fastest_ms / leader_ms
        try:
            return lag, lag if lag <= CLOSE else fastest_ms / self.rig.sample(leader.job, self._timing)
        except Failure:
            self._leader = task  # the old leader's fault is for the final to find
            return 1.0, 1.0

    def _failed(self, trial: Trial, failure: Failure) -> Trial:
        return replace(
            _with_accuracy(trial, failure.accuracy),
            status=failure.status,
            phase=failure.phase,
            message=_storable(failure.message, MAX_MESSAGE_CHARACTERS),
            samples_ms=(),
            build_log=_storable(failure.build_log, MAX_LOG_CHARACTERS) or trial.build_log,
            limit_s=phase_limit_s(failure.phase, self.rig.timeout_s) if failure.status == "timeout" else 0.0,
        )


def _passed(trial: Trial, screening: Screening) -> Trial:
    notes = [] if trial.checked else ["Unchecked: there is no expect= to compare with."]
    if screening.printed:
        notes.append(f"The kernel printed: {screening.printed[-200:]}")
    message = _storable(" ".join(notes), MAX_MESSAGE_CHARACTERS)
    return replace(_with_accuracy(trial, screening.accuracy), message=message)


def _with_accuracy(trial: Trial, accuracy: Accuracy) -> Trial:
    """JSON has no infinity and no NaN; the message says which it was."""
    max_error, rms_error = (
        float(f"{error:.4g}") if error is not None and math.isfinite(error) else None
        for error in (accuracy.max_error, accuracy.rms_error)
    )
    return replace(trial, max_error=max_error, rms_error=rms_error)


def _storable(text: str, limit: int) -> str:
    """Without folders, which name the user and differ between machines."""
    return _FOLDERS.sub("", text[: 2 * limit])[:limit]
