"""`workbench record`."""

from pathlib import Path
from typing import Annotated

import typer

from workbench.present.commands import options


def record(
    operators: Annotated[list[str], typer.Argument(help="The operators whose studies to run.")],
    device: options.DeviceName = None,
    quick: options.Quick = False,
    out: Annotated[Path, typer.Option(help="The folder of recorded results.")] = Path("results/reference"),
) -> None:
    """Run an operator's study afresh, and write the file that notebooks show as a recorded run."""
    from workbench.devices.discovery import find_device
    from workbench.operators.catalog import find_operator
    from workbench.scoreboard.recordings import record_study

    for name in operators:
        print(record_study(find_operator(name), find_device(device), out, quick=quick))
