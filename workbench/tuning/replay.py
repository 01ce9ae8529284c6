"""Searching a recorded space in place of a device."""

from os import PathLike

import numpy as np
import pandas as pd

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.source import FilePath
from workbench.kernel.space import Space, Value
from workbench.measuring.objective import Metric, Objective
from workbench.store.frames import require_frame
from workbench.store.load import load
from workbench.store.store import Store
from workbench.tuning.options import require_search
from workbench.tuning.pareto import problem_numbers
from workbench.tuning.priors import Priors, problem_of, read_priors, related_results
from workbench.tuning.run import Run
from workbench.tuning.search.strategies import make_search


def replay(
    path: FilePath | pd.DataFrame,
    *,
    budget: int | None = None,
    seed: int = 0,
    strategy: str | None = None,
    prior: Priors = None,
    objective: Metric | None = None,
    maximize: bool = False,
) -> Run:
    """Searches recorded results as `tune` would search a device.

    The run's frame is in the order tried. Its best is the best recorded value, since nothing can be timed again.

    Args:
        path: A file or folder that `load` reads, or a frame. It must hold one problem.
        budget: How many configurations to try. By default, all.
        seed: For the search.
        strategy: "exhaustive", "random" or "model", which is the default with a budget.
        prior: Earlier results that steer the order, as for `tune`. By default, none.
        objective: What to minimize in place of the time: a column's name, or a function of columns.
        maximize: A higher objective is better.
    """
    require_search(budget, seed, objective, maximize)
    recorded = load(path) if isinstance(path, str | PathLike) else path
    require_frame(recorded)
    parameters = _parameters(recorded)
    space = Space.from_columns(parameters)
    row_of = {point: row for row, point in enumerate(zip(*parameters.values(), strict=True))}  # The latest of repeats.
    goal = Objective(objective or "time_ms", list(recorded), maximize=maximize)
    columns = {name: recorded[name].to_numpy() for name in recorded}

    total = min(len(space), budget or len(space))
    earlier = related_results(read_priors(prior, None), space, goal, problem_of(recorded), Store(None))
    strategy = strategy or ("exhaustive" if total == len(space) else "model")
    search = make_search(space, strategy=strategy, seed=seed, earlier=earlier)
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
    frame = frame.assign(best=frame.index == winner, tie=found == found[winner], unresolved=False, timing_noise=np.nan)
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
