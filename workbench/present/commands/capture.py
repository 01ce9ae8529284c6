"""`workbench capture`. It prints to standard error, so that standard output is the application's alone."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import workbench as wb
from workbench.present.commands import options
from workbench.present.commands.tables import print_table

if TYPE_CHECKING:
    import pandas as pd

# After the application's name, all options are its own.
APPLICATION_SETTINGS = {"allow_interspersed_args": False}
_KERNELS_SHOWN = 15


def capture(
    command: Annotated[
        list[str] | None,
        typer.Argument(help="The application and its arguments. Without it, shows the capture in --out."),
    ] = None,
    out: Annotated[Path, typer.Option(help="The capture's folder. It will hold the application's data.")] = Path(
        "captured"
    ),
    kernel: Annotated[str, typer.Option(help="Keep only the kernels that match, such as 'softmax*'.")] = "*",
    as_gpu: Annotated[bool, typer.Option("--as-gpu", help="Show the CPU as a GPU.")] = False,
    max_gb: Annotated[float, typer.Option(min=0, help="The most to store. Past it, launches are only timed.")] = 20.0,
    from_source: Annotated[
        bool, typer.Option("--from-source", help="Refuse cached binaries, so that the application builds from source.")
    ] = False,
    hide_usm: Annotated[
        bool, typer.Option("--hide-usm", help="Hide Intel's unified shared memory, which can't be replayed.")
    ] = False,
    replay: Annotated[bool, typer.Option("--replay", help="Then run each kept launch again, and check it.")] = False,
    device: options.DeviceName = None,
) -> None:
    """Time an OpenCL application's kernels, and keep its launches for `tune`. The exit status is the application's."""
    from workbench.capture.capture import Interrupted
    from workbench.capture.recording import NothingCaptured

    try:
        if command:
            wb.capture(
                command,
                out=out,
                kernel=kernel,
                as_gpu=as_gpu,
                max_gb=max_gb,
                from_source=from_source,
                hide_usm=hide_usm,
            )
    except Interrupted:
        replay = False
    except NothingCaptured as nothing:
        print(nothing, file=sys.stderr)
        raise typer.Exit(nothing.exit_status) from None
    captured = wb.Capture(out)
    with redirect_stdout(sys.stderr):
        _print_kernels(captured.frame)
        print(repr(captured))
        if replay:
            _print_replay(captured.replay(kernel, device=device))
    raise typer.Exit((captured.exit_status or 0) if command else 0)


def _print_kernels(frame: "pd.DataFrame") -> None:
    """A row for each kernel, with the sizes and the id of its costliest launch."""
    rows = []
    for name, launches in sorted(frame.groupby("kernel"), key=lambda each: -each[1]["total_ms"].sum())[:_KERNELS_SHOWN]:
        top = launches.iloc[0]
        sizes = ("x".join(map(str, top[size])) if top[size] else "none" for size in ("global_size", "local_size"))
        totals = (f"{launches['share'].sum():.1%}", launches["total_ms"].sum(), int(launches["launches"].sum()))
        rows.append([name, *totals, len(launches), *sizes, top["launch"][:8]])
    if rows:
        print_table(["kernel", "share", "total_ms", "launches", "distinct", "global", "local", "launch"], rows)
    if (more := frame["kernel"].nunique() - len(rows)) > 0:
        print(f"And {more:,} more kernels, which wb.Capture(...).frame lists.")


def _print_replay(rows: "pd.DataFrame") -> None:
    from workbench.capture.summary import launches, percent

    passed, failed = rows[rows["status"] == "ok"], rows[rows["replayable"] & (rows["status"] != "ok")]
    if len(failed):
        print_table(["kernel", "launch", "status", "message"], failed[["kernel", "launch", "status", "message"]].values)
    print(f"{launches(len(passed))} replayed to the recorded outputs: {percent(passed['share'].sum())} of the time.")
