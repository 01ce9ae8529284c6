"""Profiles on the CPU: counters, the simulator, the store, and planted causes."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench.backends.perf_events import EVENTS
from workbench.explaining.advice import advice_for
from workbench.explaining.diagnosis import diagnose
from workbench.explaining.simulation import simulate
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.planning import Planner


@pytest.fixture(scope="module")
def pool():
    with wb.DevicePool() as kept:
        yield kept


def causes(variant, pool, **given):
    """Whatever the times were: on a busy machine a kernel can seem to be at its ceiling, and get no advice."""
    values = wb.profile(variant, energy=False, client=pool).values
    return [each.cause for each in advice_for(values | given, "memory")]


def simulated(kernel):
    found = simulate(Planner().job(kernel.variant()))
    return {name.removeprefix("simulated_"): value for name, value in found.values.items()}, found.absent


def test_each_counter_is_there_or_absent_with_its_reason(twice, pool):
    touch = """if (!i) {
        char *fresh = mmap(0, 40 * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (int k = 0; k < 40; k++) fresh[k * page] = 1;
        munmap(fresh, 40 * page);
    }"""
    preamble = "#include <sys/mman.h>\n#include <unistd.h>\n#define page getpagesize()"
    profile = wb.profile(twice(f"{touch} y[i] = 2 * x[i];", preamble=preamble), client=pool)
    for name in EVENTS:
        assert (name in profile.frame) != (name in profile.absent)
    assert ("energy_j" in profile) != ("energy" in profile.absent) and all(profile.absent.values())
    assert not profile.frame.isna().any(axis=None) and profile["busy_threads"] == 1
    if "page_faults" not in profile:
        pytest.skip(profile.absent["page_faults"])
    assert profile["page_faults"] == pytest.approx(40, abs=1) and profile["cpu_time_ns"] > 0


def test_metrics_join_the_stored_row_and_older_stores_open_whole(twice, pool, requests):
    Path("results").mkdir()
    old = [
        shutil.copy(file, "results") for file in sorted(Path(__file__).parents[1].glob("data/store-version-*.jsonl"))
    ]
    before = wb.load()
    kernel = twice(space=wb.Space(A=[1, 2]))
    run = wb.tune(kernel, client=pool)
    profile = wb.profile(kernel.variant(**run.best), client=pool)
    frame = wb.load()
    assert len(old) == 2
    pd.testing.assert_frame_equal(frame.iloc[: len(before)][list(before)], before, check_dtype=False)
    (row,) = frame.dropna(subset="copy_gb_per_s").to_dict("records")
    assert len(frame) == len(before) + 2 and row["best"] and row["time_ms"] == run.time_ms
    assert row["copy_gb_per_s"] == pytest.approx(profile["copy_gb_per_s"])
    requests.clear()
    assert wb.tune(kernel, client=pool).frame["copy_gb_per_s"].count() == 1 and "screen" not in requests


def test_a_wrong_kernel_gets_no_profile(twice, pool):
    with pytest.raises(WorkbenchError, match=r"Can't profile twice.*It is wrong"):
        wb.profile(twice("y[i] = 3 * x[i];"), client=pool)
    assert not Path("results").exists()


def test_the_simulator_counts_exactly_and_says_of_how_many_work_items(twice, program):
    program("oclgrind")
    small, _ = simulated(twice(language="opencl"))
    assert (small["work_items"], small["global_loads"], small["global_store_bytes"]) == (1008, 1003, 4012)
    assert small["load_efficiency_pct"] == small["store_efficiency_pct"] == 100
    large, _ = simulated(twice("y[i * 33 % n] = 2 * x[i];", language="opencl", n=1 << 20))
    assert (large["work_items"], large["global_loads"], large["float_operations"]) == (32, 32, 32)
    assert (large["load_efficiency_pct"], large["store_efficiency_pct"], large["store_line"]) == (100, 12.5, 4)
    values, absent = simulated(twice("y[i] = sub_group_broadcast(x[i], 0);", language="opencl"))
    assert not values and "can't simulate" in absent["Oclgrind's counts"]


def test_indices_that_come_from_an_input_are_traced_as_they_are(program):
    program("oclgrind")
    text = """__kernel void k(__global float *y, __global float *x, __global int *at) {
        y[get_global_id(0)] = x[at[get_global_id(0)]];
    }"""
    for at, efficiency_pct in [(np.arange(256), 100), (np.arange(256) * 2 % 256, 50)]:
        args = {"y": wb.Out(shape=256, dtype=np.float32), "x": np.ones(256, np.float32), "at": at.astype(np.int32)}
        values, _ = simulated(wb.Kernel(wb.Source.from_text(text, "opencl"), "k", args=args, global_size=256))
        assert values["load_efficiency_pct"] == efficiency_pct


@pytest.mark.parametrize("compiler", ["", "gcc"])
def test_a_loop_that_was_not_vectorized_is_named_and_its_twin_is_not(planted, pool, monkeypatch, program, compiler):
    if compiler:
        monkeypatch.setenv("CC", program(compiler))
    kernel = planted.scalar_loop()
    assert ["a loop that wasn't vectorized" in causes(kernel.variant(CURED=each), pool) for each in (False, True)] == [
        True,
        False,
    ]


def test_uncoalesced_loads_and_too_few_work_groups_are_named_on_a_cpu(planted, pool, program):
    program("oclgrind")
    device, kernel = wb.find_device("cpu"), planted.planted("few_groups", side=256)
    if device.compute_units > 1:
        assert [
            "too few work-groups" in causes(kernel.variant(CURED=each).on(device), pool) for each in (False, True)
        ] == [True, False]
    kernel = planted.planted("uncoalesced", side=256)
    # Rows of their own hurt a CPU only in vector code, and whether it gets that is up to the runtime.
    for cured, gathers, named in [(False, 1, True), (False, 0, False), (True, 1, False)]:
        found = causes(kernel.variant(CURED=cured).on(device), pool, loop_gathers=gathers)
        assert ("uncoalesced loads" in found) == named


@pytest.mark.parametrize(
    ("rates", "bound", "words"),
    [
        ({"gb_per_s": 95}, "memory", "95% of the 100 GB/s of a plain copy of that size. Only moving fewer bytes"),
        ({"gb_per_s": 5, "gflop_per_s": 140, "peak_gflop_per_s": 200}, "arithmetic", "70% of the 200 GFLOP/s"),
        ({"gb_per_s": 5, "gflop_per_s": 20, "peak_gflop_per_s": 200}, "latency", "no one cause"),
        ({"gb_per_s": 99, "least_launch_ms": 0.9}, "latency", "Too little work: it takes 1,000 µs"),
        ({}, "unknown", "Counting each argument once, it moves up to 8 GB/s"),
        (
            {"gb_per_s": 70, "throttled": True, "throttle_reasons": "power cap", "clock_mhz": 900},
            "memory",
            "throttled (power cap)",
        ),
        ({"l1_load_misses": 1e6, "instructions": 4e6}, "unknown", "Cache misses: 25% of instructions"),
        ({"branch_misses": 1e5, "cycles": 3e6}, "unknown", "Unpredictable branches: one is missed in every 30 cycles"),
    ],
)
def test_the_bound_follows_from_the_values(rates, bound, words):
    diagnosis = diagnose({"time_ms": 1, "fastest_ms": 1, "footprint_bytes": 8e6, "copy_gb_per_s": 100, **rates})
    assert diagnosis.bound == bound and words in repr(diagnosis)
