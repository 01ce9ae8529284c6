"""HTML pages that need no other file and no network."""

import base64
import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter

from workbench.present.controls import CAPTION_KEY
from workbench.present.findings import METADATA_KEY
from workbench.present.reports.stills import rich_outputs

# In the head of every page, so that a report can tell its own files from a user's.
SIGNATURE = '<meta name="generator" content="kernel-workbench">'

_TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"), autoescape=True)
_TEMPLATES.globals["signature"] = SIGNATURE


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What the index says of a notebook."""

    name: str
    title: str
    made_at: str
    findings: list[str] = field(default_factory=list)
    drivers: dict[str, str] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)
    failure: str = ""


def title_of(content: NotebookNode) -> str | None:
    text = "\n".join(cell.source for cell in content.cells if cell.cell_type == "markdown")
    heading = re.search(r"^# +(.+)", text, re.MULTILINE)
    return heading[1].replace("`", "").strip() if heading else None


def headline_of(content: NotebookNode) -> list[str]:
    """The first `findings`, or else the title of the first of our figures."""
    outputs = rich_outputs(content)
    stated = [output.metadata[METADATA_KEY] for output in outputs if output.metadata.get(METADATA_KEY)]
    titles = (output.data.get("text/plain", "<") for output in outputs if "image/png" in output.data)
    return next(iter(stated), None) or [" ".join(title.split()) for title in titles if not title.startswith("<")][:1]


def notebook_page(content: NotebookNode, summary: Summary, *, pictures_in: Path) -> str:
    content = copy.deepcopy(content)
    for output in rich_outputs(content):
        if "image/svg+xml" in output.data and "text/html" not in output.data:
            picture = base64.b64encode(output.data["image/svg+xml"].encode()).decode()
            facts = {"title": output.data.get("text/plain", ""), "caption": output.metadata.get(CAPTION_KEY)}
            output.data = {"text/html": _TEMPLATES.get_template("figure.html").render(picture=picture, **facts)}
    exporter = HTMLExporter(
        template_name="basic",
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
        embed_images=True,
    )
    body, _ = exporter.from_notebook_node(content, {"metadata": {"path": str(pictures_in)}})
    colours = HtmlFormatter(nobackground=True).get_style_defs(".highlight")
    return _TEMPLATES.get_template("notebook.html").render(summary=summary, body=body, code_colours=colours)


def index_page(summaries: Sequence[Summary]) -> str:
    return _TEMPLATES.get_template("index.html").render(summaries=summaries)
