"""Writes and reads the recorded runs that ship with the package, which notebooks show beside live ones."""

import gzip
import re
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from workbench.devices.discovery import devices
from workbench.kernel.bundled import REFERENCE_RESULTS
from workbench.kernel.device import Device
from workbench.kernel.source import FilePath
from workbench.scoreboard.operator import Operator
from workbench.store.frames import concat
from workbench.store.load import save_table
from workbench.store.store import read_all
from workbench.store.tables import table_frame

SCOREBOARD = "scoreboard"
# A board gathers cases over several days, so a second table has the driver and the day of each of its rows.
_BOARD_FACTS, _FACT_COLUMNS = "scoreboard_facts", ["driver", "recorded_on"]
# Tables leave these out, since the trials in the same file have them.
_BULKY_COLUMNS = ["build_log", "environment", "samples_ms", "wrong_map"]


def recorded(name: str) -> dict[str, pd.DataFrame]:
    """Returns the recorded tables that ship with the package, by name, with the rows of every device that has them.

    The columns `origin`, `driver` and `recorded_on` say where and when each row was measured.

    Args:
        name: A bundled operator, or "scoreboard".
    """
    tables: dict[str, list[pd.DataFrame]] = {}
    for file in sorted(REFERENCE_RESULTS.glob(f"{name}-*.jsonl.gz")):
        for table, frame in _tables_in(file).items():
            tables.setdefault(table, []).append(frame.assign(origin="recorded: " + frame["device"].astype(str)))
    return {table: concat(frames) for table, frames in tables.items()}


def _tables_in(file: Path) -> dict[str, pd.DataFrame]:
    """Reads a recording's tables. Rows that don't state their driver or day get those of the file's runs."""
    runs, tables = read_all(file), {}
    drivers = {run.problem.device: run.problem.driver for run in runs}
    for run in runs:
        for table in run.tables:
            frame = _with_drivers(table_frame(table), drivers)
            tables[table.name] = frame.assign(recorded_on=frame.get("recorded_on", run.started[:10]))
    if _BOARD_FACTS in tables:
        tables[SCOREBOARD][_FACT_COLUMNS] = tables.pop(_BOARD_FACTS)[_FACT_COLUMNS]
    return tables


def _with_drivers(frame: pd.DataFrame, drivers: dict[str, str]) -> pd.DataFrame:
    if "driver" in frame or "device" not in frame:
        return frame
    return frame.assign(driver=frame["device"].map(drivers).astype(object))


def record_scoreboard(rows: pd.DataFrame, device: Device, folder: FilePath) -> Path:
    """Puts these cases on the device's recorded board, which keeps its other cases."""
    rows = rows.assign(driver=device.driver, recorded_on=datetime.now(UTC).date().isoformat())
    if (file := _file_for(SCOREBOARD, device, folder)).exists():
        earlier = _tables_in(file)[SCOREBOARD]
        cases = [frame.set_index(["operator", "case"]).index for frame in (earlier, rows)]
        rows = concat([earlier[~cases[0].isin(cases[1])], rows]).sort_values("operator", kind="stable")
    tables = {SCOREBOARD: rows.drop(columns=_FACT_COLUMNS), _BOARD_FACTS: rows[_FACT_COLUMNS]}
    with tempfile.TemporaryDirectory() as store:
        return record(SCOREBOARD, tables, device, folder, Path(store))


def record_study(operator: Operator, device: Device, folder: FilePath, *, quick: bool = False) -> Path:
    """Runs a study afresh, and writes its trials and tables as one file that `recorded` can read."""
    Path(folder).mkdir(parents=True, exist_ok=True)  # a bad folder is refused before any time is spent
    drivers = {label: each.driver for each in (*devices(), device) for label in (each.model, each.name)}
    with tempfile.TemporaryDirectory() as store:
        tables = operator.study(device, quick=quick, store=store)
        tables = {name: _with_drivers(frame, drivers) for name, frame in tables.items()}
        return record(operator.name, tables, device, folder, Path(store))


def record(name: str, tables: dict[str, pd.DataFrame], device: Device, folder: FilePath, store: Path) -> Path:
    """Adds the tables to `store`, and packs all of it into one file in `folder`."""
    for table, frame in tables.items():
        save_table(frame.drop(columns=_BULKY_COLUMNS, errors="ignore"), table, store=store)
    target = _file_for(name, device, folder)
    target.parent.mkdir(parents=True, exist_ok=True)
    lines = b"".join(file.read_bytes() for file in sorted(store.glob("*.jsonl")))
    target.write_bytes(gzip.compress(lines, mtime=0))
    return target


def _file_for(name: str, device: Device, folder: FilePath) -> Path:
    return Path(folder, f"{name}-{re.sub(r'[^a-z0-9]+', '-', device.model.lower()).strip('-')}.jsonl.gz")
