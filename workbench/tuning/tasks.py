"""What is left to do for a configuration, given what the store knows."""

import re
import threading
from collections.abc import Mapping
from dataclasses import replace

from workbench.devices.screener import MAX_MESSAGE_CHARACTERS, Outcome, Task, storable
from workbench.devices.session import phase_limit_s
from workbench.kernel.device import Device
from workbench.kernel.kernel import Kernel, Variant
from workbench.kernel.keys import key_of
from workbench.kernel.plan import Job
from workbench.kernel.planning import Planner
from workbench.kernel.space import Config
from workbench.measuring.trial import METHOD_VERSION, WORKER_ERROR, Timing, Trial, trial_key

# Different devices are tuned from threads of their own, and a user's functions must still run once each.
_evaluating = threading.RLock()

# The phase of a trial whose only fault is that most others disagree with it.
OUTVOTED = "vote"

_MACHINE_TROUBLE = re.compile(
    rf"{WORKER_ERROR}|Killed|Terminated|Hangup|Interrupt|Bus error|limit exceeded|exited with status|workers died"
    r"|No space left|quota|File too large|Too many open files|Input/output error|temporarily unavailable"
    r"|[Oo]ut of memory|[Cc]annot allocate|bad_alloc|OUT_OF_(HOST_MEMORY|RESOURCES)|ALLOCATION_FAILURE|NOT_AVAILABLE"
)
# Most compilers write the place before the word "error", and some after it.
_ERROR_IN_SOURCE = re.compile(r"[:(]\d+[:,)].*\berror\b|\berror: .*:\d+:\d+:")


class TaskMaker:
    def __init__(
        self, kernel: Kernel, device: Device, timing: Timing, timeout_s: float, run_id: str, *, energy: bool = False
    ) -> None:
        self._energy = energy
        self._kernel = kernel
        self._device = device
        self._timing = timing
        self._timeout_s = timeout_s
        self._run_id = run_id
        self.planner = Planner()

    def task(self, config: Config, stored: Mapping[str, Trial]) -> Task | Outcome:
        """Returns the task for a configuration, or its outcome if `stored` has one that still holds."""
        task = replace(self._fresh_task(config), energy=self._energy)
        blank, old = task.trial, stored.get(task.trial.key)
        if old is None:
            return task
        same_check = old.reference_key == blank.reference_key and not any(slot.verified for slot in task.job.plan.slots)
        labels = ("config", "checked", "bytes_moved", "flops", "reference_key")
        old = replace(old, **{name: getattr(blank, name) for name in labels})
        if old.status == "ok" and not same_check:
            return replace(task, trial=replace(old, cross_checked=False), recheck=True)
        if old.status == "ok" and self._energy and "energy_j" not in old.metrics:
            return replace(task, trial=old, recheck=True)
        holds = old.status == "ok" or (self._failure_holds(old) and (same_check or old.phase == "build"))
        return Outcome(old, cached=True) if holds else task

    def verified(self, outcome: Outcome) -> Outcome:
        """The outcome after the user's own tests of its outputs."""
        trial = outcome.trial
        with _evaluating:
            fault = outcome.to_verify and self.planner.verdict(Variant(self._kernel, trial.config), outcome.to_verify)
        return replace(outcome, trial=found_wrong(trial, fault) if fault else trial, to_verify=())

    def _failure_holds(self, trial: Trial) -> bool:
        """Whether a stored failure would recur: it is the kernel's own, not the machine's or a lost vote."""
        if trial.status == "timeout":
            return trial.limit_s >= phase_limit_s(trial.phase, self._timeout_s)
        if trial.status in ("wrong", "unsupported"):
            return trial.phase != OUTVOTED
        if trial.phase == "allocate" or _MACHINE_TROUBLE.search(trial.message):
            return False
        if trial.status == "build_error":
            return bool(_ERROR_IN_SOURCE.search(trial.message))
        return (trial.status, trial.phase) != ("crashed", "build")

    def finalist(self, trial: Trial) -> Task:
        return replace(self._fresh_task(trial.config), trial=trial)

    def job(self, config: Config) -> Job:
        with _evaluating:
            return self.planner.job(Variant(self._kernel, config))

    def _fresh_task(self, config: Config) -> Task:
        with _evaluating:
            job = self.job(config)
            amounts = [
                self._kernel.evaluate(getattr(self._kernel, name), config, name) for name in ("bytes_moved", "flops")
            ]
        bytes_moved, flops = (None if amount is None else float(amount) for amount in amounts)
        blank = Trial(
            key=trial_key(job.plan, config, self._device, self._timing),
            work=job.plan.key[:16],
            config=config,
            status="ok",
            checked=job.plan.checked,
            bytes_moved=bytes_moved,
            flops=flops,
            reference_key=key_of(METHOD_VERSION, job.plan.reference_key)[:16],
            run_id=self._run_id,
        )
        return Task(job, blank, self._timing)


def found_wrong(trial: Trial, message: str, phase: str = "check") -> Trial:
    """A trial that had passed, as one that is wrong."""
    return replace(
        trial, status="wrong", phase=phase, message=storable(message, MAX_MESSAGE_CHARACTERS), samples_ms=(), metrics={}
    )
