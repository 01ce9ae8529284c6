"""Makes an executed notebook's outputs stand without Python behind them."""

import base64
import re
from collections.abc import Iterator
from typing import Any

import nbformat
from nbformat import NotebookNode

_VIEW = "application/vnd.jupyter.widget-view+json"
_STATE = "application/vnd.jupyter.widget-state+json"
_REFERENCE = "IPY_MODEL_"
_WARNING = re.compile(r"^/.*?:\d+: (\w*Warning: .*)(\n  .*)?", re.MULTILINE)


def replace_widgets(content: NotebookNode) -> None:
    """Replaces each widget by its picture, or else by what its `Output` areas hold."""
    models = content.metadata.pop("widgets", {}).get(_STATE, {}).get("state", {})

    def captured(model_id: str) -> Iterator[NotebookNode]:
        state = models.get(model_id, {}).get("state", {})
        yield from map(nbformat.from_dict, state.get("outputs", ()))
        for child in state.get("children", ()):
            yield from captured(child.removeprefix(_REFERENCE))

    def stills(output: NotebookNode) -> Iterator[NotebookNode]:
        view = output.get("data", {}).pop(_VIEW, None)
        if view is None or "image/png" in output.data:
            yield output
        else:
            yield from (still for each in captured(view["model_id"]) for still in stills(each))

    for cell in content.cells:
        if "outputs" in cell:
            shown = (output for output in cell.outputs if output.get("data", True))  # a progress bar ends empty
            cell.outputs = [still for output in shown for still in stills(output)]


def shorten_warnings(content: NotebookNode) -> None:
    """Takes the file and the line of code out of each warning. The file's path names the user's folders."""
    for output in (output for cell in content.cells for output in cell.get("outputs", ())):
        if output.get("name") == "stderr":
            output.text = _WARNING.sub(r"\1", output.text)


def rich_outputs(content: NotebookNode) -> list[NotebookNode]:
    return [output for cell in content.cells for output in cell.get("outputs", ()) if "data" in output]


def plots_of(content: NotebookNode) -> list[dict[str, bytes]]:
    """Returns each plot's file contents, by suffix."""
    readers: dict[str, tuple[str, Any]] = {"image/png": ("png", base64.b64decode), "image/svg+xml": ("svg", str.encode)}
    found = (
        {suffix: read(output.data[kind]) for kind, (suffix, read) in readers.items() if kind in output.data}
        for output in rich_outputs(content)
    )
    return list(filter(None, found))
