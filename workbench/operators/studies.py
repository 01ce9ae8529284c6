"""The measurements behind the notebooks: live on this machine, and recorded on others."""

import gzip
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import workbench as wb
from workbench.model.bundled import REFERENCE_RESULTS
from workbench.model.source import FilePath
from workbench.operators.catalog import find_operator
from workbench.operators.scoreboard import scoreboard_rows
from workbench.services.frames import joined
from workbench.services.store import DEFAULT_STORE, read_all
from workbench.workflows.load import table_frame

SCOREBOARD = "scoreboard"
# The trials in the same file have these.
_BULKY_COLUMNS = ["build_log", "environment", "samples_ms"]


def study(
    name: str,
    *,
    device: "str | wb.Device | None" = None,
    quick: bool = False,
    store: FilePath | None = DEFAULT_STORE,
) -> dict[str, pd.DataFrame]:
    """An operator's study, as named tables: rows measured now, then recorded ones.

    The column `origin` reads "live: <device>" or "recorded: <device>". If a GPU is wanted and there is none,
    it says so, and the tables hold recorded rows alone.
    """
    operator, earlier = find_operator(name), recorded(name)
    if earlier and _only_recorded(device):
        return earlier
    live = operator.study(wb.find_device(device), quick=quick, store=store)
    return _side_by_side(live, earlier)


def scoreboard(names: Sequence[str] = (), **options: Any) -> pd.DataFrame:
    """`workbench bench` for these operators (all, for none), and then the whole recorded boards. Takes its options."""
    earlier = recorded(SCOREBOARD)
    if earlier and _only_recorded(options.get("device")):
        return earlier[SCOREBOARD]
    return _side_by_side({SCOREBOARD: pd.DataFrame(scoreboard_rows(names, **options))}, earlier)[SCOREBOARD]


def record_scoreboard(rows: pd.DataFrame, device: wb.Device, folder: FilePath) -> Path:
    """The device's recorded board keeps its other cases."""
    if (file := _file_for(SCOREBOARD, device, folder)).exists():
        earlier = wb.load(file, table=SCOREBOARD)
        cases = [frame.set_index(["operator", "case"]).index for frame in (earlier, rows)]
        rows = joined([earlier[~cases[0].isin(cases[1])], rows]).sort_values("operator", kind="stable")
    with tempfile.TemporaryDirectory() as store:
        return record(SCOREBOARD, {SCOREBOARD: rows}, device, folder, Path(store))


def _only_recorded(device: "str | wb.Device | None") -> bool:
    """Whether a GPU was asked for and there is none. Says so, also where one was only hoped for."""
    if device not in (None, "gpu") or any(each.kind == "gpu" for each in wb.devices()):
        return False
    shown = "only recorded results are shown" if device else "live results are from its processor"
    print(f"This machine has no GPU, so {shown}.")
    return device == "gpu"


def _side_by_side(live: dict[str, pd.DataFrame], earlier: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    labelled = {table: [_labelled(frame, "live")] for table, frame in live.items()}
    for table, frame in earlier.items():
        labelled.setdefault(table, []).append(frame)
    return {table: joined(frames) for table, frames in labelled.items()}


def recorded(name: str) -> dict[str, pd.DataFrame]:
    """The tables that ship with the package under this name, from every device that has them."""
    tables: dict[str, list[pd.DataFrame]] = {}
    for file in sorted(REFERENCE_RESULTS.glob(f"{name}-*.jsonl.gz")):
        for table in (table for run in read_all(file) for table in run.tables):
            tables.setdefault(table.name, []).append(_labelled(table_frame(table), "recorded"))
    return {table: joined(frames) for table, frames in tables.items()}


def record_study(name: str, *, device: "str | wb.Device | None", folder: FilePath, quick: bool = False) -> Path:
    """Runs a study afresh, and writes its trials and tables as one file that `recorded` can read."""
    operator, found = find_operator(name), wb.find_device(device)
    Path(folder).mkdir(parents=True, exist_ok=True)  # a bad folder must not cost the run
    with tempfile.TemporaryDirectory() as store:
        return record(operator.name, operator.study(found, quick=quick, store=store), found, folder, Path(store))


def record(name: str, tables: dict[str, pd.DataFrame], device: wb.Device, folder: FilePath, store: Path) -> Path:
    """Adds the tables to `store`, and packs all of it into one file in `folder`."""
    for table, frame in tables.items():
        wb.save_table(frame.drop(columns=_BULKY_COLUMNS, errors="ignore"), table, store=store)
    target = _file_for(name, device, folder)
    target.parent.mkdir(parents=True, exist_ok=True)
    lines = b"".join(file.read_bytes() for file in sorted(store.glob("*.jsonl")))
    target.write_bytes(gzip.compress(lines, mtime=0))
    return target


def _file_for(name: str, device: wb.Device, folder: FilePath) -> Path:
    return Path(folder, f"{name}-{re.sub(r'[^a-z0-9]+', '-', device.model.lower()).strip('-')}.jsonl.gz")


def _labelled(frame: pd.DataFrame, origin: str) -> pd.DataFrame:
    return frame.assign(origin=origin + ": " + frame["device"].astype(str))
