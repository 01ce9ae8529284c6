"""Writes frames as T4, CSV and Parquet files."""

import gzip
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.source import FilePath
from workbench.store.formats.frames import results_of_frame
from workbench.store.formats.t4 import t4_document
from workbench.store.frames import require_frame

_FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@]")


def export(frame: pd.DataFrame, path: FilePath) -> Path:
    """Writes a frame of results for other programs, and returns the file's path.

    Args:
        frame: Results, as `tune`, `sweep` and `load` give them.
        path: Its suffix chooses the format: T4 (`.json`, `.json.gz`), CSV (`.csv`) or Parquet (`.parquet`).
    """
    require_frame(frame)
    return write_by_suffix(
        path,
        {
            ".json": lambda: _t4(frame),
            ".json.gz": lambda: gzip.compress(_t4(frame), mtime=0),
            ".csv": lambda: as_csv(frame).encode(),
            ".parquet": lambda: _parquet(frame),
        },
    )


def write_by_suffix(path: FilePath, contents: dict[str, Callable[[], bytes]]) -> Path:
    """Writes the content that matches the path's suffix. A failed write leaves any earlier file untouched."""
    file = Path(path).expanduser()
    content = next((make for suffix, make in contents.items() if file.name.lower().endswith(suffix)), None)
    if content is None:
        raise WorkbenchError(f"Can't tell the format of '{path}': its name must end in {', '.join(contents)}.")
    data, draft = content(), file.with_name(f".{file.name}.{os.getpid()}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(data)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise WorkbenchError(f"Can't write '{path}': {error.strerror}.") from None
    return file


def as_csv(frame: pd.DataFrame) -> str:
    """Returns the frame as CSV, with an apostrophe before any text that a spreadsheet would run as a formula."""

    def inert(cell: Any) -> Any:
        cell = _as_text(cell) if isinstance(cell, tuple | list | dict) else cell
        return f"'{cell}" if isinstance(cell, str) and _FORMULA_START.match(cell) else cell

    return frame.map(inert).rename(columns=inert).to_csv(index=False, lineterminator="\r\n")


def _t4(frame: pd.DataFrame) -> bytes:
    return json.dumps(t4_document(results_of_frame(frame))).encode()


def _parquet(frame: pd.DataFrame) -> bytes:
    """Returns the frame as Parquet. A column that mixes types or holds dicts is written as text."""
    kinds = {name: set(map(type, frame[name].dropna())) for name in frame if frame[name].dtype == object}
    mixed = [name for name, types in kinds.items() if len(types) > 1 or dict in types]
    try:
        return frame.assign(**{name: frame[name].map(_as_text, na_action="ignore") for name in mixed}).to_parquet(
            index=False
        )
    except ImportError:
        raise WorkbenchError("Writing Parquet needs pyarrow: pip install pyarrow.") from None


def _as_text(cell: Any) -> str:
    return cell if isinstance(cell, str) else json.dumps(cell, default=str)
