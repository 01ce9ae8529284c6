"""Turns jobs into trials on one device. This part of tuning runs wherever the device is."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from workbench.devices.session import DeviceSession, phase_limit_s
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.plan import Job
from workbench.measuring.confirmation import FEWEST_ROUNDS
from workbench.measuring.screening import CLOSE, HOPELESS
from workbench.measuring.trial import Accuracy, Clocks, Confirmation, Failure, Screening, Timing, Trial

# A trial that looks hopeless only because the machine was busy is screened again.
MAX_SCREENINGS = 3
MAX_MESSAGE_CHARACTERS = 2000
MAX_LOG_CHARACTERS = 8000
# A steady timing needs few launches, so a short winner gets some more before its last check.
_SHORT_MS, _SHORT_WINNERS_LAUNCHES = 1.0, 32
_CLOCK_READINGS_APART_S = 0.05

_FOLDERS = re.compile(r"(?<![\w.)\]/*])/(?:[^\s/:\"'()]+(?: [^\s/:\"'()]+)?/)+")


@dataclass(frozen=True)
class Task:
    """A job to measure. `trial` has what is known beforehand; with `recheck`, that includes its time."""

    job: Job
    trial: Trial
    timing: Timing
    recheck: bool = False
    energy: bool = False


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    cached: bool = False
    bad_arguments: bool = False
    """The arguments don't fit the entry point."""
    to_verify: Sequence[tuple[str, np.ndarray]] = ()


class FinalistFailed(Exception):
    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        self.trial = trial


class ClockWatch:
    """Reads a device's clocks now and then during a timing, unless the device doesn't give them."""

    def __init__(self, session: DeviceSession) -> None:
        self._session = session
        self._readings: list[Clocks] = []
        self._due_s = 0.0
        self.look()
        self._readings.clear()  # That one is of an idle device, and of throttling that came before.

    def look(self) -> None:
        if time.monotonic() >= self._due_s:
            self._read()

    def worst(self) -> Clocks | None:
        if self._due_s < math.inf:
            self._read()
        return Clocks.worst(self._readings)

    def _read(self) -> None:
        try:
            self._readings.append(self._session.request("time", "clocks"))
            self._due_s = time.monotonic() + _CLOCK_READINGS_APART_S
        except (WorkbenchError, Failure):
            self._due_s = math.inf


