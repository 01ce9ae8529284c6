"""Loads stored results as DataFrames, and saves DataFrames in the store."""

from pathlib import Path

import pandas as pd

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.source import FilePath
from workbench.measuring.problem import Problem
from workbench.store.formats.frames import frame_of_results
from workbench.store.formats.reading import read_results
from workbench.store.frames import frame_of, require_frame, stored_rows
from workbench.store.store import DEFAULT_STORE, SUFFIXES, Journal, Store, read_all
from workbench.store.tables import table_frame, table_of


def load(path: FilePath = DEFAULT_STORE, *, table: str | None = None) -> pd.DataFrame:
    """Reads results into a frame, with a row for each trial. Damaged lines are skipped, and named in a warning.

    Args:
        path: A store's folder or one of its files. Or another tuner's JSON file, plain or gzipped: T4, a Kernel Tuner
            cache, KTT's results or CLBlast's.
        table: Return the latest frame that `save_table` saved under this name, in place of the trials.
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


def save_table(frame: pd.DataFrame, name: str, *, store: FilePath = DEFAULT_STORE) -> None:
    """Saves any frame, such as a comparison's, in the store. `load(table=name)` returns its exact values.

    Args:
        frame: The table. A named index is saved as columns, and an unnamed one is left out.
        name: What to load it by. A later table of the same name takes its place.
        store: The results folder.
    """
    require_frame(frame)
    if not isinstance(name, str):
        raise WorkbenchError(f"A table's name is a string, not {name!r}.")
    Journal(Store(store), Problem(kernel=name)).append(table_of(frame, name))
