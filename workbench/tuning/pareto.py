"""The rows that no other beats on both of two metrics."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from workbench.kernel.errors import WorkbenchError
from workbench.measuring.objective import Metric, Objective
from workbench.measuring.trial import ENERGY_COLUMNS
from workbench.store.frames import require_frame

# Rows are rivals only if they agree on these, and on the shape.
_PROBLEM_COLUMNS = ("kernel", "source", "arguments", "device", "timing")


def pareto(
    frame: pd.DataFrame, first: Metric = "time_ms", second: Metric = "max_error", *, maximize: Collection[Metric] = ()
) -> pd.DataFrame:
    """Returns each problem's Pareto front: the rows that no other beats on both metrics, in the order of `first`.

    Args:
        frame: Results, as `tune`, `sweep` and `load` give them.
        first: A column's name, or a function of columns.
        second: The other metric.
        maximize: The metrics for which higher is better.
    """
    require_frame(frame)
    raised = [maximize] if isinstance(maximize, str) or callable(maximize) else list(maximize)
    if any(metric not in (first, second) for metric in raised):
        raise WorkbenchError(f"maximize={maximize!r} names something that is neither of the two metrics.")
    if any(metric in ENERGY_COLUMNS and metric not in frame for metric in (first, second)):
        raise WorkbenchError("These results have no energy. Measure it with wb.tune(kernel, energy=True).")
    rows = frame.to_dict("records")
    objectives = [Objective(metric, list(frame), maximize=metric in raised) for metric in (first, second)]
    costs = np.array([[objective.cost(row) for row in rows] for objective in objectives], float)
    for metric, column in zip((first, second), costs, strict=True):
        if np.isnan(column).all() and (frame["status"] == "ok").any():
            raise WorkbenchError(f"No row has a value for the metric {metric!r}.")

    problems, front = problem_numbers(frame), []
    leaders: dict[int, tuple[float, float]] = {}
    for row in np.lexsort((costs[1], costs[0], problems)):
        point, leader = (costs[0, row], costs[1, row]), leaders.get(problems[row])
        if not np.isnan(point).any() and (leader is None or point[1] < leader[1] or point == leader):
            leaders[problems[row]] = point
            front.append(row)
    return frame.iloc[front]


def problem_numbers(frame: pd.DataFrame) -> np.ndarray:
    """A number for each row, equal for rows of one problem."""
    columns = [name for name in (*_PROBLEM_COLUMNS, *frame.attrs.get("shape_keys", ())) if name in frame]
    return (
        frame.groupby(columns, dropna=False, sort=False).ngroup().to_numpy() if columns else np.zeros(len(frame), int)
    )
