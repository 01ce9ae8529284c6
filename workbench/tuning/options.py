"""The options of `tune` and `sweep`, which `tune` describes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

import pandas as pd

from workbench.devices.session import require_timeout
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.source import FilePath
from workbench.measuring.objective import Metric
from workbench.measuring.trial import Timing, require_timing
from workbench.tuning.priors import read_priors


@dataclass(frozen=True, kw_only=True, eq=False)
class TuneOptions:
    device: str | Device | None
    budget: int | None
    budget_s: float | None
    strategy: str | None
    start: Sequence[Mapping[str, Any]]
    prior: list[pd.DataFrame | None]
    objective: Metric | None
    maximize: bool
    energy: bool
    seed: int
    timeout: float
    timing: Timing
    store: FilePath | None
    fresh: bool
    client: Any
    progress: bool
    on_trial: Callable[[Any], object] | None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Picks the options out of a function's arguments."""
        options = {each.name: arguments[each.name] for each in fields(cls)}
        options["prior"] = read_priors(arguments["prior"], arguments["store"])
        return cls(**options)

    def __post_init__(self) -> None:
        require_timing(self.timing)
        require_timeout(self.timeout)
        require_search(self.budget, self.seed, self.objective, self.maximize)
        if self.budget_s is not None and not (isinstance(self.budget_s, Real) and self.budget_s > 0):
            raise WorkbenchError(f"budget_s is {self.budget_s!r}; it must be a number of seconds above 0.")
        if not isinstance(self.start, Sequence) or not all(isinstance(each, Mapping) for each in self.start):
            raise WorkbenchError("start must be a list of configurations, such as [run.best].")


def require_search(budget: object, seed: object, objective: object, maximize: bool) -> None:
    if budget is not None and not (isinstance(budget, Integral) and int(budget) > 0):
        raise WorkbenchError(f"budget is {budget!r}; it must be a whole number of configurations from 1.")
    if not (isinstance(seed, Integral) and int(seed) >= 0):
        raise WorkbenchError(f"seed is {seed!r}; it must be a whole number from 0.")
    if maximize and objective is None:
        raise WorkbenchError('maximize=True needs an objective, such as objective="gflop_per_s".')
