"""What a kernel can be made of, and what is refused."""

import gc
import inspect
import os
import threading
from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from workbench.devices.worker_process import WorkerProcess

STAGES = """
    __kernel void square(__global float *squares, __global const float *packed) {
        int i = get_global_id(0);
        float value = packed[REVERSED ? 63 - i : i];
        squares[i] = value * value;
    }
    __kernel void add_up(__global float *total, __global const float *squares, __local float *shared) {
        shared[get_local_id(0)] = squares[get_local_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_local_id(0) == 0)
            for (int i = 0; i < 64; i++) total[0] += shared[i] * i;
    }
    __kernel void spoil(__global float *total) { total[0] = -1; }
"""


def test_launches_scratch_local_memory_and_packed_arguments(write, each_opencl):
    x = np.arange(64, dtype=np.float32) / 64
    packings = []

    def packed(REVERSED):
        packings.append(REVERSED)
        return x[::-1] if REVERSED else x

    kernel = wb.Kernel(
        write("stages.cl", STAGES),
        args={
            "total": wb.InOut(np.float32([5]), expect=np.float32([5 + (x * x * np.arange(64)).sum()])),
            "packed": packed,
            "squares": wb.Scratch(256),
            "shared": wb.Local(lambda WG: 256),
        },
        launches=[
            wb.Launch("square", args=["squares", "packed"], global_size=64, local_size=lambda WG: WG),
            wb.Launch("add_up", args=["total", "squares", "shared"], global_size=64, local_size=64),
            wb.Launch("spoil", args=["total"], global_size=0),
            wb.Launch("spoil", args=["total"], global_size=1, when=lambda WG: WG > 64),
        ],
        space=wb.Space(REVERSED=[False, True], WG=[8, 16]),
        bytes_moved=256,
        flops=lambda WG: 1000 * WG,
    )
    frame = wb.tune(kernel, device=each_opencl).frame
    assert frame["status"].tolist() == ["ok"] * 4
    assert packings == [False, True]
    np.testing.assert_allclose(frame["gb_per_s"], 256e-6 / frame["time_ms"])
    np.testing.assert_allclose(frame["gflop_per_s"], 1e-3 * frame["WG"] / frame["time_ms"])


@pytest.mark.parametrize("compiler", [None, "cc"])
def test_c_launches_threads_maths_and_typed_parameters(write, monkeypatch, program, compiler):
    if compiler:
        monkeypatch.setenv("CC", program(compiler))
    source = """
        #include <math.h>
        #include "workbench.h"
        static void count(void *y, size_t begin, size_t end, int thread) {
            for (size_t i = begin; i < end; i++) ((double *)y)[i] += (TYPE)(thread < THREADS && begin % 7 == 0);
        }
        void step(double *y, size_t n) { wb_parallel_for(THREADS, n, 7, count, y); }
        void finish(double *y, size_t n, float power) { for (size_t i = 0; i < n; i++) y[i] = pow(y[i], power); }
    """
    y = np.arange(1000.0)
    kernel = wb.Kernel(
        write("steps.c", source),
        args={"y": wb.InOut(y, expect=(y + 2) ** 1.5), "n": np.int32(1000), "power": np.float32(1.5)},
        launches=[wb.Launch("step", ["y", "n"]), wb.Launch("step", ["y", "n"]), wb.Launch("finish")],
        space=wb.Space(THREADS=[1, 5], TYPE=["unsigned char"]),
    )
    frame = wb.tune(kernel).frame
    assert frame["status"].tolist() == ["ok", "ok"], frame["message"].tolist()
    assert ("clang" in frame["driver"][0]) == (compiler is None)


def test_sources_as_people_save_them_build_and_keep_their_line_numbers(write, each_device):
    opencl = each_device.language == "opencl"
    header = write("my kernels/inc/two é.h", '#pragma once\n#include "two é.h"\nenum { TWO = 2 };\n')
    text = (
        '/* größe\n 大小 */\n#if 0\n#include "two é.h"\n#endif\n#include "two é.h"\n#include <two é.h> // again\n'
        + ("__kernel void k(__global int *y) {\n" if opencl else "void k(int *y) {\n")
        + "    y[0] = BROKEN;\n}"
    )
    source = write(f"my kernels/a kernel.{'cl' if opencl else 'c'}", "")
    source.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode() + b" // \xe9")
    kernel = wb.Kernel(
        source,
        "k",
        args={"y": wb.Out(np.int32([2]))},
        space=wb.Space(BROKEN=["TWO", "undeclared"]),
        include_dirs=[header.parent],
        global_size=1 if opencl else None,
    )
    frame = wb.tune(kernel, device=each_device).frame
    assert frame["status"].tolist() == ["ok", "build_error"]
    assert f"{source.name}:9:" in frame["message"][1]


def test_configurations_that_come_to_the_same_work_share_a_build_and_tie(twice, requests):
    run = wb.tune(twice(space=wb.Space(COPY=range(40))))
    assert requests.count("build") == 1
    assert len(run.ties) == 40
    assert run.ties[0] == run.best


