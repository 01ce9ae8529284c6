import html
import json
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest

import workbench as wb
from workbench.present import copies
from workbench.present.reports.notebooks import Notebook

STUDY = """
import ipywidgets, matplotlib.pyplot as plt, pandas as pd
import workbench as wb
from workbench.devices.session import DeviceSession

DeviceSession(wb.Device("A <b>card", "gpu", "driver 7", "opencl"))
display(wb.findings(f"<script>{label} {size + 1} {quick} {open('beside.txt').read()}"))
display(wb.explore(pd.DataFrame({"WG": [1, 2], "status": "ok", "time_ms": [2.0, 1.0]})))
with (area := ipywidgets.Output()):
    print("in a", "widget")
display(ipywidgets.VBox([area]))
__import__("warnings").warn("a " + "caution")
plt.plot([1, 2]);
"""


def test_a_report_of_a_users_notebooks_goes_on_past_failures(write, write_notebook):
    write("my {work}/beside.txt", "nearby")
    write("torn.ipynb", '{"cells": [')
    write("out {1}/plots/mine #1-9.png", "the user's own")
    failing = ("print('got', 'here', repr(rev))", "raise ValueError('<i>no')")
    raises = write_notebook("raises.ipynb", *failing, parameters="rev = None")
    exits = write_notebook("exits.ipynb", "import sys; sys.exit()", "1")
    dies = write_notebook("dies.ipynb", "import os; os._exit(1)")
    parameters = "label = ''\nsize = 0\nquick = False"
    mine = write_notebook("my {work}/mine #1.ipynb", "# My `study`", STUDY, parameters=parameters)
    before = mine.read_bytes()

    settings = ["-p", "label", 'a "b"', "-p", "size", "-3", "-p", "rev", "1234e56", "--quick", "--out", "out {1}"]
    arguments = [sys.executable, "-m", "workbench", "report", "torn.ipynb", raises, exits, dies, mine, *settings]
    ended = subprocess.run(arguments, capture_output=True, text=True)

    printed = ended.stderr
    assert ended.returncode == 2
    assert "Traceback" not in printed
    assert "4 of 5 notebooks failed: torn, raises, exits, dies" in printed
    assert "raises failed: code cell 3 raised ValueError: <i>no" in printed
    assert "encryption" not in printed
    assert mine.read_bytes() == before
    pages = {file.stem: file.read_text() for file in Path("out {1}").glob("*.html")}
    for expected in ("&lt;script&gt;a &#34;b&#34; -2 True nearby", "A &lt;b&gt;card", "driver 7", "process died"):
        assert expected in pages["index"]
    assert '<a href="mine%20%231.html">My study</a>' in pages["index"]
    assert "got here '1234e56'" in html.unescape(pages["raises"])
    assert "in a widget" in pages["mine #1"]
    assert re.search(r">\s*UserWarning: a caution\s*<", pages["mine #1"])
    assert 'alt="WG=2 leads at 1 ms' in pages["mine #1"]
    assert not any(re.search(r"(src|href)=.(https?:)?//|@import", page) for page in pages.values())
    plots = {file.name for file in Path("out {1}/plots").iterdir()}
    assert plots == {f"mine #1-{number}.{kind}" for number in (1, 2) for kind in ("png", "svg")} | {"mine #1-9.png"}
    executed = Path("out {1}/mine #1.ipynb").read_text()
    assert "widget-view" not in executed
    assert "DEVICES_USED" not in executed


def test_a_rerun_replaces_only_its_own_page_and_plots(command, write, write_notebook):
    picture = "display({{'image/svg+xml': '<svg>{}</svg>'}}, raw=True)".format
    first, second = write_notebook("a/study.ipynb", picture("a"), picture("old")), write("b/study.ipynb", "{")
    command("report", first)
    write("report/plots/study-1.svg", "edited")
    command("report", second)
    command("report", write_notebook("a/study.ipynb", picture("new")))
    assert re.findall(r'href="(.+).html"', Path("report/index.html").read_text()) == ["study", "study-2"]
    plots = {file.name: file.read_text() for file in Path("report/plots").iterdir()}
    assert plots == {"study-1.svg": "edited", "study-2.svg": "<svg>new</svg>"}


def test_a_parameter_that_is_declared_as_text_stays_text(write_notebook):
    notebook = Notebook(write_notebook("n.ipynb", parameters="a = 'x'\nb: str = None\nc = 1.0\nd = 'y'"), bundled=False)
    assert notebook.values_from({"a": "123", "b": "1.10", "c": "1e-3", "d": "None"}) == {
        "a": "123",
        "b": "1.10",
        "c": 0.001,
        "d": None,
    }


