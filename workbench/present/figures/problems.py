"""Groups trials that may be compared: those of one source and shape, timed one way on one device."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from workbench.kernel.errors import WorkbenchError
from workbench.present.figures.levels import NOT_SET, combined, count_of, levels_of, require_columns, text_of

# Names the side of a pair of runs that differ in something other than the device or the source.
SIDE_COLUMN = "compared_as"
SETTING_COLUMNS = ("origin", "device", "driver", SIDE_COLUMN, "kernel", "source", "timing")
MOST_PANELS = 12

Panel = tuple[str, pd.DataFrame]


def parameters_of(frame: pd.DataFrame) -> list[str]:
    """Lists the parameters that these rows use. Without `attrs`, they are the columns before `status`."""
    require_columns(frame, "status", "time_ms")
    names = frame.attrs.get("parameters", frame.columns[: list(frame.columns).index("status")])
    shape_keys = shape_keys_of(frame)
    return [name for name in names if name in frame and name not in shape_keys and frame[name].notna().any()]


def shape_keys_of(frame: pd.DataFrame) -> list[str]:
    """Lists the shape keys. A name that is also another kernel's parameter is left out if it varies within a run."""

    def is_tuned(name: str) -> bool:
        shared = name in frame.attrs.get("parameters", ()) and "run_id" in frame
        return shared and frame.groupby("run_id")[name].nunique().max() > 1

    names = frame.attrs.get("shape_keys", ())
    return [name for name in names if name in frame and frame[name].notna().any() and not is_tuned(name)]


def shape_columns(frame: pd.DataFrame) -> list[str]:
    return [*shape_keys_of(frame), *["arguments"] * ("arguments" in frame)]


def tell_apart(
    frame: pd.DataFrame, columns: Sequence[str], *, given: Sequence[str] = ()
) -> tuple[np.ndarray, list[str]]:
    """Codes the rows by `columns`, and lists the columns that add something to the earlier ones and to `given`."""
    codes = np.zeros(len(frame), int)
    known = combined(codes, *(levels_of(frame, name).codes for name in given))
    needed = []
    for name in (name for name in columns if name in frame):
        levels = levels_of(frame, name)
        if len(levels.labels) > 1 and count_of(finer := combined(known, levels.codes)) > count_of(known):
            known, codes = finer, combined(codes, levels.codes)
            needed.append(name)
    return codes, needed


def groups_of(frame: pd.DataFrame, codes: np.ndarray) -> list[pd.DataFrame]:
    return [frame] if count_of(codes) <= 1 else [rows for _, rows in frame.groupby(codes)]


def settings_of(frame: pd.DataFrame, *, shown: Sequence[str | None] = ()) -> list[Panel]:
    """Splits rows into a titled panel for each device, source and cache state, except by a column that is `shown`."""
    require_columns(frame, "status", "time_ms")
    given = [name for name in shown if name in SETTING_COLUMNS]
    codes, needed = tell_apart(frame, SETTING_COLUMNS, given=given)
    place = [name for name in ("origin", "device") if name in frame][:1]
    named = list(dict.fromkeys([*place, *needed]))
    in_order = groups_of(frame, pd.factorize(codes)[0])
    return _limited([(" · ".join(_constants(rows, named).values()), rows) for rows in in_order])


def problems_of(frame: pd.DataFrame, *, shown: Sequence[str | None] = ()) -> list[Panel]:
    """Splits rows as `settings_of` does, and by shape too, unless a column that is `shown` names the shape."""
    settings = settings_of(frame, shown=shown)
    given = [name for name in shown if name and name not in frame.attrs.get("parameters", ())]
    panels = []
    for setting, together in settings:
        codes, needed = tell_apart(together, shape_columns(together), given=given)
        for rows in groups_of(together, codes):
            panels.append((f"{setting}\n{shape_text(rows, with_arguments='arguments' in needed)}".strip(), rows))
            _limited(panels)
    return panels


def shapes_of(frame: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Codes the rows by shape, small shapes first, and labels each code by what sets it apart.

    Where there are shape keys, an edit that adds an argument leaves the shape the same.
    """
    keys = shape_keys_of(frame)
    codes, _ = tell_apart(frame, keys)
    settled = [name for name in (*SETTING_COLUMNS, *keys) if name in frame] if keys or SIDE_COLUMN in frame else []
    if tell_apart(frame, ["arguments"], given=settled)[1]:
        codes = combined(codes, levels_of(frame, "arguments").codes)
    firsts = frame.iloc[np.unique(codes, return_index=True)[1]]
    if len(firsts) == 1:
        return codes, [shape_text(firsts, with_arguments=not keys) or "the only shape"]
    varying = [name for name in keys if len(levels_of(firsts, name).labels) > 1]
    labels = [assignments(row, varying) for row in firsts[[*varying, "status"]].to_dict("records")]
    if "arguments" in frame:
        unclear = np.flatnonzero(pd.Series(labels).duplicated(keep=False) | (pd.Series(labels) == ""))
        for position, text in zip(unclear, _differing_arguments(firsts.iloc[unclear]), strict=True):
            labels[position] = ", ".join(filter(None, [labels[position], text]))
    return codes, [label or "unlabelled" for label in labels]


def configurations_of(frame: pd.DataFrame, *, without: str | None = None) -> np.ndarray:
    """Codes the rows by configuration, ignoring the parameter `without`."""
    return tell_apart(frame, [name for name in parameters_of(frame) if name != without])[0]


def varying_parameters(frame: pd.DataFrame) -> list[str]:
    return [name for name in parameters_of(frame) if len(levels_of(frame, name).labels) > 1]


def shape_text(rows: pd.DataFrame, *, with_arguments: bool = False) -> str:
    """Describes the part of the shape that all these rows share."""
    keys = ", ".join(f"{name}={text}" for name, text in _constants(rows, shape_keys_of(rows)).items())
    arguments = _constants(rows, ["arguments"]).values() if with_arguments and "arguments" in rows else ()
    return ", ".join(filter(None, [keys, *arguments]))


def assignments(row: "pd.Series | Mapping[Any, Any]", names: Sequence[str]) -> str:
    return ", ".join(f"{name}={text}" for name in names if (text := text_of(row[name])) != NOT_SET)


def split_arguments(text: str) -> list[str]:
    """Splits a cell of the column `arguments` at the commas that are outside an array's brackets."""
    return re.split(r", (?![^\[]*\])", text)


def _constants(rows: pd.DataFrame, names: Sequence[str]) -> dict[str, str]:
    labels = {name: levels_of(rows, name).labels for name in names}
    return {name: each[0] for name, each in labels.items() if len(each) == 1 and each[0] not in ("", NOT_SET)}


def _differing_arguments(firsts: pd.DataFrame) -> list[str]:
    """Returns each row's arguments, without those that all rows share."""
    listed = [split_arguments(text) for text in firsts["arguments"].fillna("").astype(str)]
    common = set.intersection(*map(set, listed)) if len(listed) > 1 else set()
    return [", ".join(part for part in parts if part not in common) for parts in listed]


def _limited(panels: list[Panel]) -> list[Panel]:
    if len(panels) > MOST_PANELS:
        raise WorkbenchError(
            f"These rows come from more than {MOST_PANELS} devices, sources or shapes, and each needs its own panel. "
            "Select some of them with frame.query(...), or browse them with wb.explore(frame)."
        )
    return panels
