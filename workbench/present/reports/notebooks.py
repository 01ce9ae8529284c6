"""Finds and reads the notebooks that a report is asked for."""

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
from workbench.present.commands.options import parse_value

_TEXT = re.compile(r""": *str\b|= *[rf]?["']""")


@dataclass(frozen=True)
class Notebook:
    path: Path
    bundled: bool

    def read(self) -> NotebookNode:
        """Reads it in the current format, with the outputs of earlier runs removed."""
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
        return set(self._declarations())

    def values_from(self, words: Mapping[str, str]) -> dict[str, Any]:
        """Converts the command line's words for the parameters that it declares. One declared as text stays text."""
        declared = self._declarations()
        return {
            name: word if word != "None" and _TEXT.match(declared[name]) else parse_value(word)
            for name, word in words.items()
            if name in declared
        }

    def _declarations(self) -> dict[str, str]:
        """Returns what follows each parameter's name. papermill's own reader skips a line with two equals signs."""
        cells = (cell for cell in self.read().cells if "parameters" in cell.metadata.get("tags", ()))
        return {
            name: rest for cell in cells for name, rest in re.findall(r"^(\w+) *([:=].*)", cell.source, re.MULTILINE)
        }


def _clear(content: NotebookNode) -> None:
    for cell in content.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    for name in ("widgets", "kernelspec"):
        content.metadata.pop(name, None)


def find_notebooks(names: Sequence[str]) -> list[Notebook]:
    """Finds notebooks by a bundled one's name or an `.ipynb` file's path. With no names, it lists all bundled ones."""
    bundled = {file.stem: file for file in sorted(NOTEBOOKS.glob("*.ipynb"), key=reading_order)}
    found: list[Notebook] = []
    for name in names or bundled:
        path = Path(name).expanduser().absolute()
        if name not in bundled and not (path.suffix.lower() == ".ipynb" and path.is_file()):
            raise WorkbenchError(f"There is no notebook '{name}'. Give an .ipynb file, or one of {', '.join(bundled)}.")
        found.append(Notebook(bundled.get(name, path), name in bundled))
    return list(dict.fromkeys(found))


def reading_order(file: Path) -> tuple[bool, str]:
    return file.stem != "tour", file.stem.casefold()


def require_known(parameters: Mapping[str, Any], notebooks: Sequence[Notebook]) -> None:
    """Refuses a parameter that no notebook declares. A misspelt one would otherwise be ignored."""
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
