"""Writes a report's folder: each notebook's executed copy, page and plots, and one index."""

import itertools
import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

import nbformat

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.keys import key_of
from workbench.present.page_output import PAGE_TYPE
from workbench.present.reports import pages
from workbench.present.reports.notebooks import Notebook, reading_order
from workbench.present.reports.pages import Summary
from workbench.present.reports.running import Executed, execute
from workbench.present.reports.stills import plots_of, replace_widgets, rich_outputs, shorten_warnings

# In an executed notebook's metadata, from where the index is made.
_SUMMARY_KEY = "workbench_report"


def page_names(notebooks: Sequence[Notebook], folder: Path) -> list[str]:
    """Names each notebook's page after its file, with a number if another notebook's page has that name.

    It raises if a name is taken by a file that no report wrote.
    """
    files = sorted(folder.glob("*.ipynb"))
    owners = {file.stem.casefold(): summary.notebook_key for file in files if (summary := _summary_in(file))}
    names = []
    for notebook in notebooks:
        key, stem = _key_of(notebook, folder), notebook.path.stem
        candidates = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        name = next(
            each for each in candidates if each.casefold() != "index" and owners.get(each.casefold(), "") in ("", key)
        )
        owners[name.casefold()] = key
        _require_free(notebook, name, folder)
        names.append(name)
    return names


def _key_of(notebook: Notebook, folder: Path) -> str:
    """Identifies a notebook by its path from the report, so that moving both together changes nothing."""
    return "bundled" if notebook.bundled else key_of(os.path.relpath(notebook.path.resolve(), folder.resolve()))[:12]


def _require_free(notebook: Notebook, name: str, folder: Path) -> None:
    copy = folder / f"{name}.ipynb"
    taken = [copy] if copy.exists() and (copy.samefile(notebook.path) or not _summary_in(copy)) else []
    for page in (folder / f"{name}.html", folder / "index.html"):
        if page.exists() and pages.SIGNATURE.encode() not in page.read_bytes():
            taken.append(page)
    if taken:
        raise WorkbenchError(f"The report would overwrite '{taken[0]}'. Choose another folder with --out.")


def write_report(notebook: Notebook, name: str, folder: Path, words: Mapping[str, str], *, timeout_s: int) -> Summary:
    """Runs a notebook and writes NAME.ipynb, NAME.html, and each plot as plots/NAME-N.png and .svg, even if it fails.

    It gets the parameters in `words` that it declares. A bundled one runs in `folder`, and a user's in its own.
    """
    (folder / "plots").mkdir(parents=True, exist_ok=True)
    home = folder if notebook.bundled else notebook.path.parent
    try:
        given = notebook.values_from(words)
        executed = execute(notebook.read(), given, folder=home, timeout_s=timeout_s)
    except WorkbenchError as error:
        given, executed = {}, Executed(nbformat.v4.new_notebook(), str(error))
    content = executed.content
    replace_widgets(content)
    shorten_warnings(content)
    findings, advice = pages.headline_of(content)
    summary = Summary(
        name=name,
        title=pages.title_of(content) or name,
        made_at=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        findings=findings,
        advice=advice,
        stored_since=pages.stored_since(content),
        notebook_key=_key_of(notebook, folder),
        drivers=executed.drivers,
        parameters={name: repr(value) for name, value in given.items()},
        failure=executed.failure,
    )
    page = pages.notebook_page(content, summary, pictures_in=home)
    for output in rich_outputs(content):
        output.data.pop(PAGE_TYPE, None)
    content.metadata[_SUMMARY_KEY] = asdict(summary)
    _replace_plots(plots_of(content), folder, name)
    nbformat.write(content, folder / f"{name}.ipynb")
    (folder / f"{name}.html").write_text(page, encoding="utf-8")
    return summary


def write_index(folder: Path) -> Path:
    """Writes the index of every page in the folder, those of earlier reports too."""
    files = sorted(folder.glob("*.ipynb"), key=reading_order)
    summaries = [summary for file in files if (summary := _summary_in(file)) and summary.name == file.stem]
    summaries = [each for each in summaries if (folder / f"{each.name}.html").exists()]
    (folder / "index.html").write_text(pages.index_page(summaries), encoding="utf-8")
    return folder / "index.html"


def _replace_plots(plots: list[dict[str, bytes]], folder: Path, name: str) -> None:
    """Deletes only the files that hold the earlier report's own plots. New ones skip the numbers of any others."""
    copy = folder / f"{name}.ipynb"
    earlier = (
        {data for files in plots_of(nbformat.read(copy, 4)) for data in files.values()} if copy.exists() else set()
    )
    taken = set()
    for file in list((folder / "plots").iterdir()):
        if numbered := re.fullmatch(rf"{re.escape(name)}-(\d+)\.(png|svg)", file.name):
            if file.is_file() and file.read_bytes() in earlier:
                file.unlink()
            else:
                taken.add(int(numbered[1]))
    for number, files in zip((each for each in itertools.count(1) if each not in taken), plots, strict=False):
        for suffix, data in files.items():
            (folder / "plots" / f"{name}-{number}.{suffix}").write_bytes(data)


def _summary_in(file: Path) -> Summary | None:
    with suppress(ValueError, KeyError, TypeError):
        return Summary(**json.loads(file.read_bytes())["metadata"][_SUMMARY_KEY])
    return None
