import re
from dataclasses import replace

import numpy as np
import pytest

import workbench as wb

FAULTS = {
    "right": ("", None),
    "value": ("if (i == 7) y[i] = 5;", r"y\[7\] is 5.0, expected \d\.\d+ \(1 of 1,003"),
    "nan": ('if (i == 9) y[i] = __builtin_nanf("");', r"y\[9\] is nan, expected \d"),
    "slightly": ("y[i] *= 1.001f;", r"y\[0\] is"),
    "after": ("if (i == 0) y[n] = 0;", r"past the end of 'y'.*y\[1003\] is 0.0"),
    "before": ("if (i == 0) y[-1] = 0;", r"before the start of 'y'.*y\[-1\] is 0.0"),
    "one_too_many": ("if (i == 0) y[n] = 2 * x[n];", r"past the end of 'y'"),
    "after_input": ("if (i == 0) x[n + 100] = 1;", r"past the end of 'x'.*x\[1103\]"),
    "input": ("if (i == 5) x[i] = -x[i];", r"input 'x' was changed: x\[5\] is -1\.\d+, expected 1\.\d+"),
    "stray_read": ("if (i == 0) y[i] += 0 * x[n];", r"y\[0\] is nan"),
    "right_again": ("", None),
}


def test_each_fault_is_named_and_harms_no_other_row(twice, each_backend):
    branches = "\n".join(f"if (FAULT == {n}) {{ {code} }}" for n, (code, _) in enumerate(FAULTS.values()))
    space = wb.Space(FAULT=range(len(FAULTS)))
    run = wb.tune(twice(f"y[i] = 2 * x[i];\n{branches}", language=each_backend.language, space=space))
    for (name, (_, pattern)), row in zip(FAULTS.items(), run.frame.itertuples(), strict=True):
        assert row.status == ("wrong" if pattern else "ok"), name
        assert re.search(pattern or "^$", row.message), (name, row.message)
        assert np.isnan(row.time_ms) == bool(pattern)
    assert run.best["FAULT"] in (0, len(FAULTS) - 1)


@pytest.mark.parametrize("n", [1003, 600_011])
def test_skipping_unchanged_buffers_as_on_a_gpu_misses_no_fault(twice, each_opencl, n):
    assert_faults_show_after_right_kernels(twice, replace(each_opencl, kind="gpu"), n)


def test_a_gpu_misses_no_fault(twice, gpu):
    assert_faults_show_after_right_kernels(twice, gpu, 600_011)


def assert_faults_show_after_right_kernels(twice, device, n):
    """The worker remembers a right kernel's buffers by their fingerprints."""
    faults = {
        "if (i == n - 1) y[i] = -y[i];": rf"y\[{n - 1}\] is -",
        "if (i == 0) x[n + 1023] = 1;": "past the end of 'x'",
        "if (i == 0) y[-1024] = 0;": "before the start of 'y'",
        "if (i == n / 2) x[i] = as_float(as_uint(x[i]) ^ 1);": "input 'x' was changed",
    }
    body = "y[i] = 2 * x[i];" + "".join(f"if (FAULT == {2 * at + 1}) {{ {code} }}" for at, code in enumerate(faults))
    kernel = twice(body, language="opencl", n=n, space=wb.Space(FAULT=range(2 * len(faults))))
    frame = wb.tune(kernel, device=device).frame
    assert frame["status"].tolist() == ["ok", "wrong"] * len(faults)
    for pattern, message in zip(faults.values(), frame["message"][1::2], strict=True):
        assert re.search(pattern, message)


@pytest.mark.parametrize("right_value", [0.0, np.nan, np.frombuffer(b"\x3c" * 4, np.float32)[0] / 2])
def test_an_unwritten_element_fails_whatever_its_right_value(twice, each_backend, right_value):
    x = np.full(40, right_value, np.float32)
    x[0] = 1
    kernel = twice("if (i != 33) y[i] = 2 * x[i];", language=each_backend.language, x=x, n=40)
    assert wb.tune(kernel).frame["message"][0].startswith("y[33] was never written")


def test_a_kernel_without_a_reference_is_marked_and_still_watched(twice):
    body = "static int calls; calls += i == 0; if (FAULT != 1 || i) y[i] = FAULT == 2 ? calls : x[i];"
    run = wb.tune(twice(body, y=wb.Out(shape=1003, dtype=np.float32), space=wb.Space(FAULT=[0, 1, 2])))
    assert run.frame["status"].tolist() == ["ok", "wrong", "wrong"]
    assert not run.frame["checked"].any()
    starts = ["Unchecked", "y[0] was never written", "The output differs between launches: y[0] is 2.0, expected 1.0"]
    assert all(message.startswith(start) for message, start in zip(run.frame["message"], starts, strict=True))
    assert "Unchecked" in repr(run)


def test_a_fault_that_starts_during_the_timing_is_caught(twice):
    frame = wb.tune(twice("static int calls; calls += i == 0; y[i] = (calls > 3 ? 3 : 2) * x[i];")).frame
    assert (frame["status"][0], frame["phase"][0]) == ("wrong", "time")


def test_zeros_fail_as_a_softmax_of_a_vocabulary(write):
    source = write("zeros.c", "void zeros(char *y, int n) { for (int i = 0; i < n; i++) y[i] = 0; }")
    for dtype in (np.float32, np.float16):
        flat = np.full((1, 151_936), 1 / 151_936, dtype)
        kernel = wb.Kernel(source, "zeros", args={"y": wb.Out(flat), "n": np.int32(flat.nbytes)})
        assert wb.tune(kernel).frame["status"][0] == "wrong"


def test_padding_must_stay_untouched(write):
    source = write(
        "padded.c",
        "void fill(int *y) { for (int r = 0; r < 2; r++) for (int c = 0; c < COLS; c++) y[r * 5 + 1 + c] = 7; }",
    )
    y = wb.Out(np.full((2, 3), 7, np.int32), padding=wb.Padding((0, 1), (0, 1)))
    frame = wb.tune(wb.Kernel(source, "fill", args={"y": y}, space=wb.Space(COLS=[2, 3, 4]))).frame
    assert frame["status"].tolist() == ["wrong", "ok", "wrong"]
    assert "y[0, 2] was never written" in frame["message"][0]
    assert "padding of 'y': y[0, 4]" in frame["message"][2]


def test_error_columns_are_taken_against_the_truth(twice):
    x = np.ones(8, np.float32)
    frame = wb.tune(twice(x=x, n=8, y=wb.Out(2 * x, truth=np.full(8, 2.5)))).frame
    assert frame[["status", "max_error", "rms_error"]].values.tolist() == [["ok", 0.5, 0.2]]
