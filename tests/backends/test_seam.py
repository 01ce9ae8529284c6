"""A back end that the package has never heard of gets everything that the bundled ones have."""

import re
from pathlib import Path

import numpy as np
import pytest

import workbench as wb


def test_a_new_back_end_is_checked_timed_stored_compared_and_run(fake, write):
    text = """
        def twice(y, x):
            y[: len(y) - (STEP == 3)] = 2 * x[: len(y) - (STEP == 3)]
            return 10 / STEP
    """
    x = np.arange(5, dtype=np.float32)
    kernel = wb.Kernel(
        write("k.fake", text), "twice", args={"y": wb.Out(2 * x), "x": x}, space=wb.Space(STEP=[1, 2, 3])
    )
    run = wb.tune(kernel)
    assert (run.frame["status"].tolist(), run.best, run.time_ms) == (["ok", "ok", "wrong"], {"STEP": 2}, 5)
    assert wb.tune(kernel, device="fake").frame["cached"].all()
    assert wb.compare(kernel.variant(STEP=1), wb.tuned_variant(kernel), limit_s=0.05).speedup == pytest.approx(2)
    assert wb.execute(kernel.variant(STEP=1))["y"].tolist() == [0, 2, 4, 6, 8]
    assert "STEP = 2" in kernel.variant(STEP=2).inspect().code
    assert fake in wb.devices()
    with pytest.raises(wb.WorkbenchError, match="doesn't run Fake kernels"):
        wb.tune(kernel, device="native")


def test_only_back_ends_operators_and_capture_ask_which_language_they_have():
    package = Path(wb.__file__).parent
    asking = re.compile(r"""language\s*(==|!=|in\b)\s*\(?["']|(?<!dtype\.kind )(==|!=) "(opencl|c)"|\.(cl|c)"|PoCL""")
    files = (
        file
        for file in package.rglob("*.py")
        if file.relative_to(package).parts[0] not in ("backends", "operators", "capture")
    )
    assert [file.name for file in files if asking.search(file.read_text(encoding="utf-8"))] == []