def test_a_cell_that_hangs_is_stopped_and_earlier_reports_stay_listed(command, write, write_notebook):
    command("report", write("torn.ipynb", "{"))
    status, printed = command("report", write_notebook("hangs.ipynb", "import time; time.sleep(600)"), "--timeout", 1)
    assert (status, "ran for over 1 s" in printed) == (2, True)
    assert re.findall(r'href="(\w+).html"', Path("report/index.html").read_text()) == ["hangs", "torn"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["tuor"], "no notebook 'tuor'"),
        (["tour", "-p", "devise", "cpu"], "has the parameter 'devise'"),
        (["tour", "-p", "device"], "a name and a value"),
        (["tour", "--quik"], "no option --quik"),
        (["tour.ipynb", "--out", "."], "would overwrite"),
        (["tour", "--out", "."], "would overwrite"),
        (["tour", "--out", "site"], "would overwrite"),
    ],
)
def test_bad_requests_are_refused_before_anything_runs(command, write, write_notebook, arguments, cause):
    files = {file: file.read_bytes() for file in (write_notebook("tour.ipynb", "1"), write("site/index.html", "mine"))}
    status, printed = command("report", *arguments)
    assert (status, cause in printed) == (2, True)
    assert {file.absolute(): file.read_bytes() for file in Path().rglob("*.*")} == files


def test_a_notebook_saved_on_windows_or_long_ago_reads_the_same(write_notebook):
    path = write_notebook("old.ipynb", "print('é')", parameters="size: int = 1  # as in n=4")
    document = json.loads(path.read_bytes()) | {"nbformat_minor": 2, "metadata": {}}
    for cell in document["cells"]:
        del cell["id"]
    path.write_text(json.dumps(document, indent=1, ensure_ascii=False), encoding="utf-8-sig", newline="\r\n")
    notebook = Notebook(path, bundled=False)
    assert (notebook.parameter_names(), notebook.read().cells[1].source) == ({"size"}, "print('é')")
    nbformat.validate(notebook.read())


def test_without_a_gpu_a_study_says_so_and_shows_the_recording(monkeypatch, capsys):
    recording = {"gains": pd.DataFrame({"origin": ["recorded: A GPU"]})}
    monkeypatch.setattr(wb, "recorded", lambda _: recording)
    monkeypatch.setattr(wb, "devices", list)
    assert wb.study("softmax", device="gpu") is recording
    assert "no GPU" in capsys.readouterr().out


def test_without_a_gpu_a_notebooks_steps_are_not_run():
    if any(device.is_gpu for device in wb.devices()):
        pytest.skip("this machine has a GPU")
    study = wb.Study("softmax", "gpu")
    assert study.measure("gains", lambda: 1 / 0)["origin"].str.startswith("recorded").all()
    assert "no GPU" in study._repr_html_()


def test_lab_refreshes_only_the_copies_that_were_never_edited(write, write_notebook, monkeypatch, tmp_path):
    names = ("ran", "edited", "current", "other")
    monkeypatch.setattr(copies, "NOTEBOOKS", tmp_path / "bundled")
    for name in names:
        write_notebook(f"bundled/{name}.ipynb", "1")
    write("mine/other.ipynb", "not a notebook")
    assert copies.copy_notebooks(Path("mine")) == []
    for name, source in {"ran": "1", "edited": "1 + 1", "current": "1 + 1"}.items():
        content = nbformat.read(f"mine/{name}.ipynb", 4)
        content.cells[0].update(source=source, outputs=[nbformat.v4.new_output("stream", text="kept")])
        nbformat.write(content, f"mine/{name}.ipynb")
    for name in set(names) - {"current"}:
        write_notebook(f"bundled/{name}.ipynb", "2")

    notes = copies.copy_notebooks(Path("mine"))
    assert [re.findall(r"\S+\.ipynb", note) for note in notes] == [
        ["ran.ipynb"],
        ["previous/ran-1.ipynb"],
        ["edited.ipynb"],
    ]
    assert [nbformat.read(f"mine/{name}.ipynb", 4).cells[0].source for name in names[:3]] == ["2", "1 + 1", "1 + 1"]
    assert "kept" in Path("mine/previous/ran-1.ipynb").read_text()
    assert Path("mine/other.ipynb").read_text() == "not a notebook"
