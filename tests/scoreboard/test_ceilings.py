from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import workbench as wb
from workbench.backends.backend import backend_for
from workbench.operators.catalog import find_operator
from workbench.scoreboard import board, ceilings


def test_a_ceiling_measured_under_load_is_marked_and_replaced(scripted, fake, write, monkeypatch):
    kernel = scripted(wb.Space(), lambda: 1.0, bytes_moved=3e6, flops=6e6)
    monkeypatch.setattr(type(backend_for("fake")), "ceiling_kernels", lambda *_: (kernel, kernel))
    monkeypatch.setattr(ceilings, "is_busy", Path("busy").exists)
    monkeypatch.setattr(ceilings, "_measured", {})
    write("busy", "")
    with pytest.warns(UserWarning, match="under load"):
        saved = wb.with_ceilings(pd.DataFrame({"device": [fake.model], "driver": [fake.driver]}))
    assert saved.iloc[0].tolist()[2:] == [2, 4, True]
    Path("busy").unlink()
    assert wb.with_ceilings(saved).iloc[0].tolist()[2:] == [3, 6, False]


@pytest.mark.parametrize(("recent_s", "share"), [(0, 0.75), (1000, 1.5)])
def test_a_board_measures_a_cpus_ceiling_again_when_a_kernel_beats_it(monkeypatch, recent_s, share):
    """The first reading is half the true one, as when two virtual cores share a real one."""
    readings = iter([wb.Ceilings(1e9, 2), wb.Ceilings(1e9, 4)])
    monkeypatch.setattr(ceilings, "_measure", lambda device: next(readings))
    monkeypatch.setattr(ceilings, "_measured", {})
    monkeypatch.setattr(ceilings, "_RECENT_S", recent_s)
    monkeypatch.setattr(board, "_outcome", lambda *_: {"ours_ms": 1.0})
    kernel = wb.Kernel(wb.Source.from_text("void f(void) {}", "c"), "f", args={}, flops=3e6)
    operator = replace(
        find_operator("softmax"),
        make_kernel=lambda device: kernel,
        draws=(wb.Draw("any", lambda random, device: {}),),
        baselines=lambda kernel, device: {"peer": None},
    )
    (row,) = wb.bench([operator], device="native", case="drawn", drawn=1)
    assert row["roofline_share"] == pytest.approx(share)
