"""Converts any DataFrame to a stored table and back, with its values and column types unchanged."""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from workbench.kernel.errors import WorkbenchError
from workbench.store.records import Table

# A value that JSON has no form for is written as {"$type": its JSON form}.
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "$float": float,
    "$complex": complex,
    "$decimal": Decimal,
    "$bytes": bytes.fromhex,
    "$time": pd.Timestamp,
    "$duration": pd.Timedelta,
    "$tuple": tuple,
    "$dict": dict,
}


def table_of(frame: pd.DataFrame, name: str) -> Table:
    """Converts a frame for the store. A named index becomes columns; an unnamed one is left out."""
    if named := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(named)
    keys = list(map(str, frame.columns))
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise WorkbenchError(f"The frame has two columns called '{repeated[0]}'. Rename one before saving it.")
    series = [column for _, column in frame.items()]
    values = (map(_encoded, column.array) for column in series)
    rows = [dict(zip(keys, row, strict=True)) for row in zip(*values, strict=True)]
    columns = {key: _described(column) for key, column in zip(keys, series, strict=True)}
    return Table(name, rows, {str(key): _encoded(value) for key, value in frame.attrs.items()}, columns)


def table_frame(table: Table) -> pd.DataFrame:
    """Rebuilds the frame that was saved."""
    if not table.columns:  # version 1
        frame = pd.DataFrame(table.rows)
        frame.attrs = table.attrs
        return frame
    try:
        columns = {
            _decoded(column.get("name", key)): _series([_decoded(row.get(key)) for row in table.rows], column)
            for key, column in table.columns.items()
        }
    except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise WorkbenchError(f"The table '{table.name}' holds a value that doesn't fit its column: {error}") from None
    frame = pd.DataFrame(columns)
    frame.attrs = _decoded(table.attrs)
    return frame


def _described(column: pd.Series) -> dict[str, Any]:
    facts: dict[str, Any] = {"dtype": str(column.dtype)}
    if isinstance(column.dtype, pd.CategoricalDtype):
        facts |= {"categories": _encoded(list(column.dtype.categories)), "ordered": column.dtype.ordered}
    elif isinstance(column.dtype, pd.IntervalDtype | pd.SparseDtype):
        facts["dtype"] = "object"
    return facts if isinstance(column.name, str) else facts | {"name": _encoded(column.name)}


def _series(values: list[Any], column: dict[str, Any]) -> pd.Series:
    dtype = column["dtype"]
    if "categories" in column:
        dtype = pd.CategoricalDtype(_decoded(column["categories"]), column["ordered"])
    # Before pandas 3, astype("str") would turn a missing value into "None".
    return pd.Series(values, dtype=dtype) if dtype == "str" else pd.Series(values, dtype=object).astype(dtype)


def _encoded(value: Any) -> Any:
    match value:
        case _ if value is None or value is pd.NA or value is pd.NaT:
            return None
        case pd.Timestamp() | np.datetime64():
            return {"$time": str(value)}
        case pd.Timedelta() | np.timedelta64():
            return {"$duration": str(pd.Timedelta(value))}
        case np.floating():
            return _encoded(float(value))
        case np.generic() | np.ndarray():
            return _encoded(value.tolist())
        case float() if not math.isfinite(value):
            return None if math.isnan(value) else {"$float": repr(value)}
        case int() | float() | str():
            return value
        case complex() | Decimal():
            return {f"${type(value).__name__.lower()}": str(value)}
        case bytes():
            return {"$bytes": value.hex()}
        case list():
            return list(map(_encoded, value))
        case tuple():
            return {"$tuple": list(map(_encoded, value))}
        case dict() if all(isinstance(key, str) and key not in _DECODERS for key in value):
            return {key: _encoded(item) for key, item in value.items()}
        case dict():
            return {"$dict": [[_encoded(key), _encoded(item)] for key, item in value.items()]}
    return str(value)


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_decoded, value))
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and (tag := next(iter(value))) in _DECODERS:
        return _DECODERS[tag](_decoded(value[tag]))
    return {key: _decoded(item) for key, item in value.items()}
