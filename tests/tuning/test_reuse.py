"""What a later call may take from the store, or from memory, and what it must work out again."""

import json
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench import ops


def fake_kernel(body, **args):
    text = f"import os\ndef k({', '.join(args)}):\n {body}\n return 1"
    return wb.Kernel(wb.Source.from_text(text, "fake"), "k", args=args, space=wb.Space(A=[0, 1]))


@pytest.mark.parametrize(
    ("trouble", "remembered"),
    [
        ("os.kill(os.getpid(), 9)", False),
        ("os.kill(os.getpid(), 15)", False),
        ("np.empty(1 << 60, 'u1')", False),
        ("open('/dev/full', 'wb', 0).write(b'x')", False),
        ("os.kill(os.getpid(), 11)", True),
    ],
)
def test_a_failure_of_the_machine_is_tried_again(fake, write, trouble, remembered):
    kernel = fake_kernel(f"y[0] = 1; A or not os.path.exists('trouble') or {trouble}", y=wb.Out(np.int32([1])))
    marker = write("trouble", "")
    assert wb.tune(kernel).frame["status"].tolist() == ["crashed", "ok"]
    marker.unlink()
    assert wb.tune(kernel).frame["status"].tolist() == ["crashed" if remembered else "ok", "ok"]


def test_a_build_that_fails_without_an_error_in_the_source_is_tried_again(twice, write, monkeypatch, program):
    script = (
        '#!/bin/sh\ncase "$*" in *A=0*) [ -e {} ] && echo "cc: error: write failed" && exit 1;; esac\nexec cc "$@"\n'
    )
    marker = write("trouble", "")
    write("cc", script.format(marker)).chmod(0o755)
    program("cc")
    monkeypatch.setenv("CC", str(Path("cc").absolute()))
    kernel = twice("y[i] = 2 * x[i];\n#if A\nnot C\n#endif", space=wb.Space(A=[0, 1]))
    assert wb.tune(kernel).frame["status"].tolist() == ["build_error"] * 2
    marker.unlink()
    assert wb.tune(kernel).frame[["status", "cached"]].values.tolist() == [["ok", False], ["build_error", True]]


def test_a_row_that_an_earlier_method_passed_is_checked_again_and_keeps_its_time(fake):
    x = np.random.default_rng(0).random(9, np.float32)
    kernel = fake_kernel("y[:] = x * (1 if A else 1.00005)", y=wb.Out(x), x=x)
    wb.tune(kernel)
    (file,) = Path("results").iterdir()
    header, *records = map(json.loads, file.read_text().splitlines())
    as_before = {"status": "ok", "phase": "", "message": "", "samples_ms": [7.0], "reference_key": "older"}
    file.write_text("".join(json.dumps(each) + "\n" for each in [header, *(each | as_before for each in records[:2])]))
    frame = wb.tune(kernel).frame
    assert (frame["status"].tolist(), frame["screen_ms"][1]) == (["wrong", "ok"], 7)


def test_a_constant_is_a_snapshot_that_no_earlier_view_can_change():
    x, w = np.ones((2, 8), np.float32), np.ones((8, 4), np.float32)
    view, weights = w.reshape(-1), wb.Constant(w)
    view *= 2
    assert (ops.matmul(x, weights, device="native") == 8).all() and (weights.array == 1).all()
    for array in (w, weights.array):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 3


def test_arrays_from_functions_are_made_again_for_each_call(fake):
    w, shared = np.float32([1, 2]), np.empty(2, np.float32)

    def packed(A):
        return np.add(w, A, out=shared)

    kernel = fake_kernel("y[:] = x - A", y=wb.Out(w), x=packed)
    for _ in range(2):
        assert wb.tune(kernel).frame[["status", "cached"]].values.tolist() == [["ok", False]] * 2
        assert wb.execute(kernel.variant(A=1))["y"].tolist() == w.tolist()
        w *= 3


def test_on_trial_sees_each_row_and_can_stop_a_sweep(scripted):
    seen = []

    def make(n):
        return scripted(wb.Space(WG=[4, 2, 1]), lambda WG: WG * n)

    sweep = wb.sweep(make, [{"n": 1}, {"n": 2}], on_trial=lambda row: seen.append(row["WG"].item()) or len(seen) == 2)
    assert (seen, sweep.shapes, sweep.runs[0].best) == ([4, 2], ({"n": 1},), {"WG": 2})
    assert "2 from the store" in repr(wb.sweep(make, [{"n": 1}]))


def test_an_interrupt_says_what_was_kept(scripted):
    def interrupt(row):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="1 of 3 configurations are in 'results'"):
        wb.tune(scripted(wb.Space(WG=[4, 2, 1]), lambda WG: WG), on_trial=interrupt)


def test_a_build_error_is_remembered_however_the_runtime_words_it(twice, each_opencl):
    kernel = twice("y[i] = nonsense;", language="opencl")
    runs = [wb.tune(kernel, device=each_opencl).frame for _ in range(2)]
    assert [(*each["status"], *each["cached"]) for each in runs] == [("build_error", False), ("build_error", True)]
