"""Every bundled notebook, as a user runs it."""

import ast
import importlib
import inspect
import json
import re
import sys
from pathlib import Path

import nbformat
import pytest

import workbench as wb
from workbench.kernel.bundled import NOTEBOOKS
from workbench.operators.catalog import operator_names
from workbench.operators.real_openvino import steps as real_openvino
from workbench.present.reports.notebooks import Notebook

LAYOUT = """() => ({
    opening: document.body.innerText,
    width: document.documentElement.scrollWidth,
    scale: Math.min(...[...document.images].filter(each => each.offsetParent)
        .map(each => each.width / each.naturalWidth)),
})"""
each_notebook = pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)


@each_notebook
def test_it_has_parameters_and_neither_outputs_nor_plotting_code(path):
    cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    assert {"device", "quick", "store"} <= Notebook(path, bundled=True).parameter_names()
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    assert not any(re.search(r"matplotlib|\.plot[(.]", cell.source) for cell in cells)


@pytest.mark.parametrize("name", operator_names())
def test_its_steps_are_those_that_make_the_recorded_runs(name):
    """Otherwise live and recorded rows would stand side by side without being the same measurement."""

    def steps(text):
        plain = re.sub(r": dict\[str, Any\] =", " =", text)
        functions = [node for node in ast.walk(ast.parse(plain)) if isinstance(node, ast.FunctionDef)]
        for function in functions:
            function.returns = None
            for argument in filter(None, [*function.args.args, function.args.kwarg]):
                argument.annotation = None
        return set(map(ast.unparse, functions))

    cells = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4).cells
    shown = steps("\n".join(cell.source for cell in cells if cell.cell_type == "code"))
    assert shown and shown <= steps(inspect.getsource(importlib.import_module(f"workbench.operators.{name}.study")))


def test_a_whole_study_runs_in_one_call():
    gains = wb.study("max_pool", device="native", quick=True)["gains"]
    assert set(gains[gains["origin"].str.startswith("live")]["method"]) == {"5x5 direct", "5x5 separable", "fused"}


def test_without_openvino_its_sections_say_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    for name in ("softmax", "fully_connected"):
        shown = []
        section = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4).cells[-1].source
        exec(section, {"real_openvino": real_openvino, "wb": wb, "display": shown.extend})
        assert len(shown) == 1 and "pip install openvino" in shown[0]


@each_notebook
def test_its_quick_report(path, command, page):
    status, printed = command("report", path.stem, "--quick")
    assert status == 0, printed
    executed = json.loads(Path("report", path.name).read_text(encoding="utf-8"))
    summary = executed["metadata"]["workbench_report"]
    assert summary["title"].endswith("?") and summary["advice"] and "Run the cells" not in summary["findings"][0]
    outputs = [output for cell in executed["cells"] for output in cell.get("outputs", ())]
    complaints = ["".join(output["text"]) for output in outputs if output.get("name") == "stderr"]
    assert not [text for text in complaints if "measured under load" not in text]  # as it is, among other tests
    pictures, drawings = (sorted(file.stem for file in Path("report/plots").glob(kind)) for kind in ("*.png", "*.svg"))
    assert pictures == drawings != []
    assert Path("report", f"{path.stem}.html").read_text(encoding="utf-8").count("<figure>") == len(pictures)
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(Path("report", f"{path.stem}.html").absolute().as_uri())
        seen = page.evaluate(LAYOUT)
        assert seen["opening"].split()[:12] == " ".join([summary["title"], *summary["findings"]]).split()[:12]
        assert seen["width"] <= width
        assert seen["scale"] * 12 >= 9, "labels of 12 px shrink to under 9"
