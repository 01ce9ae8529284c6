"""Nothing that one kernel leaves behind can help or harm the next."""

import numpy as np
import pytest

import workbench as wb

X = np.random.default_rng(0).random(256, np.float32)


def leftover_local_statuses(device, declared):
    text = f"""
        __kernel void flip(__global float *y, __global const float *x{"" if declared else ", __local float *tile"}) {{
            {"__local float tile[256];" * declared}
            int i = get_local_id(0);
            if (x[i] < FILL) tile[i] = x[i];
            barrier(CLK_LOCAL_MEM_FENCE);
            y[get_global_id(0)] = tile[255 - i];
        }}
    """
    args = {"y": wb.Out(np.tile(X[::-1], 64)), "x": wb.Constant(X.copy())} | (
        {} if declared else {"tile": wb.Local(1024)}
    )
    source, space = wb.Source.from_text(text, "opencl"), wb.Space(FILL=[1, 0])
    kernel = wb.Kernel(source, "flip", args=args, space=space, global_size=256 * 64, local_size=256)
    return wb.tune(kernel, device=device).frame["status"].tolist()


@pytest.mark.parametrize("declared", [True, False])
def test_local_memory(each_opencl, declared):
    assert leftover_local_statuses(each_opencl, declared) == ["ok", "wrong"]


@pytest.mark.parametrize("declared", [True, False])
def test_a_gpus_local_memory(gpu, declared):
    assert leftover_local_statuses(gpu, declared) == ["ok", "wrong"]


@pytest.mark.parametrize("memory", ["volatile float tile[256];", "volatile float *tile = malloc(4096);"])
def test_the_stack_and_the_heap(memory):
    text = f"""
        #include <stdlib.h>
        void flip(float *y, const float *x) {{
            {memory}
            for (int i = 0; i < 256; i++) if (x[i] < FILL || i < 16) tile[i] = x[i];
            for (int i = 0; i < 256; i++) y[i] = tile[255 - i];
            {"free((void *)tile);" * ("malloc" in memory)}
        }}
    """
    args = {"y": wb.Out(X[::-1]), "x": wb.Constant(X.copy())}
    kernel = wb.Kernel(wb.Source.from_text(text, "c"), "flip", args=args, space=wb.Space(FILL=[1, 0]))
    assert wb.tune(kernel).frame["status"].tolist() == ["ok", "wrong"]


@pytest.mark.parametrize("threads", ["pool", "openmp"])
def test_the_floating_point_mode_of_every_thread(threads, monkeypatch, program):
    """LEAK 1 sets it as a library loads, and 2 in each thread as the kernel runs."""
    text = """
        #include <fenv.h>
        #include <unistd.h>
        #include "workbench.h"
        __attribute__((constructor)) static void on_load(void) { if (LEAK == 1) fesetround(FE_UPWARD); }
        static void piece(void *y, size_t i, size_t end, int thread) {
            ((int *)y)[i] = LEAK == 2 || (fegetround() == FE_UPWARD) == (LEAK == 1);
            if (LEAK == 2) fesetround(FE_UPWARD);
            usleep(100);
        }
        void k(int *y) {
        #ifdef _OPENMP
            #pragma omp parallel for
            for (int i = 0; i < 8; i++) piece(y, i, i + 1, 0);
        #else
            wb_parallel_for(2, 8, 1, piece, y);
        #endif
        }
    """
    if threads == "openmp":
        monkeypatch.setenv("CC", program("gcc"))
    args, flags = {"y": wb.Out(np.ones(8, np.int32))}, ["-fopenmp"] * (threads == "openmp")
    kernel = wb.Kernel(wb.Source.from_text(text, "c"), "k", args=args, space=wb.Space(LEAK=[1, 0, 2, 3]), flags=flags)
    assert wb.tune(kernel).frame["status"].tolist() == ["ok"] * 4
