"""The board's drawn cases."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench.operators import catalog
from workbench.operators.catalog import find_operator, operator_names
from workbench.scoreboard import board

SOFTMAX = find_operator("softmax")
SMALL = replace(
    SOFTMAX,
    cases=(wb.Case("named", {"rows": 2, "cols": 9}),),
    draws=(wb.Draw("small", lambda random, device: {"rows": 3, "cols": int(random.integers(2, 1000))}),),
    baselines=lambda kernel, device: {"NumPy": SOFTMAX.baselines(kernel, device)["NumPy"]},
)


@pytest.fixture(autouse=True)
def known_ceilings(monkeypatch):
    monkeypatch.setattr(board, "ceilings", lambda device: wb.Ceilings(10, 100))
    monkeypatch.setattr(board, "ceilings_after_a_lead", board.ceilings)


def test_a_seed_gives_the_same_shapes_whatever_else_is_on_the_board_and_nothing_is_tuned(monkeypatch):
    monkeypatch.setattr(board, "tune", None)

    def names(operators, **options):
        rows = wb.bench(operators, device="native", case="drawn", limit_s=0.01, **options)
        return [row["case"] for row in rows if row["operator"] == "softmax" and row["speedup"] > 0]

    first, second = names([SMALL], drawn=2)
    assert first.partition(":")[2] != second.partition(":")[2]
    assert names([replace(SMALL, name="other"), SMALL], drawn=1) == [first]
    assert names([SMALL], drawn=1, seed=1) != [first]


def test_the_summary_takes_each_cases_fastest_baseline_and_counts_failures():
    columns = ("drawn", "case", "peer", "speedup")
    cells = [("f16", "a", "x", 8.0), ("f16", "a", "y", 9.0), ("f16", "b", "x", None), ("f16", "b", "y", 0.5)]
    cells += [("f16", "c", "x", None), ("", "named", "x", 0.1)]
    rows = [dict(zip(columns, each, strict=True), operator="op") for each in cells]
    expected = {"operator": "op", "drawn": "f16", "cases": 2, "unmeasured": 1, "geometric_mean": pytest.approx(2)}
    for given in (rows, pd.DataFrame(rows).to_dict("records")):
        assert wb.drawn_summary(given) == [expected | {"worst": 0.5, "worst_case": "b", "worst_peer": "y"}]


def test_the_whole_board_prints_and_records_its_drawn_cases(command, monkeypatch):
    monkeypatch.setattr(catalog, "operator_names", lambda: ["softmax"])
    monkeypatch.setattr(catalog, "find_operator", lambda name: SMALL)
    options = ("--device", "native", "--budget", 1, "--limit", 0.01, "--record", "kept", "--drawn", 1, "--seed", 7)
    status, printed = command("bench", *options)
    assert (status, "geometric mean" in printed) == (0, True), printed
    assert list(wb.load("kept", table="scoreboard")["case"]) == ["named"]
    assert wb.load("kept", table="drawn")[["drawn", "seed"]].values.tolist() == [["small", 7]]
    status, printed = command("bench", "softmax", *options)
    assert (status, "only all together" in printed) == (2, True)


@pytest.mark.parametrize("name", operator_names())
def test_each_range_gives_shapes_that_its_operator_takes(name):
    device, operator = wb.find_device("native"), find_operator(name)
    assert operator.draws
    for draw in (draw for draw in operator.draws if device.kind in draw.kinds):
        shapes = [draw.shape(np.random.default_rng(seed), device) for seed in range(50)]
        assert len(set(map(str, shapes))) > 45
        smallest = min(
            shapes, key=lambda shape: np.prod([size for size in shape.values() if type(size) is int and size])
        )
        assert operator.make_kernel(device, **smallest).variant()


@pytest.mark.parametrize("options", [{"drawn": -1}, {"seed": 1.5}])
def test_bad_counts_are_refused(options):
    with pytest.raises(wb.WorkbenchError, match="whole number"):
        list(wb.bench([SMALL], device="native", **options))
