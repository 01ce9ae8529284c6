"""`workbench tune`."""

from pathlib import Path
from typing import Annotated

import typer

import workbench as wb
from workbench.present.commands import options
from workbench.present.commands.tables import print_table

_ROWS_SHOWN = 8


def tune(
    target: options.Target,
    shape: options.Shapes = None,
    device: options.DeviceName = None,
    budget: Annotated[int | None, typer.Option(min=1, help="Configurations to try at each shape.")] = None,
    seconds: Annotated[float | None, typer.Option(help="Time to search at each shape.")] = None,
    grid: Annotated[
        bool, typer.Option("--grid", help="Try every configuration, whatever the operator's or T1 file's budget.")
    ] = False,
    prior: Annotated[
        list[Path] | None, typer.Option(help="Results that steer the search, in place of the store's. May be repeated.")
    ] = None,
    cold: options.Cold = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Measure again what the store has.")] = False,
    store: options.StoreFolder = Path("results"),
    seed: options.Seed = 0,
    timeout: options.Timeout = 10.0,
    scheduler: options.Scheduler = None,
    export: Annotated[Path | None, typer.Option(help="Write the results: .json (T4), .csv or .parquet.")] = None,
    dispatch: Annotated[Path | None, typer.Option(help="Write a rule from shape to winner: .h, .py or .json.")] = None,
) -> None:
    """Find a kernel's fastest configuration. The same command resumes."""
    from workbench.present.commands.targets import find_subjects

    subjects = find_subjects(target, device, scheduler)
    if len(subjects) > 1 and export:
        raise wb.WorkbenchError("The cluster has different devices. To export, choose one with --device.")
    rules = []
    for subject in subjects:
        sweep = wb.sweep(
            subject.make_kernel,
            subject.shapes(shape),
            device=subject.device,
            budget=None if grid else budget or (None if seconds else subject.budget),
            budget_s=seconds or (None if grid or budget else subject.budget_s),
            prior=prior or None,
            timing="cold" if cold else "warm",
            fresh=fresh,
            store=store,
            seed=seed,
            timeout=timeout,
            client=scheduler,
        )
        _report(sweep, export)
        for name, part in sweep.by_device.items() if dispatch else ():
            rules.append(part.dispatch())
            print(f"On {name}:\n{rules[-1]!r}")
    if dispatch:
        print(f"Wrote {wb.export_dispatch(rules, dispatch) if len(rules) > 1 else rules[0].export(dispatch)}")


def _report(sweep: "wb.Sweep", export: Path | None) -> None:
    runs = [part for run in sweep.runs for part in run.by_device.values()]
    for run in runs:
        _print_run(run)
    if export:
        print(f"Wrote {sweep.export(export)}")
    for run in runs:
        if not (run.frame["status"] == "ok").any():
            _ = run.best  # raises with the commonest failure


def _print_run(run: "wb.Run") -> None:
    passed = run.frame.query("status == 'ok'").sort_values(["best", "tie", "time_ms"], ascending=[False, False, True])
    if passed.empty:
        return
    shown = passed.head(_ROWS_SHOWN).dropna(axis="columns", how="all")
    columns = [name for name in (*run.frame.attrs["parameters"], "time_ms", "gb_per_s", "gflop_per_s") if name in shown]
    marks = ["best" if best else "tie" if tie else "" for best, tie in zip(shown["best"], shown["tie"], strict=True)]
    print_table([*columns, ""], shown[columns].assign(**{"": marks}).itertuples(index=False))
    print(f"{run!r}\n")
