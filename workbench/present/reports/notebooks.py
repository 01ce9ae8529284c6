"""Finding and reading the notebooks that a report is asked for."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from workbench.kernel.bundled import NOTEBOOKS
from workbench.kernel.errors import WorkbenchError


@dataclass(frozen=True)
class Notebook:
    path: Path
    bundled: bool

    @property
    def name(self) -> str:
        return self.path.stem

    def read(self) -> NotebookNode:
        """In the current format, and with nothing left of an earlier run."""
        try:
            with warnings.catch_warnings(action="ignore"):  # of cell ids that are missing, which it adds
                content = nbformat.reads(self.path.read_text(encoding="utf-8-sig"), as_version=4)
                content = nbformat.v4.upgrade(content)
                _clear(content)
                nbformat.validate(content)
        except Exception as error:  # nbformat raises whatever a wrong value in the file leads to
            reason = getattr(error, "strerror", None) or getattr(error, "message", None) or error
            raise WorkbenchError(f"Can't read '{self.path}' as a notebook: {str(reason)[:200]}") from None
        return content

    def parameter_names(self) -> set[str]:
        """papermill's own reader passes over a line with a second equals sign, even in its comment."""
        cells = (cell for cell in self.read().cells if "parameters" in cell.metadata.get("tags", ()))
        return {name for cell in cells for name in re.findall(r"^(\w+) *[:=]", cell.source, re.MULTILINE)}


def _clear(content: NotebookNode) -> None:
    for cell in content.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    for name in ("widgets", "kernelspec"):
        content.metadata.pop(name, None)


def find_notebooks(names: Sequence[str]) -> list[Notebook]:
    """Each is a bundled notebook's name or the path of an `.ipynb` file. For none, all that are bundled."""
    bundled = {file.stem: file for file in sorted(NOTEBOOKS.glob("*.ipynb"), key=reading_order)}
    found: dict[str, Notebook] = {}
    for name in names or bundled:
        path = Path(name).expanduser().absolute()
        if name not in bundled and not (path.suffix.lower() == ".ipynb" and path.is_file()):
            raise WorkbenchError(f"There is no notebook '{name}'. Give an .ipynb file, or one of {', '.join(bundled)}.")
        notebook = Notebook(bundled.get(name, path), name in bundled)
        if notebook.name.casefold() == "index" or found.setdefault(notebook.name.casefold(), notebook) != notebook:
            raise WorkbenchError(f"Two pages would be named {notebook.name}.html. Rename '{name}'.")
    return list(found.values())


def reading_order(file: Path) -> tuple[bool, str]:
    return file.stem != "tour", file.stem.casefold()


def require_known(parameters: Mapping[str, Any], notebooks: Sequence[Notebook]) -> None:
    """A misspelt parameter would otherwise do nothing, and leave a report of the defaults."""
    known: set[str] = set()
    for notebook in notebooks:
        try:
            known |= notebook.parameter_names()
        except WorkbenchError:
            continue  # named when its turn comes
    for name in parameters:
        if name not in known:
            listed = f"They have {', '.join(sorted(known))}" if known else "Declare it in a cell tagged 'parameters'"
            raise WorkbenchError(f"None of these notebooks has the parameter '{name}'. {listed}.")
