"""A user's measure of a result, in place of its time."""

import math
from collections.abc import Callable, Collection, Mapping
from numbers import Real
from typing import Any, TypeAlias

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.lambdas import named_parameters

Metric: TypeAlias = str | Callable[..., Any]


class Objective:
    """A column's name, or a function of the columns that it names."""

    def __init__(self, metric: Metric, columns: Collection[str], *, maximize: bool = False) -> None:
        if callable(metric):
            self.names = named_parameters(metric, columns, "The metric")
        elif isinstance(metric, str) and metric in columns:
            self.names = (metric,)
        else:
            raise WorkbenchError(f"The metric {metric!r} is neither a function nor one of {', '.join(columns)}.")
        self._metric = metric
        self.sign = -1 if maximize else 1

    def value(self, row: Mapping[str, Any]) -> float:
        """NaN for a row that failed, or that lacks something the metric asks for."""
        given = {name: row.get(name) for name in self.names}
        if row["status"] != "ok" or any(value is None or value != value for value in given.values()):
            return math.nan
        try:
            value = self._metric(**given) if callable(self._metric) else given[self._metric]
        except Exception as error:
            raise WorkbenchError(f"The metric failed at {given}: {type(error).__name__}: {error}") from error
        if not isinstance(value, Real):
            raise WorkbenchError(f"The metric is {value!r} at {given}; it must be a number.")
        return float(value)

    def cost(self, row: Mapping[str, Any]) -> float | None:
        """For a search: lower is better, and None is a failure."""
        value = self.value(row)
        return None if math.isnan(value) else self.sign * value
