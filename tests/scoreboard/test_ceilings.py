from pathlib import Path

import pandas as pd
import pytest

import workbench as wb
from workbench.backends.backend import backend_for
from workbench.scoreboard import ceilings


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
