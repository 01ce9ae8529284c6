"""Lists a column's distinct values, sorted and spelt as people expect."""

import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from workbench.kernel.errors import WorkbenchError
from workbench.store.frames import require_frame

NOT_SET = "not set"


@dataclass(frozen=True)
class Levels:
    """A column's distinct values as text, and which of them each row has."""

    codes: np.ndarray
    """For each row, its position in `labels`."""
    labels: list[str]

    def rows_with(self, *labels: str) -> np.ndarray:
        return np.isin(self.codes, [code for code, label in enumerate(self.labels) if label in labels])


def levels_of(frame: pd.DataFrame, column: str) -> Levels:
    require_columns(frame, column)
    try:
        codes, values = pd.factorize(frame[column], use_na_sentinel=False)
    except TypeError:  # a tuple comes back from a saved table as a list
        codes, values = pd.factorize(frame[column].map(text_of))
    texts = [text_of(value) for value in values]
    ordered = sorted(zip(values, texts, strict=True), key=lambda pair: _order(*pair))
    position = {text: code for code, text in enumerate(dict.fromkeys(text for _, text in ordered))}
    return Levels(np.array([position[text] for text in texts], int)[codes], list(position))


def combined(*codes: np.ndarray) -> np.ndarray:
    """Gives each combination of codes one code, numbered from 0 in sorted order."""
    result = np.zeros(len(codes[0]), int)
    for each in codes:
        result = pd.factorize(result * (each.max(initial=0) + 1) + each, sort=True)[0]
    return result


def count_of(codes: np.ndarray) -> int:
    return int(codes.max(initial=-1)) + 1


def text_of(value: Any) -> str:
    """Formats a value. 64 stays "64" even where missing values have turned its column into floats."""
    if isinstance(value, list | tuple):
        return f"({', '.join(map(text_of, value))})"
    if pd.isna(value) is True:
        return NOT_SET
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def require_columns(frame: pd.DataFrame, *columns: str) -> None:
    require_frame(frame)
    for column in columns:
        if column not in frame:
            raise WorkbenchError(f"The frame has no column '{column}'. It has {', '.join(map(str, frame.columns))}.")


def _order(value: Any, text: str) -> tuple[int, Any]:
    """Sorts numbers first, then text with 4x16 before 12x8, then missing values."""
    if text == NOT_SET:
        return 2, 0
    if isinstance(value, Real):
        return 0, value
    return 1, [int(part) if position % 2 else part for position, part in enumerate(re.split(r"(\d+)", text))]
