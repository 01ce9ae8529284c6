"""The widgets in `workbench lab`, and a page opened from disk, in Chromium.

They need Playwright and the system package chromium.
"""

import json
import os
import re
import subprocess
import sys
import time
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

PATIENCE_S = 120

CELL = '''
import numpy as np
import workbench as wb

text = """
#if PASSES == 3
#error <img src=x onerror=alert(1)> costs $1 or $2
#endif
void copy(volatile float *y, const float *x, int n) {
    for (int pass = 0; pass < PASSES; pass++) for (int i = 0; i < n; i++) y[i] = x[i];
}
"""
x = np.arange(1000, dtype=np.float32)
args = {"y": wb.Out(expect=x), "x": x, "n": np.int32(len(x))}
kernel = wb.Kernel(wb.Source.from_text(text, "c"), "copy", args=args, space=wb.Space(PASSES=[1, 3, 20]))
display(wb.explore(wb.tune(kernel)))


def measure(passes):
    while True:
        yield wb.compare(kernel.variant(PASSES=passes), kernel.variant(PASSES=1), limit_s=0.05).frame


wb.experiment(measure, wb.figures.speedups, inputs={"passes": 1}, answer=wb.figures.answer)
'''
PAGE_CELLS = [
    "# Is it so?\nSee [the notes](notes.md).",
    "import pandas as pd, workbench as wb\n"
    "rows = pd.DataFrame({'kind': list('aabb'), 'size': [1, 2, 3, 3], 'WG': [8, 16, 32, 64], 'status': 'ok'})\n"
    "rows.attrs['parameters'] = ['WG']\n"
    "wb.pick(lambda rows: wb.figures.heat_map(rows, 'WG'), rows.assign(time_ms=rows['WG']), Kind='kind', Size='size')",
    "wb.findings('Yes, it is.', advice='Carry on.')",
]
# Nothing in this test may look beyond this machine.
OFFLINE = {
    "LabApp": {
        "news_url": None,
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "extension_manager": "readonly",
        "expose_app_in_browser": True,
    }
}


@pytest.fixture
def server(tmp_path, write, write_notebook):
    """What the running server says of itself."""
    write_notebook("lab/mine.ipynb", CELL)
    write("home/jupyter_lab_config.json", json.dumps(OFFLINE))
    home = tmp_path / "home"
    places = dict.fromkeys(["JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"], str(home))
    command = [sys.executable, "-m", "workbench", "lab", "lab", "--no-browser", "--port", "0"]
    with (tmp_path / "lab.log").open("w") as log:
        process = subprocess.Popen(command, env=os.environ | places, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + PATIENCE_S
        while "is running at" not in (said := (tmp_path / "lab.log").read_text()):
            assert process.poll() is None and time.monotonic() < deadline, said
            time.sleep(0.1)
        yield json.loads((home / f"jpserver-{process.pid}.json").read_text())
    finally:
        process.terminate()
        process.wait(PATIENCE_S)


def test_the_widgets_in_jupyterlab(server, page, tmp_path):
    assert urlsplit(server["url"]).hostname == "127.0.0.1"
    assert page.request.get(f"{server['url']}api/contents").status == 403
    errors = []
    page.on("pageerror", errors.append)
    page.on("dialog", errors.append)
    page.goto(f"{server['url']}lab/tree/mine.ipynb?token={server['token']}")
    is_idle = "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
    page.wait_for_function(is_idle)
    page.locator(".jp-Notebook .cm-content").click()
    page.keyboard.press("Control+Enter")

    cell = page.locator(".jp-OutputArea")
    output, panel = (cell.locator("[class*=' live-']").nth(at) for at in (0, 1))
    figure = output.locator("img").first

    def changes_the_figure(act):
        before = figure.get_attribute("src")
        act()
        expect(figure).not_to_have_attribute("src", before)

    def press(name):
        return output.get_by_role("button", name=name).click

    expect(output).to_contain_text("3 of 3 rows, 1 failed")
    expect(panel).to_contain_text("Measure")
    expect(cell.locator("img:visible")).to_have_count(2)
    box = figure.bounding_box()
    left, middle, right = ({"x": box["width"] * share, "y": box["height"] * 0.45} for share in (0.15, 0.45, 0.75))
    figure.hover(position=left)
    expect(output.get_by_role("tooltip").first).to_have_text(re.compile(r"PASSES=1\s+[\d.]+ .s \(.* to .*samples"))
    figure.click(position=middle)
    expect(output).to_contain_text("<img src=x onerror=alert(1)> costs $1 or $2")
    press("Clear")()
    for place in (right, left):
        figure.click(position=place)
    expect(output).to_contain_text(re.compile("a: PASSES=20.*b: PASSES=1", re.DOTALL))
    press("Compare a and b, paired")()
    expect(output).to_contain_text("b is faster than a")

    press("Table")()
    for arrow in "▲▼":
        output.get_by_role("columnheader", name="PASSES").click()
        expect(output.get_by_role("columnheader").first).to_contain_text(arrow)
    expect(output.locator("tbody td:first-child")).to_have_text(["20", "3", "1"])
    output.get_by_label("PASSES", exact=True).select_option(label="3")
    expect(output).to_contain_text("1 of 3 rows, 1 failed")
    changes_the_figure(press("A/B"))
    changes_the_figure(lambda: output.get_by_label("a", exact=True).select_option(label="20"))
    changes_the_figure(press("Run a paired comparison"))
    expect(output).to_contain_text("timed in random pairs")
    press("CSV")()
    expect(output).to_contain_text("Saved copy-a-b-1.csv")

    assert "paired run" in (tmp_path / "lab/copy-a-b-1.csv").read_text()

    panel.get_by_label("passes").fill("20")
    panel.get_by_role("button", name="Measure").click()
    expect(panel).to_contain_text("is faster than a")
    panel.get_by_role("button", name="Stop").click()
    expect(panel).to_contain_text(re.compile(r"Stopped\. \d+ new result"))

    page.evaluate("jupyterapp.commands.execute('docmanager:save')")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    page.reload()
    page.wait_for_function(is_idle)
    expect(cell).to_contain_text("Error displaying widget")  # it is there, and must not be seen
    expect(cell.locator("img:visible")).to_have_count(2)
    shown = cell.inner_text()
    assert ("Error displaying" in shown, "is faster than a" in shown) == (False, True)
    assert not errors
    assert not any(word in (tmp_path / "lab.log").read_text() for word in ("Traceback", "without encryption"))


def test_a_page_opens_with_its_answer_and_its_lists_work_offline(page, command, write_notebook, tmp_path):
    assert command("report", write_notebook("mine.ipynb", *PAGE_CELLS))[0] == 0
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(address := (tmp_path / "report/mine.html").as_uri())
    assert " ".join(page.inner_text("main").split()).startswith("Is it so? Yes, it is. What to do: Carry on. See the")
    assert page.locator("a[href]").count() == 0

    title = page.locator(".title:visible")
    expect(title).to_contain_text("WG=8 leads")
    page.get_by_label("Size").select_option("2")
    expect(title).to_contain_text("WG=16 leads")
    page.get_by_label("Kind").select_option("b")
    expect(title).to_contain_text("WG=32 leads")
    expect(page.get_by_label("Size")).to_be_hidden()

    assert "import pandas" not in page.inner_text("main")
    page.get_by_label("Show all code").check()
    assert "import pandas" in page.inner_text("main")
    assert [each for each in fetched if not each.startswith("data:")] == [address]
