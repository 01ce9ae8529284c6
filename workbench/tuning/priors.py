"""Gathers the earlier results that steer a search: those given as `prior=`, or else the store's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

import pandas as pd

from workbench.dispatch.shapes import distance
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.source import FilePath
from workbench.kernel.space import Space
from workbench.measuring.objective import Objective
from workbench.measuring.problem import Problem, plain_labels
from workbench.store.frames import cells, stored_rows
from workbench.store.load import load
from workbench.store.records import StoredRun
from workbench.store.store import Store, store_folder
from workbench.tuning.pareto import problem_numbers
from workbench.tuning.search.prior import Results


class HasFrame(Protocol):
    """A run or a sweep."""

    @property
    def frame(self) -> pd.DataFrame: ...


Earlier: TypeAlias = HasFrame | pd.DataFrame | FilePath
Priors: TypeAlias = Earlier | Sequence[Earlier] | Literal[False] | None

# How unlike a problem each difference makes another, where a factor of e in a size counts 1.
_UNLIKENESS = {"kernel": 10, "device": 2, "source": 0.5, "arguments": 0.5, "timing": 0.5}


def read_priors(given: Any, store: FilePath | None) -> list[pd.DataFrame | None]:
    """Returns a frame for each item of `prior=`. None stands for the store, which is read as each search starts."""
    frames: list[pd.DataFrame | None] = []
    for each in [] if given is False else given if isinstance(given, list | tuple) else [given]:
        if isinstance(each, str | PathLike):
            each = None if Path(each).expanduser().absolute() == store_folder(store) else load(each)
        frame = each if isinstance(each, pd.DataFrame) else getattr(each, "frame", each)
        if frame is not None and not (isinstance(frame, pd.DataFrame) and "time_ms" in frame):
            what = "a frame with no time_ms column" if isinstance(frame, pd.DataFrame) else f"a {type(each).__name__}"
            raise WorkbenchError(
                f"prior is {what}. It takes a run, a sweep, a frame of results, a store's folder, another tuner's "
                "file, a list of those, or False for none."
            )
        frames.append(frame)
    return frames


def related_results(
    frames: Iterable[pd.DataFrame | None], space: Space, objective: Objective, problem: Problem, store: Store
) -> Iterator[Results]:
    """Yields the results of each earlier problem, those most like `problem` first, and of equals the latest."""
    found: list[tuple[float, Iterable[Mapping[str, Any]]]] = []
    for frame in frames:
        found += _in_store(store, problem) if frame is None else _in_frame(frame, space, problem)
    found.reverse()
    for _, rows in sorted(found, key=lambda each: each[0]):
        yield [
            ({name: row[name] for name in space.names if pd.notna(row.get(name))}, _cost(row, objective, problem))
            for row in rows
        ]


def _in_frame(frame: pd.DataFrame, space: Space, problem: Problem) -> Iterator[tuple[float, Iterable[Any]]]:
    if len(frame) and space.names and not any(name in frame for name in space.names):
        raise WorkbenchError(f"The prior has none of the parameters {', '.join(space.names)}: is it another kernel's?")
    for _, part in frame.groupby(problem_numbers(frame), sort=False):
        yield _unlikeness(problem, problem_of(part)), _records(part)


def problem_of(frame: pd.DataFrame) -> Problem:
    """Returns the labels of a frame's first row."""
    first = frame.iloc[0].dropna()
    shape = plain_labels({key: first[key] for key in frame.attrs.get("shape_keys", ()) if key in first})
    return Problem(**{name: first.get(name, "") for name in _UNLIKENESS}, shape=shape)


def _records(frame: pd.DataFrame) -> Iterator[Any]:
    yield from frame.to_dict("records")


def _in_store(store: Store, problem: Problem) -> Iterator[tuple[float, Iterable[Any]]]:
    # Only what was there when this problem was first tuned counts, so a repeated call retraces its steps.
    own = (run.started for run in store.family(problem.family) if run.problem.key == problem.key)
    runs: dict[str, list[StoredRun]] = {}
    for run in store.of_kernel(problem.kernel, before=min(own, default=None)):
        runs.setdefault(run.problem.key, []).append(run)
    for each in runs.values():
        yield _unlikeness(problem, each[0].problem), _cells(each)


def _cells(runs: list[StoredRun]) -> Iterator[Any]:
    yield from map(cells, stored_rows(runs))


def _unlikeness(problem: Problem, other: Problem) -> float:
    differences = (weight for name, weight in _UNLIKENESS.items() if getattr(other, name) != getattr(problem, name))
    return sum(differences) + distance(problem.shape, other.shape)


def _cost(row: Mapping[str, Any], objective: Objective, problem: Problem) -> float | None:
    """The objective's value in an earlier row, or None where the row failed or lacks what it needs."""
    try:
        return objective.cost({"status": "ok", **problem.shape, **row})
    except (KeyError, WorkbenchError):
        return None
