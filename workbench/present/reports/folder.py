"""A report's folder: for each notebook its executed copy, its page and its plots, and one index."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import nbformat

from workbench.kernel.errors import WorkbenchError
from workbench.present.reports import pages
from workbench.present.reports.notebooks import Notebook, reading_order
from workbench.present.reports.pages import Summary
from workbench.present.reports.running import Executed, execute
from workbench.present.reports.stills import plots_of, replace_widgets

# In an executed notebook's metadata, from where the index is made.
_SUMMARY_KEY = "workbench_report"


def require_free(notebook: Notebook, folder: Path) -> None:
    """A report replaces only what a report wrote."""
    copy = folder / f"{notebook.name}.ipynb"
    taken = [copy] if copy.exists() and (copy.samefile(notebook.path) or not _summary_in(copy)) else []
    for page in (folder / f"{notebook.name}.html", folder / "index.html"):
        if page.exists() and pages.SIGNATURE.encode() not in page.read_bytes():
            taken.append(page)
    if taken:
        raise WorkbenchError(f"The report would overwrite '{taken[0]}'. Choose another folder with --out.")


def write_report(notebook: Notebook, folder: Path, parameters: Mapping[str, Any], *, timeout_s: int) -> Summary:
    """Writes NAME.ipynb, NAME.html, and each plot as plots/NAME-N.png and .svg, even if the notebook fails.

    It gets those parameters that it declares. A bundled one runs in `folder`, and a user's where it lies.
    """
    (folder / "plots").mkdir(parents=True, exist_ok=True)
    home = folder if notebook.bundled else notebook.path.parent
    try:
        declared = notebook.parameter_names()
        given = {name: value for name, value in parameters.items() if name in declared}
        executed = execute(notebook.read(), given, folder=home, timeout_s=timeout_s)
    except WorkbenchError as error:
        given, executed = {}, Executed(nbformat.v4.new_notebook(), str(error))
    content = executed.content
    replace_widgets(content)
    summary = Summary(
        name=notebook.name,
        title=pages.title_of(content) or notebook.name,
        made_at=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        findings=pages.headline_of(content),
        drivers=executed.drivers,
        parameters={name: repr(value) for name, value in given.items()},
        failure=executed.failure,
    )
    content.metadata[_SUMMARY_KEY] = asdict(summary)
    nbformat.write(content, folder / f"{notebook.name}.ipynb")
    _write_plots(plots_of(content), folder / "plots", notebook.name)
    page = pages.notebook_page(content, summary, pictures_in=home)
    (folder / f"{notebook.name}.html").write_text(page, encoding="utf-8")
    return summary


def write_index(folder: Path) -> Path:
    """Lists every report in the folder, earlier ones too."""
    files = sorted(folder.glob("*.ipynb"), key=reading_order)
    summaries = [summary for file in files if (summary := _summary_in(file)) and summary.name == file.stem]
    (folder / "index.html").write_text(pages.index_page(summaries), encoding="utf-8")
    return folder / "index.html"


def _write_plots(plots: list[dict[str, bytes]], folder: Path, name: str) -> None:
    for earlier in folder.iterdir():
        if re.fullmatch(rf"{re.escape(name)}-\d+\.(png|svg)", earlier.name):
            earlier.unlink()
    for number, files in enumerate(plots, start=1):
        for suffix, data in files.items():
            (folder / f"{name}-{number}.{suffix}").write_bytes(data)


def _summary_in(file: Path) -> Summary | None:
    with suppress(ValueError, KeyError, TypeError):
        return Summary(**json.loads(file.read_bytes())["metadata"][_SUMMARY_KEY])
    return None
