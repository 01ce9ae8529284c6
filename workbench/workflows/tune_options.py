"""The options of `tune` and `sweep`, which `tune` describes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

from workbench.model.device import Device
from workbench.model.errors import WorkbenchError
from workbench.model.objective import Metric
from workbench.model.source import FilePath
from workbench.model.trial import Timing, require_timing
from workbench.services.store import DEFAULT_STORE
from workbench.services.supervisor import DEFAULT_TIMEOUT_S, require_timeout


@dataclass(frozen=True)
class Options:
    """A workflow's keywords, which refuse a misspelt one by name."""

    def __new__(cls, **given: Any) -> Self:
        known = [each.name for each in fields(cls)]
        for name in sorted(given.keys() - known):
            raise WorkbenchError(f"There is no option '{name}': the options are {', '.join(known)}.")
        return super().__new__(cls)


@dataclass(frozen=True, kw_only=True)
class TuneOptions(Options):
    device: str | Device | None = None
    budget: int | None = None
    budget_s: float | None = None
    strategy: str | None = None
    start: Sequence[Mapping[str, Any]] = ()
    objective: Metric | None = None
    maximize: bool = False
    seed: int = 0
    timeout: float = DEFAULT_TIMEOUT_S
    timing: Timing = "warm"
    store: FilePath | None = DEFAULT_STORE
    fresh: bool = False
    client: Any = None
    progress: bool = True

    def __post_init__(self) -> None:
        require_timing(self.timing)
        require_timeout(self.timeout)
        if self.budget is not None and not (isinstance(self.budget, Integral) and self.budget > 0):
            raise WorkbenchError(f"budget is {self.budget!r}; it must be a whole number of configurations from 1.")
        if self.budget_s is not None and not (isinstance(self.budget_s, Real) and self.budget_s > 0):
            raise WorkbenchError(f"budget_s is {self.budget_s!r}; it must be a number of seconds above 0.")
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise WorkbenchError(f"seed is {self.seed!r}; it must be a whole number from 0.")
        if not isinstance(self.start, Sequence) or not all(isinstance(each, Mapping) for each in self.start):
            raise WorkbenchError("start must be a list of configurations, such as [run.best].")
        if self.maximize and self.objective is None:
            raise WorkbenchError('maximize=True needs an objective, such as objective="gflop_per_s".')
