"""No test here rests on a real timing: where a verdict matters, the fake back end gives the times."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import workbench as wb

QUICK = {"limit_s": 0.05}


@pytest.fixture
def taking(fake):
    """Makes a kernel that takes this long."""

    def make(time_ms):
        source = wb.Source.from_text(f"def one(y):\n y[0] = 1\n return {time_ms}", "fake")
        return wb.Kernel(source, "one", args={"y": wb.Out(np.int32([1]))})

    return make


def test_speedup_is_a_over_b_and_the_verdict_is_about_b(taking):
    before, after = taking(2), taking(1)
    result = wb.compare(before, after, **QUICK)
    assert (result.speedup, result.interval, result.verdict) == (2, (2, 2), "faster")
    assert wb.compare(after, before, **QUICK).verdict == "slower"
    assert wb.compare(after, after, **QUICK).verdict == "same"
    assert not Path("results").exists()


def test_several_shapes_give_a_frame_and_a_geometric_mean(taking):
    result = wb.compare(lambda n: taking(2 if n > 5 else 1), lambda n: taking(1), shapes=[{"n": 5}, {"n": 50}], **QUICK)
    assert result.frame[["n", "speedup", "verdict"]].values.tolist() == [[5, 1, "same"], [50, 2, "faster"]]
    assert result.geometric_mean == pytest.approx(2**0.5)


def test_both_sides_use_one_kind_of_clock(twice):
    opencl, c = twice(language="opencl").variant().on("cpu"), twice().variant().on("native")
    function = wb.Function(lambda x: x + x)
    pairs = [(opencl, opencl), (opencl, c), (function, opencl), (c, function)]
    results = [wb.compare(a, b, **QUICK) for a, b in pairs]
    assert [result.clock for result in results] == ["device", "host", "host", "host"]
    assert all(result.checked and result.interval[0] <= result.speedup <= result.interval[1] for result in results)


def test_a_function_may_bring_its_own_device_clock():
    x = np.ones(3)
    slow, quick = (wb.Function(lambda: x, timer=lambda call, timing, ms=ms: ms) for ms in (3.0, 2.0))
    result = wb.compare(slow, quick, **QUICK)
    assert (result.speedup, result.clock, result.checked) == (pytest.approx(1.5), "device", False)


def test_cold_timing_evicts_before_each_sample_of_a_function(twice, requests):
    result = wb.compare(wb.Function(lambda x: 2 * x), twice(), timing="cold", **QUICK)
    assert result.timing == "cold"
    assert requests.count("evict") >= len(result.a_samples_ms)


def test_a_function_with_no_result_is_marked_unchecked(twice):
    assert not wb.compare(wb.Function(lambda: None), twice(), **QUICK).checked


def test_a_wrong_side_is_refused_before_any_timing(twice, requests):
    unchecked = wb.Out(shape=1003, dtype=np.float32)
    wrong_sides = [
        twice("y[i] = 3 * x[i];", name="wrong"),
        twice("y[i] = 3 * x[i];", name="unchecked", y=unchecked),
        wb.Function(lambda x: 3 * x),
        wb.Function(lambda x: 2 * x[1:]),
    ]
    for side in wrong_sides:
        with pytest.raises(wb.WorkbenchError, match=r"Can't compare.*(y\[0\] is|\(1002,\))"):
            wb.compare(twice(), side, **QUICK)
    assert "sample" not in requests


def test_two_kernels_without_references_are_checked_against_each_other(twice):
    right, also_right, zeros, thrice = (
        twice(f"y[i] = {value};", y=wb.Out(shape=1003, dtype=np.float32))
        for value in ("2 * x[i]", "x[i] + x[i]", "0", "3 * x[i]")
    )
    assert not wb.compare(right, also_right, **QUICK).checked
    for a, b in ((right, thrice), (thrice, right)):
        with pytest.raises(wb.WorkbenchError, match="no majority"):
            wb.compare(a, b, **QUICK)
    for a, b in ((right, zeros), (zeros, right)):
        with pytest.raises(wb.WorkbenchError, match="It is wrong: Its output stays the same"):
            wb.compare(a, b, **QUICK)


DEFINITION = """
    import numpy as np
    import workbench as wb

    def fill(n=8):
        args = {"y": wb.Out(np.ones(n, np.int32)), "n": np.int32(n)}
        return wb.Kernel("fill.fake", "fill", args=args, space=wb.Space(MODE=["QUICK", "SLOW"]))
"""
FILL = '#include "pace.h"\ndef fill(y, n):\n y[:n] = 1\n return MODE\n'


@pytest.fixture
def project(write, fake):
    write("my project/fill.fake", FILL)
    write("my project/pace.h", "")
    return write("my project/fill.py", DEFINITION)


def test_the_command_compares_configurations_and_gates_on_a_regression(project, command):
    options = ["--limit", 0.05, "--shape", "n=4", "--shape", 9, "--markdown", "out.md"]
    status, printed = command("compare", project, "--a", "MODE=QUICK", "--b", "MODE=SLOW", *options)
    assert (status, printed.count("slower")) == (1, 3)
    assert "| n=9 | 1 | 2 | 0.500 | 0.500 to 0.500 | slower |" in Path("out.md").read_text()
    assert command("compare", project, "--a", "MODE=SLOW", "--b", "MODE=QUICK", *options)[0] == 0


def test_the_command_compares_files(project, write, command):
    slow = write("my project/slow.fake", FILL + "MODE = SLOW")
    wrong = write("my project/wrong.fake", FILL.replace("= 1", "= 2"))
    options = ["--config", "MODE=QUICK", "--limit", 0.05]
    assert command("compare", project, "--a", project.with_suffix(".fake"), "--b", slow, *options)[0] == 1
    status, printed = command("compare", project, "--b", wrong, *options)
    assert (status, "y[0] is 2, expected 1" in printed) == (2, True)


def test_the_command_compares_with_a_revision_headers_included(project, write, command, program):
    git = [program("git"), "-C", project.parent, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run([*git, *step], check=True)
    assert command("tune", project, "--budget", 1)[0] == 0
    options = ["--limit", 0.05]  # Both sides take the winner, though it is stored for the source before the edit.
    assert command("compare", project, "--rev", "HEAD", *options)[0] == 0
    write("my project/pace.h", "MODE = SLOW")
    assert command("compare", project, "--rev", "HEAD", *options)[0] == 1
    status, printed = command("compare", project, "--rev", "--help", *options)
    assert (status, "is not a revision" in printed) == (2, True)