def test_a_budget_limits_the_rows_and_resumes(twice):
    kernel = twice(space=wb.Space(A=range(20), B=range(5)))
    first, second = wb.tune(kernel, budget=15, seed=3), wb.tune(kernel, budget=15, seed=3)
    assert len(first.frame.drop_duplicates(["A", "B"])) == 15
    assert second.configs == first.configs
    assert second.frame["cached"].all()


X = np.ones(4, np.float32)
GOOD = {"y": wb.Out(X), "x": X, "n": np.int32(4)}


@pytest.mark.parametrize(
    ("entry", "args", "cause"),
    [
        ("other", GOOD, "no entry point 'other'; it has k"),
        ("k", {"y": wb.Out(X), "x": X}, r"takes 3 arguments \(y, x, n\) but is given 2"),
        ("k", GOOD | {"x": np.ones(4)}, r"'x' is an array of float64, but k declares 'float\* x'.*np.float32"),
        ("k", GOOD | {"n": np.int64(4)}, r"'n' is a scalar of int64.*np.int32\(value\)"),
        ("k", GOOD | {"n": 4}, r"np.int32\(4\)"),
    ],
)
def test_arguments_that_do_not_fit_opencl(write, each_opencl, entry, args, cause):
    source = write("k.cl", "__kernel void k(__global float *y, __global const float *x, int n) {}")
    with pytest.raises(wb.WorkbenchError, match=cause):
        wb.tune(wb.Kernel(source, entry, args=args, global_size=4), device=each_opencl)


@pytest.mark.parametrize(
    ("entry", "args", "cause"),
    [("other", GOOD, "other"), ("k", {"y": wb.Out(X)}, "too few"), ("k", GOOD | {"x": np.ones(4)}, "double")],
)
def test_arguments_that_do_not_fit_c(write, entry, args, cause):
    with pytest.raises(wb.WorkbenchError, match=f"don't fit.*{cause}"):
        wb.tune(wb.Kernel(write("k.c", "void k(float *y, const float *x, int n) {}"), entry, args=args))


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda twice: wb.Kernel("absent.cl", "k", args={}, global_size=1), "absent.cl' does not exist"),
        (lambda twice: wb.Kernel("kernel.hip", "k", args={}), "must end in .cl or .c"),
        (lambda twice: twice(space=wb.Space(x=[1])), "'x' is also the name of an argument"),
        (lambda twice: twice(space=wb.Space(status=[1])), "also the name of a column"),
        (lambda twice: wb.sweep(lambda A: twice(space=wb.Space(A=[1])), [{"A": 1}]), "name of a shape key"),
        (lambda twice: wb.sweep(lambda n: twice(), [{"m": 1}]), r"\(m=1\) doesn't fit"),
        (lambda twice: wb.tune(twice(space=wb.Space(A=[1]).where(lambda A: A > 1))), "A > 1"),
        (lambda twice: twice(global_size=4), "leave out global_size"),
        (lambda twice: twice(language="opencl", global_size=None), "needs a global_size"),
        (lambda twice: wb.tune(twice(language="opencl", global_size=4 / 2)), "whole numbers"),
        (lambda twice: wb.tune(twice(language="opencl", global_size=lambda WG: 1)), "'WG', which is not a parameter"),
        (lambda twice: wb.tune(twice(y=wb.Out())), "needs expect="),
        (lambda twice: wb.tune(twice(), device="cpu"), "doesn't run C kernels"),
        (lambda twice: wb.tune(twice(), device="abacus"), r"No device matches 'abacus'.*\(native\)"),
        (lambda twice: wb.tune(twice(), timing="hot"), "warm"),
        (lambda twice: wb.tune(twice(), timeout=0), "timeout is 0"),
        (lambda twice: wb.tune(twice(), budget=0), "budget is 0"),
        (lambda twice: twice(space=wb.Space(A=[1, 2])).variant(), "no value for A"),
        (lambda twice: wb.Source.from_text("\n#include HEADER", "opencl"), "kernel:2: an #include of a macro"),
        (lambda twice: twice(flags="-DNAME='x"), "no closing quotation"),
        (lambda twice: twice(flags=[3]), "a list of strings"),
        (lambda twice: twice(flags="-O2 -include"), "needs a path"),
        (lambda twice: wb.load("absent"), "does not exist"),
        (lambda twice: wb.load("exported.csv"), "read it with pandas"),
        (lambda twice: wb.Kernel("void k() {}", "k", args={}), "Source.from_text"),
        (lambda twice: wb.Kernel("k.c", args={}, launches=["k"]), "launches must be a list"),
        (lambda twice: twice(shape=(3, 4)), "shape must be a dict"),
        (lambda twice: twice(space=wb.Space(WG=[1, 2]), default={"WGX": 1}), "'WGX' is not a parameter"),
        (lambda twice: wb.tune(twice(), budgte=3), "no option 'budgte'.* budget"),
        (lambda twice: wb.tune(twice(), store=False), "None to keep nothing"),
        (lambda twice: wb.sweep(twice, 1024), "shapes must be a list"),
        (lambda twice: wb.compare(twice(), twice(), store=None), "no option 'store'"),
        (lambda twice: wb.compare(twice(), twice(), margin="2%"), "must be a fraction"),
        (lambda twice: wb.execute(twice), r"Pass kernel.variant"),
        (lambda twice: wb.pareto(twice()), "takes a frame"),
        (lambda twice: wb.replay(twice()), "takes a frame"),
        (lambda twice: wb.figures.heat_map(twice(), "A"), "takes a frame"),
    ],
)
def test_bad_requests(twice, attempt, cause):
    with pytest.raises(wb.WorkbenchError, match=cause):
        attempt(twice)


