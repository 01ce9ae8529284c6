"""`workbench bench`."""

import csv
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

import workbench as wb
from workbench.present.commands import options
from workbench.present.commands.tables import print_table


def bench(
    operators: Annotated[list[str] | None, typer.Argument(help="All if none is named.")] = None,
    device: options.DeviceName = None,
    csv_file: Annotated[Path | None, typer.Option("--csv", help="Write a row for each case and peer.")] = None,
    case: Annotated[str, typer.Option(help="Only cases whose name holds this.")] = "",
    peer: Annotated[str, typer.Option(help="Only peers whose name holds this.")] = "",
    budget: Annotated[int | None, typer.Option(min=1, help="Configurations to try for each case.")] = None,
    limit: Annotated[float, typer.Option(help="Seconds of sampling for each peer.")] = 1.0,
    record: Annotated[Path | None, typer.Option(help="Also update the recorded board in this folder.")] = None,
    store: options.StoreFolder = Path("results"),
) -> None:
    """Tune each operator on its real shapes, and time it beside every peer that is installed."""
    from workbench.operators.catalog import find_operator, operator_names
    from workbench.scoreboard.board import COLUMNS

    chosen = list(map(find_operator, operators or operator_names()))
    measured = wb.bench(chosen, device=device, case=case, peer=peer, budget=budget, limit_s=limit, store=store)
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
    headings = ("operator", "case", "peer", "ours (ms)", "peer (ms)", "speed-up", "of roofline", "default / best")
    print_table(headings, map(_cells, rows))
    if record and rows:
        import pandas as pd

        from workbench.scoreboard.recordings import record_scoreboard

        print(record_scoreboard(pd.DataFrame(rows), wb.find_device(device), record))


def _cells(row: dict[str, Any]) -> tuple[object, ...]:
    speedup = f"{row['verdict']}: {row['note']}"
    if row["speedup"] is not None:
        speedup = f"{row['speedup']:.2f} ({row['speedup_low']:.2f} to {row['speedup_high']:.2f}) {row['note']}"
    shares = f"{row['roofline_share']:.0%}", f"{row['default_over_best']:.2f}"
    return row["operator"], row["case"], row["peer"], row["ours_ms"], row["peer_ms"], speedup, *shares
