"""`workbench lab` and the explorer, in Chromium. Needs Playwright and the system package chromium."""

import json
import os
import shutil
import subprocess
import sys
import time
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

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
wb.explore(wb.tune(kernel, progress=False))
'''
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


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the system package chromium is not installed")
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1300, "height": 1500})
        page.set_default_timeout(PATIENCE_S * 1000)
        yield page


def test_the_explorer_in_jupyterlab(server, page, tmp_path):
    assert urlsplit(server["url"]).hostname == "127.0.0.1"
    assert page.request.get(f"{server['url']}api/contents").status == 403
    errors = []
    page.on("pageerror", errors.append)
    page.on("dialog", errors.append)
    page.goto(f"{server['url']}lab/tree/mine.ipynb?token={server['token']}")
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'")
    page.locator(".jp-Notebook .cm-content").click()
    page.keyboard.press("Control+Enter")

    output = page.locator(".jp-OutputArea")
    figure = output.locator("img")

    def changes_the_figure(act):
        before = figure.get_attribute("src")
        act()
        expect(figure).not_to_have_attribute("src", before)
        expect(figure).to_have_count(1)
        page.wait_for_function("document.querySelector('.jp-OutputArea img').naturalWidth > 500")

    def press(name):
        return output.get_by_role("button", name=name).click

    expect(output).to_contain_text("3 of 3 rows, 1 failed")
    changes_the_figure(lambda: output.get_by_label("PASSES", exact=True).select_option(label="3"))
    expect(output).to_contain_text("1 of 3 rows, 1 failed")
    changes_the_figure(press("Table"))
    expect(output).to_contain_text("<img src=x onerror=alert(1)> costs $1 or $2")
    changes_the_figure(press("A/B"))
    changes_the_figure(lambda: output.get_by_label("a", exact=True).select_option(label="20"))
    changes_the_figure(press("Run a paired comparison"))
    expect(output).to_contain_text("timed in random pairs")
    press("CSV")()
    expect(output).to_contain_text("Saved copy-a-b-1.csv")

    assert "paired run" in (tmp_path / "lab/copy-a-b-1.csv").read_text()
    expect(output.locator(".jp-OutputArea-child")).to_have_count(1)
    assert not errors
    assert not any(word in (tmp_path / "lab.log").read_text() for word in ("Traceback", "without encryption"))
