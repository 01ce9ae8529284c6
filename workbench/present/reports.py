"""Running notebooks headless, and writing what they show as pages and plots."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbconvert import HTMLExporter

from workbench.model.bundled import NOTEBOOKS
from workbench.model.errors import WorkbenchError

_WIDGET = "application/vnd.jupyter.widget-view+json"


def find_notebooks(names: Sequence[str]) -> list[Path]:
    """The bundled notebooks of these names: all of them for none."""
    bundled = {file.stem: file for file in sorted(NOTEBOOKS.glob("*.ipynb"))}
    for name in names:
        if name not in bundled:
            raise WorkbenchError(f"There is no notebook '{name}': the choices are {', '.join(bundled)}.")
    return [bundled[name] for name in names or bundled]


def write_report(notebook: Path, folder: Path, parameters: Mapping[str, Any]) -> None:
    """Writes NAME.ipynb, NAME.html, and each plot as plots/NAME-N.png and .svg."""
    executed = folder / notebook.name
    (folder / "plots").mkdir(parents=True, exist_ok=True)
    try:
        papermill.execute_notebook(notebook, executed, dict(parameters), cwd=folder, progress_bar=False)
    except papermill.PapermillExecutionError as error:
        raise WorkbenchError(f"{notebook.stem} failed in cell {error.exec_count}: {error.evalue}") from None
    content = nbformat.read(executed, as_version=4)
    content.metadata.pop("widgets", None)
    outputs = [output["data"] for cell in content.cells for output in cell.get("outputs", ()) if "data" in output]
    for data in outputs:
        data.pop(_WIDGET, None)
    for number, data in enumerate((data for data in outputs if "image/svg+xml" in data), start=1):
        stem = folder / "plots" / f"{notebook.stem}-{number}"
        Path(f"{stem}.png").write_bytes(base64.b64decode(data["image/png"]))
        Path(f"{stem}.svg").write_text(data.pop("image/svg+xml"), encoding="utf-8")
    executed.with_suffix(".html").write_text(HTMLExporter().from_notebook_node(content)[0], encoding="utf-8")
