"""`workbench report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from workbench.kernel.errors import WorkbenchError
from workbench.present.commands import options

# Typer has no repeated option of two values, so `-p NAME VALUE` must reach the arguments as it is.
REPORT_SETTINGS = {"ignore_unknown_options": True}


def report(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NOTEBOOK]... [-p NAME VALUE]...",
            help="Bundled notebooks by name, or .ipynb files: all bundled ones if none is named. "
            "-p sets a parameter, as in -p device cpu.",
        ),
    ] = None,
    quick: options.Quick = False,
    out: Annotated[Path, typer.Option(help="Where the notebooks, pages and plots go.")] = Path("report"),
    timeout: Annotated[int, typer.Option(min=1, help="Seconds for one cell.")] = 3600,
) -> None:
    """Run notebooks headless, and write them with HTML pages, an index, and every plot as PNG and SVG."""
    from workbench.present.reports.folder import page_names, write_index, write_report
    from workbench.present.reports.notebooks import find_notebooks, require_known

    names, parameters = _split(words or [])
    notebooks = find_notebooks(names)
    require_known(parameters, notebooks)
    pages = page_names(notebooks, out)
    if quick:
        parameters.setdefault("quick", "True")
    failed = []
    for notebook, name in zip(notebooks, pages, strict=True):
        try:
            summary = write_report(notebook, name, out.absolute(), parameters, timeout_s=timeout)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"Stopped in {name}. The pages before it are in '{out}'.") from None
        write_index(out)
        print(out / f"{name}.html", flush=True)
        if summary.failure:
            failed.append(name)
            print(f"{name} failed: {summary.failure}", file=sys.stderr)
    print(out / "index.html")
    if failed:
        raise WorkbenchError(f"{len(failed)} of {len(notebooks)} notebooks failed: {', '.join(failed)}.")


def _split(words: list[str]) -> tuple[list[str], dict[str, str]]:
    names, parameters = [], {}
    rest = iter(words)
    for word in rest:
        if word in ("-p", "--parameters"):
            name, value = next(rest, None), next(rest, None)
            if name is None or value is None:
                raise WorkbenchError("-p takes a name and a value, as in -p device cpu.")
            parameters[name] = value
        elif word.startswith("-"):
            raise WorkbenchError(f"There is no option {word}. See workbench report --help.")
        else:
            names.append(word)
    return names, parameters
