"""The emulated Arm devices check any C kernel as the native one does, and time nothing."""

import numpy as np
import pytest
from scipy.special import softmax

import workbench as wb
from workbench import ops

X = np.linspace(0, 3, 1000, dtype=np.float32)


def test_each_device_is_the_processor_that_it_names(each_arm, write):
    source = write(
        "bits.c",
        """
        #include "workbench.h"
        #if __ARM_FEATURE_SVE2 && __ARM_FEATURE_SVE_MATMUL_INT8
        #include <arm_sve.h>
        #define SVE_BITS 8 * svcntb()
        #elif __ARM_NEON && __ARM_FEATURE_DOTPROD
        #define SVE_BITS 0
        #endif
        void bits(int *y) { y[0] = SVE_BITS, y[1] = wb_cores(); }
        """,
    )
    kernel = wb.Kernel(source, "bits", args={"y": wb.Out(shape=(2,), dtype=np.int32)})
    bits = {"qemu-sve128": 128, "qemu-sve256": 256, "qemu-sve512": 512, "qemu-neon": 0}[each_arm.name]
    assert list(wb.execute(kernel.variant(), device=each_arm)["y"]) == [bits, each_arm.compute_units]
    assert ("sve" in each_arm.features) == (bits > 0)


def test_softmax_is_right_on_arm(each_arm):
    dtype, rtol = (np.float16, 2e-3) if each_arm.name == "qemu-sve256" else (np.float32, 1e-5)
    for shape in [(3, 1), (5, 77), (2, 4099)]:
        x = np.random.default_rng(0).normal(0, 3, shape).astype(dtype)
        np.testing.assert_allclose(ops.softmax(x, device=each_arm), softmax(x.astype(float), -1), rtol, 1e-7)


def test_a_users_kernel_has_the_c_library_and_threads_and_gets_no_time(write):
    source = write(
        "wave.c",
        """
        #include <math.h>
        #include <stdio.h>
        #include <string.h>
        #include "workbench.h"
        static void part(void *y, size_t begin, size_t end, int thread) {
            for (float *at = (float *)y + begin; at < (float *)y + end; at++) *at = sinf(*at);
        }
        void wave(float *y, const float *x, double gain, int n) {
            memcpy(y, x, n * sizeof *x);
            wb_parallel_for(0, n, 64, part, y);
            for (int i = 0; i < n; i++) y[i] *= gain;
            printf("did %d", n);
        }
        int main(void) { return 0; }
        """,
    )
    args = {"y": wb.Out(2 * np.sin(X)), "x": X, "gain": np.float64(2), "n": np.int32(X.size)}
    kernel = wb.Kernel(source, "wave", args=args)
    run = wb.tune(kernel, device="qemu-neon")
    (row,) = run.frame.itertuples()
    assert (row.status, row.emulated, row.checked) == ("ok", True, True)
    assert np.isnan(row.time_ms) and "did 1000" in row.message
    with pytest.raises(wb.WorkbenchError, match="checked but not timed"):
        _ = run.best
    with pytest.raises(wb.WorkbenchError, match="emulated"):
        wb.compare(kernel.variant(), kernel.variant(), device="qemu-neon")


def test_faults_are_rows_as_they_are_natively(write):
    source = write(
        "faults.c",
        """
        void exit(int);
        void copy(float *y, float *x, int n, int fault) {
            static int calls;
            for (int i = 0; i < n - (fault == 1); i++) y[i] = x[i];
            if (fault == 2) y[n] = 0;
            if (fault == 3) x[5] = -1;
            if (fault == 4) y[n + 100000] = 0;
            if (fault == 5) exit(3);
            if (fault == 6) for (volatile int forever = 1; forever;) {}
            if (fault == 7) y[0] += calls++;
        }
        """,
    )
    expected = {
        1: ("wrong", "never written"),
        2: ("wrong", "past the end"),
        3: ("wrong", "was changed"),
        4: ("crashed", "Segmentation fault"),
        5: ("crashed", "status 3"),
        7: ("wrong", "second launch"),
        0: ("ok", ""),
        6: ("timeout", "did not finish"),
    }
    kernel = wb.Kernel(
        source,
        "copy",
        args={"y": wb.Out(X), "x": X, "n": np.int32(X.size), "fault": lambda CASE: np.int32(CASE)},
        space=wb.Space(CASE=list(expected)),
    )
    frame = wb.tune(kernel, device="qemu-sve256", timeout=1).frame
    assert len(frame) == len(expected)
    for row in frame.itertuples():
        status, words = expected[row.CASE]
        assert row.status == status and words in row.message, row


def test_another_processors_instructions_are_unsupported(write):
    source = write("isa.c", '#include "isa.h"\nvoid one(int *y) { *y = 1; }')
    kernel = wb.Kernel(source, "one", args={"y": wb.Out(np.ones(1, np.int32))}, space=wb.Space(ISA=["avx2", "sve"]))
    assert set(wb.tune(kernel, device="qemu-neon").frame.status) == {"unsupported"}


def test_a_missing_emulator_is_a_clear_error(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(wb.WorkbenchError, match=r"qemu-aarch64.*qemu-user"):
        wb.find_device("qemu-sve128")
    assert wb.find_device(None, "c").kind == "native"
