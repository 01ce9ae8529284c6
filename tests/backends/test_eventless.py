"""Several launches on an NVIDIA GPU get no events between them. A CPU poses as one here."""

from dataclasses import replace

import numpy as np

import workbench as wb
from workbench.kernel.keys import key_of
from workbench.kernel.planning import Planner
from workbench.measuring.trial import TIMING_VERSION, trial_key

TEXT = """
__kernel void number(__global int *y) { y[get_global_id(1) * 6 + get_global_id(0)] = get_local_id(0); }
__kernel void raise(__global int *y) { y[get_global_id(0)] += 10; }
__kernel __attribute__((reqd_work_group_size(2, 1, 1))) void in_pairs(__global int *y) {}
"""
EXPECTED = np.array([0, 1, 2, 0, 11, 12, 10, 1, 2, 0, 1, 2], np.int32)


RAISE = wb.Launch("raise", global_size=3, global_offset=4)


def posing():
    return replace(wb.find_device("cpu"), kind="gpu", compute_capability=(8, 0))


def kernel_ending_in(last):
    launches = [wb.Launch("number", global_size=(6, 2), local_size=(3, 1)), last]
    return wb.Kernel(wb.Source.from_text(TEXT, "opencl"), args={"y": wb.Out(EXPECTED)}, launches=launches)


def test_sizes_offsets_and_order_are_kept():
    assert np.array_equal(wb.execute(kernel_ending_in(RAISE).variant(), device=posing())["y"], EXPECTED)


def test_the_launches_are_timed_by_the_device():
    row = wb.tune(kernel_ending_in(RAISE), device=posing(), store=None).frame.iloc[0]
    assert row["status"] == "ok"
    assert min(row["samples_ms"]) > 0


def test_a_refused_launch_names_its_cause():
    kernel = kernel_ending_in(wb.Launch("in_pairs", global_size=3, local_size=3))
    row = wb.tune(kernel, device=posing(), store=None).frame.iloc[0]
    assert row["status"] == "launch_error"
    assert "INVALID_WORK_GROUP_SIZE" in row["message"]


def test_only_times_that_were_stored_with_events_between_launches_are_measured_again():
    several = Planner().job(kernel_ending_in(RAISE).variant()).plan
    one, nvidia = replace(several, calls=several.calls[:1]), posing()

    def is_reused(plan, device):
        return trial_key(plan, {}, device, "warm") == key_of(TIMING_VERSION, plan.key, {}, device.key, "warm")

    assert not is_reused(several, nvidia)
    assert is_reused(one, nvidia)
    assert is_reused(several, replace(nvidia, compute_capability=(0, 0)))