class Screener:
    """Times each configuration of one problem briefly, with fewer samples of those far behind the fastest so far."""

    def __init__(self, session: DeviceSession) -> None:
        self.session = session
        self._leader: Task | None = None

    def screen(self, task: Task) -> Outcome:
        trial = task.trial if task.recheck else replace(task.trial, measured_at=f"{datetime.now(UTC):%FT%TZ}")
        try:
            trial = replace(trial, build_log=storable(self.session.built(task.job).log, MAX_LOG_CHARACTERS))
            if task.recheck or self.session.device.emulated:
                screening = self.session.check(task.job)
                trial = self._with_energy(self._passed(trial, screening), task)
                return Outcome(trial, cached=task.recheck, to_verify=screening.to_verify)
            for _ in range(MAX_SCREENINGS):
                leader_ms = self._leader.trial.time_ms if self._leader else None
                screening = self.session.screen(task.job, task.timing, leader_ms)
                trial = self._passed(replace(trial, samples_ms=screening.samples_ms), screening)
                lag, paired_lag = self._lags(replace(task, trial=trial))
                if not paired_lag <= HOPELESS < lag:
                    break
            trial = self._with_energy(trial, task)
        except Failure as failure:
            return Outcome(self._failed(trial, failure), bad_arguments=failure.bad_arguments)
        return Outcome(replace(trial, outpaced=paired_lag > CLOSE), to_verify=screening.to_verify)

    def _with_energy(self, trial: Trial, task: Task) -> Trial:
        if not task.energy or "energy_j" in trial.metrics:
            return trial
        return replace(trial, metrics=trial.metrics | self.session.energy(task.job))

    def time_again(
        self, finalists: Sequence[Task], rounds: Callable[[list[str], Callable[[str], float]], Confirmation]
    ) -> Confirmation:
        """Calls `rounds` with the finalists' ids and a function that times one of them once.

        The ties that lasted are then checked again, for a fault that takes many launches to show. The result
        also gets the device's clocks and, for tasks that ask for it, the energy in each round.
        """
        by_id = {task.trial.id: task for task in finalists}
        builds = [task.job.build for task in finalists]
        self.session.prebuild(builds)
        self.session.make_room(builds)

        energies: dict[str, list[dict[str, float]]] = defaultdict(list)

        def sample(trial_id: str) -> float:
            with self._as_finalist(by_id[trial_id]) as task:
                if task.energy:
                    energies[trial_id].append(self.session.energy(task.job))
                elapsed_ms = self.session.sample(task.job, task.timing)
                clocks.look()
                return elapsed_ms

        # Some drivers compile at the first launch, which must not use up the confirmation's time.
        for task in finalists:
            with self._as_finalist(task):
                self.session.ask([task.job], "time", "first_launch", task.job.plan)
        clocks = ClockWatch(self.session)
        result = replace(rounds(list(by_id), sample), clocks=clocks.worst())
        if np.median(result.samples_ms[result.best]) <= _SHORT_MS:
            with self._as_finalist(by_id[result.best]) as task:
                self.session.ask([task.job], "time", "launch", task.job.plan, _SHORT_WINNERS_LAUNCHES)
        for trial_id in (each for each in result.ties if len(result.samples_ms[each]) >= FEWEST_ROUNDS):
            with self._as_finalist(by_id[trial_id]) as task:
                self.session.check(task.job, after_timing=True)
        return replace(result, energies={each: tuple(own) for each, own in energies.items()})

    @contextmanager
    def _as_finalist(self, task: Task) -> Iterator[Task]:
        try:
            yield task
        except Failure as failure:
            raise FinalistFailed(self._failed(task.trial, failure)) from None

    def _lags(self, task: Task) -> tuple[float, float]:
        """The trial's time over the leader's screening, and over the leader's time right now.

        The second is small if the trial only met a busy moment, since the leader is then slow as well.
        """
        leader, fastest_ms = self._leader, min(task.trial.samples_ms)
        leader_ms = leader.trial.time_ms if leader else None
        if leader is None or leader_ms is None or (task.trial.time_ms or 0) < leader_ms:
            self._leader = task
            return 1.0, 1.0
        lag = fastest_ms / leader_ms
        try:
            return lag, lag if lag <= CLOSE else fastest_ms / self.session.sample(leader.job, task.timing)
        except Failure:
            self._leader = task  # the confirmation will meet the old leader's fault again, and record it
            return 1.0, 1.0

    def _failed(self, trial: Trial, failure: Failure) -> Trial:
        return replace(
            _with_accuracy(trial, failure.accuracy),
            status=failure.status,
            phase=failure.phase,
            message=storable(failure.message, MAX_MESSAGE_CHARACTERS),
            samples_ms=(),
            metrics={},
            wrong_map=failure.wrong_map,
            build_log=storable(failure.build_log, MAX_LOG_CHARACTERS) or trial.build_log,
            limit_s=phase_limit_s(failure.phase, self.session.timeout_s) if failure.status == "timeout" else 0.0,
        )

    def _passed(self, trial: Trial, screening: Screening) -> Trial:
        notes = [] if trial.checked else ["Unchecked: there is no expect= or reference= to compare with."]
        if printed := self.session.worker.take_output():
            notes.append(f"The kernel printed: {printed[-200:]}")
        message = storable(" ".join(notes), MAX_MESSAGE_CHARACTERS)
        return replace(_with_accuracy(trial, screening.accuracy), message=message, answer=screening.answer)


def _with_accuracy(trial: Trial, accuracy: Accuracy) -> Trial:
    """Adds the errors to the trial. One that isn't finite is left out, since JSON can't hold it."""
    max_error, rms_error = (
        float(f"{error:.4g}") if error is not None and math.isfinite(error) else None
        for error in (accuracy.max_error, accuracy.rms_error)
    )
    return replace(trial, max_error=max_error, rms_error=rms_error)


def storable(text: str, limit: int) -> str:
    """Shortens text, and takes the folders out of its paths: they name the user and differ between machines."""
    return _FOLDERS.sub("", text[: 2 * limit])[:limit]
