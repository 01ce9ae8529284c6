"""Searching a recorded space in place of a device."""

from os import PathLike

import numpy as np
import pandas as pd

from workbench.model.errors import WorkbenchError
from workbench.model.objective import Metric, Objective
from workbench.model.source import FilePath
from workbench.model.space import Space, Value
from workbench.services.frames import require_frame
from workbench.services.search.strategies import make_search
from workbench.workflows.load import load
from workbench.workflows.pareto import problem_numbers
from workbench.workflows.run import Run
from workbench.workflows.tune_options import TuneOptions


def replay(
    path: FilePath | pd.DataFrame,
    *,
    budget: int | None = None,
    seed: int = 0,
    strategy: str | None = None,
    objective: Metric | None = None,
    maximize: bool = False,
) -> Run:
    """Searches the configurations in a file that `load` reads, or in a frame, as `tune` would on a device.

    The run's frame is in the order tried. Its best is the best recorded value: nothing can be timed again.
    """
    TuneOptions(budget=budget, seed=seed, objective=objective, maximize=maximize)  # Refuses what tune would.
    recorded = load(path) if isinstance(path, str | PathLike) else path
    require_frame(recorded)
    parameters = _parameters(recorded)
    space = Space.from_columns(parameters)
    row_of = {point: row for row, point in enumerate(zip(*parameters.values(), strict=True))}  # The latest of repeats.
    goal = Objective(objective or "time_ms", list(recorded), maximize=maximize)
    columns = {name: recorded[name].to_numpy() for name in recorded}

    total = min(len(space), budget or len(space))
    search = make_search(space, strategy=strategy or ("exhaustive" if total == len(space) else "model"), seed=seed)
    configs, tried, costs = [], [], []
    for _ in range(total):
        (config,) = search.ask(1)
        configs.append(config)
        tried.append(row_of[tuple(config.values())] if config else -1)
        costs.append(goal.cost({name: column[tried[-1]] for name, column in columns.items()}))
        search.tell(config, costs[-1])

    frame = recorded.iloc[tried].reset_index(drop=True)
    found = np.array(costs, float)
    winner = -1 if np.isnan(found).all() else np.nanargmin(found)
    frame = frame.assign(best=frame.index == winner, tie=found == found[winner])
    if objective is not None:
        frame["objective"] = goal.sign * found
    return Run(frame, tuple(configs))


def _parameters(recorded: pd.DataFrame) -> dict[str, list[Value]]:
    if recorded.empty or "parameters" not in recorded.attrs or "status" not in recorded:
        raise WorkbenchError("There are no results to replay.")
    if (count := problem_numbers(recorded).max() + 1) > 1:
        raise WorkbenchError(
            f"These results are of {count} problems: several kernels, shapes or devices. "
            "Load them, and replay the rows of one, as in wb.replay(frame[frame.n == 1024])."
        )
    values = recorded[recorded.attrs["parameters"]].dropna(axis="columns", how="all")
    if gaps := [name for name in values if values[name].hasnans]:
        raise WorkbenchError(f"Some of these results have no value for {', '.join(gaps)}.")
    return {name: values[name].tolist() for name in values}
