"""`workbench bench`."""

import csv
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

import workbench as wb
from workbench.present.commands import options
from workbench.present.commands.tables import print_table

_SHARES = {"roofline_share": ".0%", "default_over_best": ".2f"}
_DRAWN_CASES = 4
_DRAWN_HELP = f"Shapes to draw for each operator and type: {_DRAWN_CASES} for the whole board, else none."


def bench(
    operators: Annotated[list[str] | None, typer.Argument(help="All if none is named.")] = None,
    device: options.DeviceName = None,
    csv_file: Annotated[Path | None, typer.Option("--csv", help="Write a row for each case and baseline.")] = None,
    case: Annotated[str, typer.Option(help="Only cases whose name holds this.")] = "",
    peer: Annotated[str, typer.Option(help="Only baselines whose name holds this.")] = "",
    budget: Annotated[int | None, typer.Option(min=1, help="Configurations to try for each case.")] = None,
    limit: Annotated[float, typer.Option(help="Seconds of sampling for each baseline.")] = 1.0,
    record: Annotated[Path | None, typer.Option(help="Also update the recorded board in this folder.")] = None,
    store: options.StoreFolder = Path("results"),
    drawn: Annotated[int | None, typer.Option(min=0, help=_DRAWN_HELP)] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the drawn shapes.")] = 0,
) -> None:
    """Time operators beside every baseline that is installed: tuned on named shapes, and untuned on drawn ones."""
    from workbench.operators.catalog import find_operator, operator_names
    from workbench.scoreboard.board import COLUMNS

    chosen = list(map(find_operator, operators or operator_names()))
    count = (0 if operators or case else _DRAWN_CASES) if drawn is None else drawn
    if record and count and (operators or case.casefold() not in ("", "drawn")):
        raise wb.WorkbenchError("Drawn cases are recorded only all together. Name no operator, or pass --drawn 0.")
    measured = wb.bench(
        chosen, device=device, case=case, peer=peer, budget=budget, limit_s=limit, store=store, drawn=count, seed=seed
    )
    # A bad path must not cost the run, nor a bad request an earlier file.
    if record:
        record.mkdir(parents=True, exist_ok=True)
    if csv_file:
        csv_file.open("a").close()
    rows = []
    with ExitStack() as stack:
        writer = None
        for row in measured:
            if csv_file and writer is None:
                file = stack.enter_context(csv_file.open("w", buffering=1, newline="", encoding="utf-8"))
                writer = csv.DictWriter(file, COLUMNS)
                writer.writeheader()
            if writer:
                writer.writerow(row)
            rows.append(row)
    headings = ("operator", "case", "baseline", "ours (ms)", "theirs (ms)", "speed-up", "of roofline", "default / best")
    print_table(headings, map(_cells, rows))
    if summary := wb.drawn_summary(rows):
        print(f"\nThe untuned default's speed-up over the fastest baseline, on the shapes of seed {seed}:")
        columns = ("operator", "type", "cases", "unmeasured", "geometric mean", "worst", "worst case", "its baseline")
        print_table(columns, (tuple(each.values()) for each in summary))
    if record and rows:
        _record(rows, seed, wb.find_device(device), record)


def _record(rows: list[dict[str, Any]], seed: int, device: wb.Device, folder: Path) -> None:
    """Updates the named cases on the device's board, and replaces its drawn ones."""
    import pandas as pd

    from workbench.scoreboard.recordings import record, record_scoreboard

    if named := [row for row in rows if not row["drawn"]]:
        print(record_scoreboard(pd.DataFrame(named).drop(columns="drawn"), device, folder))
    if drawn := [row for row in rows if row["drawn"]]:
        with tempfile.TemporaryDirectory() as store:
            print(record("drawn", {"drawn": pd.DataFrame(drawn).assign(seed=seed)}, device, folder, Path(store)))


def _cells(row: dict[str, Any]) -> tuple[object, ...]:
    speedup = f"{row['verdict']}: {row['note']}"
    if row["speedup"] is not None:
        speedup = f"{row['speedup']:.2f} ({row['speedup_low']:.2f} to {row['speedup_high']:.2f}) {row['note']}"
    shares = [row[name] and format(row[name], form) for name, form in _SHARES.items()]
    return row["operator"], row["case"], row["peer"], row["ours_ms"], row["peer_ms"], speedup, *shares
