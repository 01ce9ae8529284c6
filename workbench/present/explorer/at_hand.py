"""From a stored row back to something that can be run."""

from collections.abc import Sequence

import pandas as pd

from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel, Variant
from workbench.measuring.problem import Problem
from workbench.present.figures.levels import text_of
from workbench.scoreboard.ceilings import device_at_hand
from workbench.tuning.run import Run

_NO_DEVICE = Device("", "cpu", "")


class AtHand:
    def __init__(self, runs: Sequence[Run], kernels: Sequence[Kernel]) -> None:
        self._run_ids = {id(run.kernel): set(run.frame["run_id"]) for run in runs if run.kernel}
        self._devices = {(run.device.model, run.device.driver): run.device for run in runs if run.device}
        self._kernels: dict[tuple[str, str, str], list[tuple[Problem, Kernel]]] = {}
        for kernel in [*(run.kernel for run in runs if run.kernel), *kernels]:
            if not isinstance(kernel, Kernel):
                raise WorkbenchError(f"kernels= takes a list of wb.Kernel, not of {type(kernel).__name__}.")
            problem = Problem.of(kernel, _NO_DEVICE, "warm")
            self._kernels.setdefault((problem.kernel, problem.source, problem.arguments), []).append((problem, kernel))

    def variant(self, row: pd.Series) -> Variant:
        """The row's very source, shape and device. Raises, saying which is missing."""
        alike = self._kernels.get((row.get("kernel", ""), row.get("source", ""), row.get("arguments", "")), [])
        found = [
            kernel
            for problem, kernel in alike
            if all(text_of(row.get(name)) == text_of(value) for name, value in problem.shape.items())
        ]
        if not found:
            raise WorkbenchError("The kernel is not at hand: explore its run or sweep, or pass kernels=[...].")
        # Kernels that differ only in their data look alike in a frame, but their runs don't.
        kernel = max(found, key=lambda each: row.get("run_id") in self._run_ids.get(id(each), ()))
        place = (row["device"], row["driver"])
        environment = row.get("environment")
        cores = environment.get("cores") if isinstance(environment, dict) else None
        device = self._devices.get(place) or device_at_hand(*place, row.get("origin", ""), cores)
        if device is None:
            raise WorkbenchError(f"{row['device']} is not at hand.")
        config = {
            name: next((value for value in values if text_of(value) == text_of(row.get(name))), row.get(name))
            for name, values in kernel.space.values.items()
        }
        return kernel.variant(**config).on(device)
