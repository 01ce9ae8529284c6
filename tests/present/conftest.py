import itertools

import nbformat
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from workbench.measuring.problem import Problem
from workbench.measuring.trial import Confirmation, Trial
from workbench.store.frames import Row, frame_of

PATIENCE_MS = 40_000
MARKUP = '<img src=x onerror="alert(1)"> $\\bad{ =1+1'
GROUP_COST = {32: 2.0, 64: 1.0, 128: 3.0}
TILE_COST = {"12x8": 1.5, "4x16": 1.0, "4x4": 1.01}


@pytest.fixture
def trials():
    """Makes rows whose time is n / 1000 * slowdown * GROUP_COST * TILE_COST * VEC ms.

    The winner is 64, 4x16, 1 and ties with 64, 4x4, 1. (128, 12x8) doesn't build, and (32, 4x4) isn't tried.
    """

    def make(*, n=1000, slowdown=1.0, run_id="1", labelled=True, **problem):
        made = {}
        for number, key in enumerate(itertools.product(GROUP_COST, TILE_COST, (1, 2))):
            group, tile, vector = key
            time_ms = n / 1000 * slowdown * GROUP_COST[group] * TILE_COST[tile] * vector
            fails = (group, tile) == (128, "12x8")
            if (group, tile) != (32, "4x4"):
                made[key] = Trial(
                    key=str(key),
                    config={"WG": group, "TILE": tile, "VEC": vector},
                    status="build_error" if fails else "ok",
                    message=MARKUP * fails,
                    build_log=f"log of {key} {MARKUP}",
                    samples_ms=() if fails else tuple(time_ms * np.linspace(0.96, 1.04, 9)),
                    checked=True,
                    bytes_moved=n * 1e4,
                    flops=n * 2e4,
                    run_id=run_id,
                    measured_at=f"{run_id}:{number:02}",
                )
        finalists = {made[key].id: made[key].samples_ms for key in [(64, "4x16", 1), (64, "4x4", 1)]}
        final = Confirmation(key="", best=next(iter(finalists)), ties=tuple(finalists), samples_ms=finalists)
        facts = {
            "kernel": "k",
            "source": "k.cl@1",
            "device": "GPU A",
            "driver": "1",
            "arguments": f"x=f32[2, {n}], a=3",
        }
        where = Problem(shape={"n": n} if labelled else {}, **facts | problem)
        return frame_of([Row(where, {}, trial, final, cached=False) for trial in made.values()])

    return make


@pytest.fixture
def page(program):
    """A tab in Chromium."""
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page = browser.new_page(viewport={"width": 1300, "height": 1500})
        page.set_default_timeout(PATIENCE_MS)
        yield page


@pytest.fixture
def write_notebook(tmp_path):
    def write(name, *cells, parameters=None):
        content = nbformat.v4.new_notebook(metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}})
        if parameters:
            content.cells.append(nbformat.v4.new_code_cell(parameters, metadata={"tags": ["parameters"]}))
        for text in cells:
            content.cells.append((nbformat.v4.new_markdown_cell if text[0] == "#" else nbformat.v4.new_code_cell)(text))
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(content, tmp_path / name)
        return tmp_path / name

    return write
