"""What is left to do for a configuration, given what the store knows."""

import threading
from collections.abc import Mapping
from dataclasses import replace

from workbench.devices.screener import Outcome, Task
from workbench.devices.session import phase_limit_s
from workbench.kernel.device import Device
from workbench.kernel.kernel import Kernel, Variant
from workbench.kernel.planning import Planner
from workbench.kernel.space import Config
from workbench.measuring.trial import Timing, Trial, trial_key

# Different devices are tuned from threads of their own, and a user's functions must still run once each.
_evaluating = threading.RLock()


class TaskMaker:
    def __init__(self, kernel: Kernel, device: Device, timing: Timing, timeout_s: float, run_id: str) -> None:
        self._kernel = kernel
        self._device = device
        self._timing = timing
        self._timeout_s = timeout_s
        self._run_id = run_id
        self._planner = Planner()

    def task(self, config: Config, stored: Mapping[str, Trial]) -> Task | Outcome:
        """Returns the task for a configuration, or its outcome if `stored` has one that still holds."""
        task = self._fresh_task(config)
        blank, old = task.trial, stored.get(task.trial.key)
        if old is None or (old.status == "timeout" and old.limit_s < phase_limit_s(old.phase, self._timeout_s)):
            return task
        same_reference = old.reference_key == blank.reference_key
        labels = ("config", "checked", "bytes_moved", "flops", "reference_key")
        old = replace(old, **{name: getattr(blank, name) for name in labels})
        if same_reference or old.status not in ("ok", "wrong"):
            return Outcome(old, cached=True)
        return replace(task, trial=old, recheck=True) if old.status == "ok" else task

    def finalist(self, trial: Trial) -> Task:
        return replace(self._fresh_task(trial.config), trial=trial)

    def _fresh_task(self, config: Config) -> Task:
        with _evaluating:
            job = self._planner.job(Variant(self._kernel, config))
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
            reference_key=job.plan.reference_key[:16],
            run_id=self._run_id,
        )
        return Task(job, blank, self._timing)