def test_a_compiler_that_does_not_run_is_named(twice, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(wb.WorkbenchError, match="CC is 'no-such-compiler'"):
        wb.tune(twice())


def test_execute_keeps_builds_and_constants_and_survives_a_crash(twice, each_backend, requests):
    weights = wb.Constant(np.arange(1003, dtype=np.float32))
    options = {"language": each_backend.language, "y": wb.Out(shape=1003, dtype=np.float32)}
    variant = twice(x=weights, **options).variant()
    first = wb.execute(variant)["y"]
    requests.clear()
    np.testing.assert_array_equal(wb.execute(variant.kernel)["y"], 2 * np.arange(1003))
    assert requests == ["execute"]

    with pytest.raises(wb.WorkbenchError, match="crashed"):
        wb.execute(twice("y[i + ((unsigned long)1 << 40)] = 0;", name="wild", **options).variant())
    np.testing.assert_array_equal(wb.execute(variant)["y"], first)

    del weights, variant
    gc.collect()
    wb.execute(twice(**options).variant())
    assert "release" in requests


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_a_processor_is_never_timed_while_a_build_runs_but_a_gpu_need_not_wait(twice, monkeypatch, kind):
    """The processor's runtime stands in for a GPU, which also takes the paths of a device with its own memory."""
    events, second_check = [], threading.Event()
    send = WorkerProcess.request

    def recording(self, name, *arguments, **options):
        if name == "check" and "check" in events:
            second_check.set()
        if kind == "gpu" and name == "build" and arguments[0].defines == (("A", "11"),):
            assert second_check.wait(60)
        reply = send(self, name, *arguments, **options)
        events.append(name)
        return reply

    monkeypatch.setattr(WorkerProcess, "request", recording)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1})
    kernel = twice("y[i] = (A == 5 ? 3 : 2) * x[i];", language="opencl", space=wb.Space(A=range(12)))
    frame = wb.tune(kernel, device=replace(wb.find_device("cpu"), kind=kind)).frame
    assert frame["status"].tolist() == ["ok"] * 5 + ["wrong"] + ["ok"] * 6
    assert ("build" in events[events.index("screen") :]) == (kind == "gpu")
    assert "build" not in events[len(events) - events[::-1].index("screen") :]


def test_a_trial_that_met_a_busy_moment_is_screened_again(fake, write):
    text = """
        def one(y):
            # The machine turns busy at A=1's first launch, and stays so until A=1 is launched after A=0.
            seen = MACHINE.setdefault("seen", [])
            seen += [A] * (seen[-1:] != [A])
            y[0] = 1
            return [10, 10.1, 50][A] * (5 if len(seen) in (2, 3) else 1)
    """
    kernel = wb.Kernel(write("k.fake", text), "one", args={"y": wb.Out(np.int32([1]))}, space=wb.Space(A=[0, 1, 2]))
    assert wb.tune(kernel).frame[["screen_ms", "tie"]].values.tolist() == [[10, True], [10.1, True], [50, False]]


def test_replace_changes_only_what_it_is_given(twice):
    kernel = twice(language="opencl", space=wb.Space(A=[1, 2], B=[1]), default={"A": 2, "B": 1}, flops=7)
    other = kernel.replace(space=wb.Space(A=[1], B=[1]), local_size=lambda A: 4 * A, defines={"C": 1})
    assert (other.default, other.flops, other.defines, other.source) == ({"B": 1}, 7, {"C": 1}, kernel.source)
    assert (kernel.default, kernel.defines, kernel.launches[0].local_size) == ({"A": 2, "B": 1}, {}, 16)
    assert wb.tune(other).best == {"A": 1, "B": 1}
    two_launches = kernel.replace(launches=[wb.Launch("twice", global_size=1003)] * 2)
    assert len(two_launches.replace(flops=1).launches) == 2
    assert len(two_launches.replace(entry="twice", global_size=1003).launches) == 1
    with pytest.raises(wb.WorkbenchError, match="no option 'flop'"):
        kernel.replace(flop=1)
    assert list(inspect.signature(kernel.replace).parameters) == list(inspect.signature(wb.Kernel).parameters)


def test_a_pool_keeps_its_worker_and_builds_between_calls(twice, requests):
    kernel = twice()
    with wb.DevicePool() as pool:
        pool.prebuild([kernel.variant()])
        wb.tune(kernel, client=pool, store=None)
        wb.compare(kernel, kernel, client=pool, limit_s=0.02)
    assert (requests.count("open"), requests.count("build")) == (1, 1)
