"""NVIDIA's side of profiling, on what an H200 gave. record.py makes the recordings, and blend.ptx is its driver's."""

import gzip
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench.backends.nvidia import nsight
from workbench.backends.nvidia.occupancy import occupancy
from workbench.backends.opencl.ptx_route import for_cuda
from workbench.explaining.diagnosis import diagnose
from workbench.explaining.measurements import whole_of
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.planning import Planner

HERE = Path(__file__).parent
COUNTERS = {*nsight.TOTALS, *nsight.RATES, *(f"stall_{name}_pct" for name in nsight.STALLS)}
BOUNDS = {"uncoalesced": "memory", "bank_conflicts": "memory", "spills": "memory", "few_groups": "latency"}


@pytest.fixture(params=["opencl", "cuda"])
def recorded(request):
    return json.loads(gzip.decompress((HERE / f"recorded-{request.param}.json.gz").read_bytes()))


def values_of(recording):
    """The recorded profile, with its counters parsed afresh from the report."""
    others = {name: value for name, value in recording["values"].items() if name not in COUNTERS}
    return others | whole_of(nsight.read_report(recording["report"]))


@pytest.mark.parametrize("entry", BOUNDS)
def test_a_planted_cause_is_named_first_and_its_twin_is_clear(recorded, planted, entry):
    slow, cured = (diagnose(values_of(recorded[name])) for name in (entry, f"{entry} cured"))
    assert {*slow.causes} & {*planted.GPU_CAUSES.values()} == {slow.causes[0]} == {planted.GPU_CAUSES[entry]}
    assert not {*cured.causes} & {*planted.GPU_CAUSES.values()}
    assert (slow.bound, cured.bound) == (BOUNDS[entry], "arithmetic" if entry == "spills" else "memory")
    assert slow.share < 0.5 < cured.share


def test_the_counters_are_those_that_the_kernels_must_cause(recorded):
    strided, tiled = (values_of(recorded[name]) for name in ("uncoalesced", "bank_conflicts"))
    warps_of_loads = 4096 * 4096 / 32
    assert strided.keys() >= COUNTERS
    assert (strided["load_requests"], strided["load_sectors"]) == (warps_of_loads, 32 * warps_of_loads)
    assert (strided["load_efficiency_pct"], strided["store_efficiency_pct"]) == (12.5, 100)
    assert tiled["bank_conflicts"] == pytest.approx(31 * warps_of_loads, rel=0.05)
    assert 90 < sum(value for name, value in tiled.items() if name.startswith("stall_")) <= 101


def test_occupancy_is_what_nsight_compute_says(recorded):
    for values in map(values_of, recorded.values()):
        computed, _ = occupancy((9, 0), int(values["group_size"]), values["registers"], values["local_bytes"])
        assert computed == pytest.approx(values["occupancy_pct"], abs=0.01)


def test_without_counters_the_compiler_still_shows_spills_and_too_few_groups(recorded):
    for entry, cause in {"spills": "spills", "few_groups": "too few work-groups"}.items():
        values = {name: value for name, value in recorded[entry]["values"].items() if name not in COUNTERS}
        assert diagnose(values).causes[0] == cause


def test_a_counter_that_a_gpu_lacks_is_left_out_and_a_refusal_is_explained(recorded):
    report = recorded["uncoalesced"]["report"]
    (launch,) = nsight.read_report(report.replace('"12.50"', '"n/a"'))
    assert "load_efficiency_pct" not in launch and "load_sectors" in launch
    assert "uncoalesced loads" not in diagnose({"time_ms": 1, "fastest_ms": 1} | launch).causes
    assert nsight.complaint(report) is None and not nsight.read_report("==PROF== Connected to process 1\n")
    assert "administrators" in nsight.complaint("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission")


def test_launches_are_summed_or_weighted_by_their_time():
    short = {"profiled_ns": 1, "load_sectors": 5, "dram_pct": 10, "registers": 99}
    long = {"profiled_ns": 3, "load_sectors": 7, "dram_pct": 50, "registers": 20}
    assert whole_of([short, long]) == {"profiled_ns": 4, "load_sectors": 12, "dram_pct": 40, "registers": 20}


def test_opencl_ptx_is_rewritten_for_the_cuda_driver(planted):
    job = Planner().job(planted.with_local_and_constant_arguments().variant())
    plan = replace(job.plan, calls=(job.plan.calls[0], replace(job.plan.calls[1], local_size=None)))
    ptx, plan = for_cuda((HERE / "blend.ptx").read_text(), plan, job.arrays, lambda _: (128, 1, 1))
    assert [(call.entry, call.local_size) for call in plan.calls] == [("blend_0", (64, 1)), ("blend_1", (128, 1))]
    assert re.findall(r"\.entry (\w+)", ptx) == ["blend_0", "blend_1"] and not re.search(r"%envreg|\.ptr", ptx)
    assert len(re.findall(r"\.shared \.align 128 \.b8 \w+\[256\];", ptx)) == 4 and "%nctaid.x" in ptx
    weights = re.search(r"\.const .* = \{(.*)\}", ptx)[1].split(",")
    assert np.frombuffer(bytes(map(int, weights)), np.float32).tolist() == [1, 2, 3, 4]
    assert not re.search(r"ld\.param.*blend_param_[234]", ptx)


def test_images_are_refused_on_that_route():
    source = wb.Source.from_text("__kernel void k(read_only image2d_t x) {}", "opencl")
    job = Planner().job(
        wb.Kernel(source, "k", args={"x": wb.Image(np.ones((4, 4, 4), np.float32))}, global_size=1).variant()
    )
    with pytest.raises(WorkbenchError, match="Images and samplers"):
        for_cuda("", job.plan, job.arrays, tuple)
