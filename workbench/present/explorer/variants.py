"""Finds the runnable variant behind a stored row."""

from collections.abc import Sequence

import pandas as pd

from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel, Variant
from workbench.kernel.space import Config
from workbench.measuring.problem import Problem
from workbench.measuring.trial import Timing
from workbench.present.figures.levels import text_of
from workbench.scoreboard.ceilings import device_at_hand
from workbench.tuning.run import Run

_NO_DEVICE = Device("", "cpu", "")


class VariantFinder:
    """Knows the kernels and devices of the runs that the explorer was given."""

    def __init__(self, runs: Sequence[Run], kernels: Sequence[Kernel]) -> None:
        self._run_ids = {id(run.kernel): set(run.frame["run_id"]) for run in runs if run.kernel}
        self._devices = {(run.device.model, run.device.driver): run.device for run in runs if run.device}
        self._kernels: dict[tuple[str, str, str], list[tuple[Problem, Kernel]]] = {}
        for kernel in [*(run.kernel for run in runs if run.kernel), *kernels]:
            if not isinstance(kernel, Kernel):
                raise WorkbenchError(f"kernels= takes a list of wb.Kernel, not of {type(kernel).__name__}.")
            problem = Problem.of(kernel, _NO_DEVICE, "warm")
            self._kernels.setdefault((problem.kernel, problem.source, problem.arguments), []).append((problem, kernel))

    def pair(self, a: pd.Series, b: pd.Series) -> tuple[Variant, Variant, Timing]:
        """Returns both rows' variants and their cache state, or raises to say why they can't be compared."""
        for name, row in (("a", a), ("b", b)):
            if row["status"] != "ok":
                raise WorkbenchError(f"Side {name} did not pass: its status is {row['status']}.")
        variants = self.variant(a), self.variant(b)
        if a["timing"] != b["timing"]:
            raise WorkbenchError("One side was timed warm and the other cold.")
        return *variants, a["timing"]

    def variant(self, row: pd.Series) -> Variant:
        """Returns the variant with exactly the row's source, shape and device, or raises to say which is missing."""
        alike = self._kernels.get((row.get("kernel", ""), row.get("source", ""), row.get("arguments", "")), [])
        found = [
            kernel
            for problem, kernel in alike
            if all(text_of(row.get(name)) == text_of(value) for name, value in problem.shape.items())
        ]
        if not found:
            raise WorkbenchError("A store holds no kernels. Explore the run or sweep itself, or pass kernels=[...].")
        # Kernels that differ only in their data look alike in a frame, but their runs don't.
        kernel = max(found, key=lambda each: row.get("run_id") in self._run_ids.get(id(each), ()))
        place = (row["device"], row["driver"])
        environment = row.get("environment")
        cores = environment.get("cores") if isinstance(environment, dict) else None
        device = self._devices.get(place) or device_at_hand(*place, row.get("origin", ""), cores)
        if device is None:
            raise WorkbenchError(f"{row['device']} is not on this machine.")
        return kernel.variant(**self.config(kernel, row)).on(device)

    @staticmethod
    def config(kernel: Kernel, row: pd.Series) -> Config:
        """Returns the row's configuration, with the space's own values in place of a frame's."""
        return {
            name: next((value for value in values if text_of(value) == text_of(row.get(name))), row.get(name))
            for name, values in kernel.space.values.items()
        }
