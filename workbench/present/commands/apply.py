"""`workbench apply`. It prints to standard error, so that standard output is the application's alone."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

import workbench as wb
from workbench.present.commands.tables import print_table


def apply(
    folder: Annotated[Path, typer.Argument(help="A capture that `workbench tune` has tuned.")],
    command: Annotated[list[str], typer.Argument(help="After --, the application and its arguments.")],
    pairs: Annotated[
        int,
        typer.Option(min=0, help="Also time this many runs with and without the changes, 6 or more, for a verdict."),
    ] = 0,
) -> None:
    """Run an OpenCL application with a capture's winners. The exit status is the application's."""
    applied = wb.Capture(folder).apply(command, pairs=pairs)
    with redirect_stdout(sys.stderr):
        if len(frame := applied.frame):
            print_table(list(frame), frame.assign(launch=frame["launch"].str[:8]).itertuples(index=False))
        print(repr(applied))
    raise typer.Exit(applied.exit_status)
