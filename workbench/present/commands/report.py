"""`workbench report`."""

from pathlib import Path
from typing import Annotated

import typer

from workbench.present.commands import options


def report(
    names: Annotated[list[str] | None, typer.Argument(help="Notebooks to run: all if none is named.")] = None,
    quick: options.Quick = False,
    out: Annotated[Path, typer.Option(help="Where the notebooks, pages and plots go.")] = Path("report"),
) -> None:
    """Run notebooks headless, and write them with HTML pages and every plot as PNG and SVG."""
    from workbench.present.reports import find_notebooks, write_report

    for notebook in find_notebooks(names or []):
        write_report(notebook, out.absolute(), {"quick": quick})
        print(out / f"{notebook.stem}.html")
