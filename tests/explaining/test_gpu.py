"""Profiles on an NVIDIA GPU, under `pytest --gpu`. They need Nsight Compute, and the right to read the counters."""

import numpy as np
import pytest

import workbench as wb
from workbench.explaining import gpu_counters
from workbench.explaining.measurements import GPU_COUNTERS
from workbench.operators.matmul.kernels import make_kernel

QUICK = {"device": "gpu", "energy": False, "simulate": False, "store": None}


@pytest.mark.parametrize("language", ["opencl", "cuda"])
@pytest.mark.parametrize("entry", ["uncoalesced", "bank_conflicts", "spills", "few_groups"])
def test_a_planted_cause_is_named_and_its_twin_is_clear(gpu, planted, entry, language):
    kernel = planted.planted(entry, language)
    slow, cured = (wb.profile(kernel.variant(CURED=each), **QUICK).diagnosis.causes for each in (False, True))
    assert slow[0] == planted.GPU_CAUSES[entry] and not {*cured} & {*planted.GPU_CAUSES.values()}


def test_local_and_constant_arguments_take_the_ptx_route(gpu, planted):
    profile = wb.profile(planted.with_local_and_constant_arguments(), **QUICK)
    assert profile.launches["store_requests"].tolist() == [64, 64] and profile["store_requests"] == 128


def test_an_unchecked_kernel_in_place_with_no_local_size_is_counted_and_metered(gpu):
    text = "__kernel void grow(__global float *y) { y[get_global_id(0)] += get_local_size(0); }"
    args = {"y": wb.InOut(np.ones(4_000_000, np.float32))}
    kernel = wb.Kernel(wb.Source.from_text(text, "opencl"), "grow", args=args, global_size=4_000_000)
    profile = wb.profile(kernel, **QUICK | {"energy": True})
    assert profile["work_groups"] * profile["group_size"] == 4_000_000
    assert profile["energy_j"] > 0 and profile["clock_mhz"] > 0


def test_counters_of_a_translation_that_is_wrong_are_not_believed(gpu, twice, monkeypatch):
    def mistranslated(*arguments):
        ptx, plan = translate(*arguments)
        return ptx.replace("%ctaid.x", "%ctaid.y"), plan

    translate = gpu_counters.for_cuda
    monkeypatch.setattr(gpu_counters, "for_cuda", mistranslated)
    profile = wb.profile(twice(language="opencl"), **QUICK)
    assert "can't be believed" in profile.absent[GPU_COUNTERS] and "load_sectors" not in profile


def test_opencl_builds_are_compared_by_their_machine_code(gpu, planted):
    kernel = planted.planted("few_groups", side=256)  # CURED changes the PTX only of the other entry points
    assert wb.compare_builds(kernel.variant(CURED=False), kernel.variant(CURED=True), device=gpu).same_code
    kernel = planted.planted("spills", side=256)
    assert "\n-STL " in wb.compare_builds(kernel.variant(CURED=False), kernel.variant(CURED=True), device=gpu).diff


def test_tensor_cores_are_seen_and_asynchronous_copies_are_not_called_uncoalesced(gpu):
    profile = wb.profile(make_kernel(gpu, 1024, 2048, 2048, dtype="float16"), **QUICK)
    assert profile["tensor_pct"] > 20 and "uncoalesced loads" not in profile.diagnosis.causes
