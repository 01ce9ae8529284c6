"""Stored results as DataFrames, and DataFrames into the store."""

import json
from pathlib import Path

import pandas as pd

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.source import FilePath
from workbench.measuring.problem import Problem, plain_labels
from workbench.store.formats.frames import frame_of_results
from workbench.store.formats.reading import read_results
from workbench.store.frames import frame_of, require_frame, stored_rows
from workbench.store.records import Table
from workbench.store.store import DEFAULT_STORE, SUFFIXES, Journal, Store, read_all


def load(path: FilePath = DEFAULT_STORE, *, table: str | None = None) -> pd.DataFrame:
    """Every trial in a file or under a folder, a row each. With `table`, the latest saved under that name.

    A file whose name doesn't end in .jsonl is read as a Kernel Tuner cache or T4 results, plain or gzipped.
    """
    place = Path(path).expanduser()
    if place.suffix.lower() in (".csv", ".parquet") and not place.is_dir():
        raise WorkbenchError(f"'{path}' is a table for other programs: read it with pandas, or export as .json.")
    if table is None and place.is_file() and not place.name.lower().endswith(SUFFIXES):
        return frame_of_results(read_results(place))
    runs = read_all(place)
    if table is None:
        return frame_of(stored_rows(runs))
    tables = {each.name: each for run in runs for each in run.tables}
    if table not in tables:
        raise WorkbenchError(f"'{path}' has no table '{table}'; it has {', '.join(tables) or 'none'}.")
    return table_frame(tables[table])


def table_frame(table: Table) -> pd.DataFrame:
    frame = pd.DataFrame(table.rows)
    frame.attrs = table.attrs
    return frame


def save_table(frame: pd.DataFrame, name: str, *, store: FilePath = DEFAULT_STORE) -> None:
    """Keeps any frame, such as a comparison's, beside the trials. Its index is left out."""
    require_frame(frame)
    rows = json.loads(frame.to_json(orient="records", double_precision=15, date_format="iso"))
    Journal(Store(store), Problem(kernel=name)).append(Table(name, rows, plain_labels(frame.attrs)))
