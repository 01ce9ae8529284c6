"""Turns whatever a user hands to the explorer into one frame."""

import re
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from workbench.kernel.errors import WorkbenchError
from workbench.present.figures.levels import combined, count_of, text_of
from workbench.present.figures.problems import (
    SETTING_COLUMNS,
    SIDE_COLUMN,
    configurations_of,
    parameters_of,
    shape_keys_of,
    shapes_of,
    split_arguments,
    tell_apart,
)
from workbench.store.frames import concat
from workbench.store.load import load
from workbench.tuning.run import Run
from workbench.tuning.sweep import Sweep

MOST_ROWS = 2_000_000


def gather(results: Any) -> tuple[pd.DataFrame, list[Run]]:
    """Returns all the rows as one frame, and the runs that they came from."""
    items = list(results) if isinstance(results, list | tuple) else [results]
    frames = list(map(_frame_of, items))
    if (count := sum(map(len, frames))) > MOST_ROWS:
        raise WorkbenchError(f"The explorer takes up to {MOST_ROWS:,} rows, not {count:,}. Select some of them first.")
    frame = concat(frames)
    numbers = np.repeat(np.arange(1, len(frames) + 1), list(map(len, frames)))
    if len(frames) == 2 and (sides := _side_names(*frames)):
        frame[SIDE_COLUMN] = np.array(sides, object)[numbers - 1]
    elif len(frames) > 1 and count and _overlap(frame, numbers):
        place = frame.reindex(columns=["origin", "device"]).astype(object)
        name = place["origin"].fillna(place["device"]).fillna("").astype(str)
        frame["origin"] = name + [f" (run {number})" for number in numbers]
    runs = [run for item in items for run in (item.runs if isinstance(item, Sweep) else [item]) if isinstance(run, Run)]
    return frame, runs


def measurements_of(frame: pd.DataFrame) -> np.ndarray:
    """Codes the rows so that repeats of one measurement get the same code."""
    return combined(tell_apart(frame, SETTING_COLUMNS)[0], shapes_of(frame)[0], configurations_of(frame))


def _side_names(a: pd.DataFrame, b: pd.DataFrame) -> list[str] | None:
    """Names two runs by what differs, if that is their entry point, flags, defines or arguments, and not their size."""
    if any(not {"kernel", "source", "arguments"} <= set(each) or each["kernel"].nunique() != 1 for each in (a, b)):
        return None
    if any(each["source"].nunique() != 1 for each in (a, b)) or not _share_a_shape(a, b):
        return None
    parts = [
        [*each.iloc[0][["kernel", "source"]].map(text_of), *split_arguments(text_of(each["arguments"].iloc[0]))]
        for each in (a, b)
    ]
    if parts[0][0] == parts[1][0] and set(a["arguments"]) == set(b["arguments"]):
        return None
    own = (", ".join(part for part in mine if part not in other) for mine, other in (parts, parts[::-1]))
    return [f"{name} ({text})" if text else name for name, text in zip(("first", "second"), own, strict=True)]


def _share_a_shape(a: pd.DataFrame, b: pd.DataFrame) -> bool:
    """Goes by the shape keys. Without those, two runs are of one shape unless all their arrays differ in size."""
    if keys := [name for name in shape_keys_of(a) if name in b]:
        shapes = [set(each[keys].drop_duplicates().map(text_of).itertuples(index=False, name=None)) for each in (a, b)]
        return bool(shapes[0] & shapes[1])
    sizes = [set(re.findall(r"\[[\d, ]*\]", " ".join(map(text_of, each["arguments"].unique())))) for each in (a, b)]
    return bool(sizes[0] & sizes[1]) or not any(sizes)


def _overlap(frame: pd.DataFrame, numbers: np.ndarray) -> bool:
    """Says whether runs differ only in what no column shows, such as their data, so that they must be numbered."""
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
