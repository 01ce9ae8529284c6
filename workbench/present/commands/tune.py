"""`workbench tune`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import workbench as wb
from workbench.present.commands import options
from workbench.present.commands.tables import print_table

_ROWS_SHOWN = 8


def tune(
    target: Annotated[
        str,
        typer.Argument(
            help="A bundled operator, such as softmax; FILE.py[:NAME] that defines a kernel; a T1 FILE.json; "
            "or a capture's folder."
        ),
    ],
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
    timeout: Annotated[float | None, typer.Option(help="Seconds for one launch.  [default: 10]")] = None,
    scheduler: options.Scheduler = None,
    export: Annotated[Path | None, typer.Option(help="Write the results: .json (T4), .csv or .parquet.")] = None,
    dispatch: Annotated[Path | None, typer.Option(help="Write a rule from shape to winner: .h, .py or .json.")] = None,
    kernel: Annotated[str | None, typer.Option(help="Of a capture: a pattern for kernels, or a launch's id.")] = None,
    top: Annotated[
        int | None, typer.Option(min=1, help="Of a capture: how many launches to tune.  [default: 5]")
    ] = None,
    define: Annotated[
        list[str] | None, typer.Option(help="Of a capture: a macro to tune too, as TILE=4,8. May be repeated.")
    ] = None,
    source: Annotated[Path | None, typer.Option(help="Of a capture: an edited copy of the kernel's source.")] = None,
) -> None:
    """Find a kernel's fastest configuration. The same command resumes."""
    from workbench.capture.folder import is_capture
    from workbench.devices.session import DEFAULT_TIMEOUT_S
    from workbench.present.commands.targets import find_subjects

    if is_capture(Path(target)):
        _refuse("a capture", shape=shape, scheduler=scheduler, export=export, dispatch=dispatch)
        given: dict[str, Any] = {} if timeout is None else {"timeout": timeout}
        if grid or budget or seconds:
            given |= {"budget": None if grid else budget, "budget_s": seconds}
        _tune_capture(
            Path(target),
            kernel or "*",
            top=top or (1 if define or source else 5),
            parameters=dict(map(_macro_values, define or ())),
            source=source,
            device=device,
            prior=prior or None,
            timing="cold" if cold else "warm",
            fresh=fresh,
            store=store,
            seed=seed,
            **given,
        )
        return
    _refuse(f"'{target}', which is not a capture", kernel=kernel, top=top, define=define, source=source)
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
            timeout=DEFAULT_TIMEOUT_S if timeout is None else timeout,
            client=scheduler,
        )
        _report(sweep, export)
        for name, part in sweep.by_device.items() if dispatch else ():
            rules.append(part.dispatch())
            print(f"On {name}:\n{rules[-1]!r}")
    if dispatch:
        print(f"Wrote {wb.export_dispatch(rules, dispatch) if len(rules) > 1 else rules[0].export(dispatch)}")


def _refuse(target: str, **given: object) -> None:
    for name in (name for name, value in given.items() if value):
        raise wb.WorkbenchError(f"--{name} doesn't apply to {target}.")


def _macro_values(text: str) -> tuple[str, list[Any]]:
    name, equals, values = text.partition("=")
    if not equals:
        raise wb.WorkbenchError(f"Can't read --define {text}: write NAME=VALUE,VALUE.")
    return name.strip(), [options.parse_value(each.strip()) for each in values.split(",")]


def _tune_capture(folder: Path, launch: str, **settings: Any) -> None:
    captured = wb.Capture(folder)
    rows = captured.tune(launch, **settings)
    shown = rows.assign(launch=rows["launch"].str[:8], share=rows["share"].map("{:.1%}".format))
    shown = shown.drop(columns=["speedup_low", "speedup_high"]).assign(
        kept=rows["kept"].map({True: "yes", False: "no"})
    )
    print_table(list(shown), shown.itertuples(index=False))
    if (tuned := rows.dropna(subset="tried"))["verdict"].eq("failed").all() and len(tuned):
        raise wb.WorkbenchError(f"{tuned['kernel'].iloc[0]}: {tuned['note'].iloc[0]}")
    if not (kept := rows[rows["kept"]]).empty:
        saved = (kept["share"] * (1 - 1 / kept["speedup"])).sum()
        print(f"Kept {len(kept)} of {len(rows)}. By these comparisons, that would save {saved:.1%} of the kernel time.")
        print(f"Measure it in the application: workbench apply {shlex.quote(str(folder))} --pairs 10 -- COMMAND")
    else:
        print("Nothing was kept: no configuration was shown to be faster than what the application has.")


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
