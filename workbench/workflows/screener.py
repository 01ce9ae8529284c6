"""Turning configurations into trials on one device."""

import math
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from workbench.model.errors import WorkbenchError
from workbench.model.kernel import Kernel, Variant
from workbench.model.plan import Job
from workbench.model.planning import Planner
from workbench.model.racing import Race, race
from workbench.model.screening import CLOSE, HOPELESS
from workbench.model.space import Config
from workbench.model.trial import Accuracy, Failure, Timing, Trial, trial_key
from workbench.services.rig import Rig, Screening
from workbench.services.store import timestamp

FINAL_LIMIT_S = 1.0
MAX_MESSAGE_CHARACTERS = 2000
MAX_LOG_CHARACTERS = 8000

_FOLDERS = re.compile(r"(?<![\w.)\]/*])/(?:[^\s/:\"'()]+(?: [^\s/:\"'()]+)?/)+")


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    cached: bool


class FinalistFailed(Exception):
    def __init__(self, trial: Trial) -> None:
        self.trial = trial


class Screener:
    def __init__(self, kernel: Kernel, rig: Rig, timing: Timing, run_id: str) -> None:
        self._kernel = kernel
        self._rig = rig
        self._timing = timing
        self._run_id = run_id
        self._planner = Planner()
        self._leader: Trial | None = None
        self._arguments_fit = False

    def screen(self, configs: Sequence[Config], stored: Mapping[str, Trial]) -> Iterator[Outcome]:
        """In order. What `stored` already answers is neither built nor timed."""
        work = []
        for config in configs:
            job = self._job(config)
            blank = self._blank(config, job)
            work.append((job, blank, self._reusable(stored.get(blank.key), blank)))
        to_run = [job for job, blank, old in work if old is None or old.reference_key != blank.reference_key]
        self._arguments_fit |= any(old and old.status == "ok" for _, _, old in work)
        self._rig.prebuild(job.build for job in to_run)
        self._refuse_misfits(to_run)
        for job, blank, old in work:
            if old and old.reference_key == blank.reference_key:
                yield Outcome(old, cached=True)
            else:
                trial = self._measure(job, blank, old)
                yield Outcome(trial, cached=old is not None and trial.status == "ok")

    def race(self, finalists: Sequence[Trial], seed: int) -> Race:
        runners = [trial.id for trial in finalists]
        return race(runners, self.sampler(finalists), limit_s=FINAL_LIMIT_S, seed=seed, now_s=time.monotonic)

    def sampler(self, finalists: Sequence[Trial]) -> Callable[[str], float]:
        """A function that times a finalist once, given its id."""
        runners = {trial.id: (trial, self._job(trial.config)) for trial in finalists}
        self._rig.prebuild(job.build for _, job in runners.values())
        self._rig.supervisor.make_room(job.build for _, job in runners.values())

        def sample(runner: str) -> float:
            trial, job = runners[runner]
            try:
                return self._rig.sample(job, self._timing)
            except Failure as failure:
                raise FinalistFailed(self._failed(trial, failure)) from None

        # Some drivers compile at the first launch, which must not eat the final's time.
        for runner in runners:
            sample(runner)
        return sample

    def _job(self, config: Config) -> Job:
        return self._planner.job(Variant(self._kernel, config))

    def _blank(self, config: Config, job: Job) -> Trial:
        amounts = (
            self._kernel.evaluate(getattr(self._kernel, name), config, name) for name in ("bytes_moved", "flops")
        )
        bytes_moved, flops = (None if amount is None else float(amount) for amount in amounts)
        return Trial(
            key=trial_key(job.plan, config, self._rig.device, self._timing),
            work=job.plan.key[:16],
            config=config,
            status="ok",
            checked=job.plan.checked,
            bytes_moved=bytes_moved,
            flops=flops,
            reference_key=job.plan.reference_key[:16],
            run_id=self._run_id,
        )

    def _reusable(self, old: Trial | None, blank: Trial) -> Trial | None:
        """A pass under another reference keeps its old key, so that it is checked again."""
        if old is None or (old.status == "wrong" and old.reference_key != blank.reference_key):
            return None
        supervisor = self._rig.supervisor
        if old.status == "timeout" and old.limit_s < supervisor.limit_s(old.phase):
            return None
        reference_key = old.reference_key if old.status == "ok" else blank.reference_key
        return replace(
            old,
            config=blank.config,
            bytes_moved=blank.bytes_moved,
            flops=blank.flops,
            reference_key=reference_key,
        )

    def _refuse_misfits(self, jobs: Sequence[Job]) -> None:
        """Arguments that fit no configuration are the request's fault, and not worth a row each."""
        complaint = None
        for job in () if self._arguments_fit else jobs:
            try:
                self._rig.built(job)
            except Failure as failure:
                complaint = complaint or (failure.message if failure.misfit else None)
            else:
                self._arguments_fit = True
                return
        if complaint:
            raise WorkbenchError(f"{self._kernel.source.name}: {complaint}")

    def _measure(self, job: Job, blank: Trial, old: Trial | None) -> Trial:
        blank = replace(blank, measured_at=timestamp()[:19] + "Z")
        try:
            blank = replace(blank, build_log=_storable(self._rig.built(job).log, MAX_LOG_CHARACTERS))
            if old:
                trial = replace(old, checked=blank.checked, reference_key=blank.reference_key)
                return _passed(trial, self._rig.check(job))
            if self._rig.device.emulated:
                return _passed(blank, self._rig.check(job))
            screening = self._rig.screen(job, self._timing, self._leader.time_ms if self._leader else None)
        except Failure as failure:
            return self._failed(blank, failure)
        return self._ranked(_passed(replace(blank, samples_ms=screening.samples_ms), screening))

    def _ranked(self, trial: Trial) -> Trial:
        """A trailing trial may only have met a busy moment. Timing the leader right after it tells."""
        leader, fastest_ms = self._leader, min(trial.samples_ms)
        if leader is None or leader.time_ms is None or (trial.time_ms or 0) < leader.time_ms:
            self._leader = trial
            return trial
        if not CLOSE < fastest_ms / leader.time_ms <= HOPELESS:
            return trial
        try:
            return replace(
                trial, outpaced=fastest_ms > CLOSE * self._rig.sample(self._job(leader.config), self._timing)
            )
        except Failure:
            self._leader = trial  # the old leader's fault is for the final to find
            return trial

    def _failed(self, trial: Trial, failure: Failure) -> Trial:
        return replace(
            _with_accuracy(trial, failure.accuracy),
            status=failure.status,
            phase=failure.phase,
            message=_storable(failure.message, MAX_MESSAGE_CHARACTERS),
            samples_ms=(),
            build_log=_storable(failure.build_log, MAX_LOG_CHARACTERS) or trial.build_log,
            limit_s=self._rig.supervisor.limit_s(failure.phase) if failure.status == "timeout" else 0.0,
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
