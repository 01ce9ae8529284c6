"""Makes HTML pages that need no other file and no network."""

import base64
import copy
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import nbformat
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter

from workbench.present.figures.style import STORED_KEY
from workbench.present.findings import ADVICE_KEY, METADATA_KEY
from workbench.present.page_output import PAGE_TYPE
from workbench.present.reports.stills import rich_outputs

# In the head of every page, so that a report can tell its own files from a user's.
SIGNATURE = '<meta name="generator" content="kernel-workbench">'

_TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"), autoescape=True)
_TEMPLATES.globals["signature"] = SIGNATURE
_TEMPLATES.filters["base64"] = lambda text: base64.b64encode(text.encode()).decode()
_FOLDED_CODE = """{% extends "classic/base.html.j2" %}
{% block input_group %}<details class="code"><summary>Code</summary>{{ super() }}</details>{% endblock %}"""
_LINK_TO_A_FILE = re.compile(r'<a href="(?!#|\w+:)[^"]*"[^>]*>(.*?)</a>', re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What the index shows of a notebook. It is kept in the executed notebook's metadata."""

    name: str
    title: str
    made_at: str
    findings: list[str] = field(default_factory=list)
    drivers: dict[str, str] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)
    failure: str = ""
    advice: str = ""
    stored_since: str = ""
    """The day of the oldest timing that was reused from the store."""
    notebook_key: str = ""
    """Tells notebooks of one name apart."""


def title_of(content: NotebookNode) -> str | None:
    text = "\n".join(cell.source for cell in content.cells if cell.cell_type == "markdown")
    heading = re.search(r"^# +(.+)", text, re.MULTILINE)
    return heading[1].replace("`", "").strip() if heading else None


def headline_of(content: NotebookNode) -> tuple[list[str], str]:
    """Returns the sentences and advice of the first `findings`, or else the title of the first workbench figure."""
    if first := _first_findings(content):
        return first.metadata[METADATA_KEY], first.metadata.get(ADVICE_KEY, "")
    titles = (output.data.get("text/plain", "<") for output in rich_outputs(content) if "image/png" in output.data)
    return [" ".join(title.split()) for title in titles if not title.startswith("<")][:1], ""


def stored_since(content: NotebookNode) -> str:
    return min(filter(None, (output.metadata.get(STORED_KEY) for output in rich_outputs(content))), default="")


def _first_findings(content: NotebookNode) -> NotebookNode | None:
    return next((output for output in rich_outputs(content) if output.metadata.get(METADATA_KEY)), None)


def _put_answer_first(content: NotebookNode) -> None:
    """Moves the first `findings` to just under the title, or to the top if the notebook doesn't start with one."""
    if (answer := _first_findings(content)) is None:
        return
    for cell in content.cells:
        if "outputs" in cell:
            cell.outputs = [output for output in cell.outputs if output is not answer]
    opening = [nbformat.v4.new_code_cell(outputs=[answer], metadata={"transient": {"remove_source": True}})]
    first = next(cell for cell in content.cells if cell.cell_type == "markdown" or cell is content.cells[-1])
    if first.cell_type == "markdown" and first.source.lstrip().startswith("# "):
        title, _, first.source = first.source.lstrip().partition("\n")
        opening.insert(0, nbformat.v4.new_markdown_cell(title))
    content.cells[:0] = opening


def _join_silent_cells(content: NotebookNode) -> None:
    """Joins a Python cell that shows nothing to the one after it, so that they share one fold."""
    for cell, following in list(itertools.pairwise(content.cells)):
        is_plain = all(each.cell_type == "code" and not each.source.startswith("%%") for each in (cell, following))
        if is_plain and not cell.outputs:
            following.source = f"{cell.source}\n\n{following.source}"
            content.cells.remove(cell)


def notebook_page(content: NotebookNode, summary: Summary, *, pictures_in: Path) -> str:
    content = copy.deepcopy(content)
    _put_answer_first(content)
    _join_silent_cells(content)
    for output in rich_outputs(content):
        if "image/svg+xml" in output.data and "text/html" not in output.data:
            whole = {"values": [], "title": output.data.get("text/plain", ""), "panels": [output.data["image/svg+xml"]]}
            form = output.data.get(PAGE_TYPE, {"choices": [whole]})
            output.data = {"text/html": _TEMPLATES.get_template("figure.html").render(form)}
    exporter = HTMLExporter(
        template_name="basic",
        raw_template=_FOLDED_CODE,
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
        embed_images=True,
    )
    body, _ = exporter.from_notebook_node(content, {"metadata": {"path": str(pictures_in)}})
    body = _LINK_TO_A_FILE.sub(r"\1", body)  # the page may be sent on without the notebook's neighbours
    colours = HtmlFormatter(nobackground=True).get_style_defs(".highlight")
    return _TEMPLATES.get_template("notebook.html").render(summary=summary, body=body, code_colours=colours)


def index_page(summaries: Sequence[Summary]) -> str:
    return _TEMPLATES.get_template("index.html").render(summaries=summaries)
