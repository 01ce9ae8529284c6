"""Every bundled notebook, as a user runs it."""

import json
import re
from pathlib import Path

import nbformat
import pytest

from workbench.kernel.bundled import NOTEBOOKS
from workbench.present.reports.notebooks import Notebook

each_notebook = pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)


@each_notebook
def test_it_has_parameters_and_neither_outputs_nor_plotting_code(path):
    cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    assert {"device", "quick", "store"} <= Notebook(path, bundled=True).parameter_names()
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    assert not any(re.search(r"matplotlib|\.plot[(.]", cell.source) for cell in cells)


@each_notebook
def test_its_quick_report(path, command):
    status, printed = command("report", path.stem, "--quick")
    assert status == 0, printed
    executed = json.loads(Path("report", path.name).read_text(encoding="utf-8"))
    assert executed["metadata"]["workbench_report"]["findings"]
    outputs = [output for cell in executed["cells"] for output in cell.get("outputs", ())]
    assert not [output["text"] for output in outputs if output.get("name") == "stderr"]
    pictures, drawings = (sorted(file.stem for file in Path("report/plots").glob(kind)) for kind in ("*.png", "*.svg"))
    assert pictures == drawings != []
    assert Path("report", f"{path.stem}.html").read_text(encoding="utf-8").count("<figure>") == len(pictures)
