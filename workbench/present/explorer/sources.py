"""Whatever a user hands to the explorer, as one frame and the runs behind it."""

from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from workbench.kernel.errors import WorkbenchError
from workbench.present.figures.levels import combined, count_of
from workbench.present.figures.problems import (
    SETTING_COLUMNS,
    configurations_of,
    parameters_of,
    shapes_of,
    tell_apart,
)
from workbench.store.frames import concat
from workbench.store.load import load
from workbench.tuning.run import Run
from workbench.tuning.sweep import Sweep

MOST_ROWS = 2_000_000


def gather(results: Any) -> tuple[pd.DataFrame, list[Run]]:
    items = list(results) if isinstance(results, list | tuple) else [results]
    frames = list(map(_frame_of, items))
    if (count := sum(map(len, frames))) > MOST_ROWS:
        raise WorkbenchError(f"The explorer takes up to {MOST_ROWS:,} rows, not {count:,}. Select some of them first.")
    frame = concat(frames)
    numbers = np.repeat(np.arange(1, len(frames) + 1), list(map(len, frames)))
    if len(frames) > 1 and count and _overlap(frame, numbers):
        place = frame.reindex(columns=["origin", "device"]).astype(object)
        name = place["origin"].fillna(place["device"]).fillna("").astype(str)
        frame["origin"] = name + [f" (run {number})" for number in numbers]
    runs = [run for item in items for run in (item.runs if isinstance(item, Sweep) else [item]) if isinstance(run, Run)]
    return frame, runs


def measurements_of(frame: pd.DataFrame) -> np.ndarray:
    """Equal for rows that are repeats of one measurement."""
    return combined(tell_apart(frame, SETTING_COLUMNS)[0], shapes_of(frame)[0], configurations_of(frame))


def _overlap(frame: pd.DataFrame, numbers: np.ndarray) -> bool:
    """Runs that differ only in what no column shows, such as their data, must be told apart by number."""
    codes = measurements_of(frame)
    return count_of(combined(codes, numbers)) > count_of(codes)


def _frame_of(item: Any) -> pd.DataFrame:
    frame = load(item) if isinstance(item, str | PathLike) else item.frame if isinstance(item, Run | Sweep) else item
    if not isinstance(frame, pd.DataFrame):
        raise WorkbenchError(
            f"Can't explore a {type(item).__name__}. Pass a run, a sweep, a results folder or file, "
            "a frame of trials, or a list of those."
        )
    frame = frame.copy(deep=False)
    # A user may have dropped columns, and some of pandas' operations drop `attrs`.
    listed = {"shape_keys": (), "parameters": parameters_of(frame)} | frame.attrs
    frame.attrs = {kind: [name for name in listed[kind] if name in frame] for kind in ("shape_keys", "parameters")}
    return frame
