import numpy as np
import pytest

import workbench as wb

SOURCE = """
    // FAULT 1 reads past the end; 2 leaves out a barrier.
    __kernel void reverse(__global float *y, __global const float *x) {
        __local float staged[8];
        int i = get_local_id(0);
        staged[i] = x[i];
        if (FAULT == 1) staged[i] += 0 * x[i + 1];
        if (FAULT != 2) barrier(CLK_LOCAL_MEM_FENCE);
        y[i] = staged[7 - i];
    }
"""


@pytest.fixture
def kernel(write):
    x = np.arange(8, dtype=np.float32)
    args = {"y": wb.Out(x[::-1]), "x": x}
    space = wb.Space(FAULT=[0, 1, 2])
    return wb.Kernel(write("reverse.cl", SOURCE), "reverse", args=args, space=space, global_size=8, local_size=8)


def test_a_sound_kernel_is_clean(kernel):
    assert wb.sanitize(kernel.variant(FAULT=0)).empty


def test_a_read_one_past_the_end_is_found_with_its_line(kernel):
    found = wb.sanitize(kernel.variant(FAULT=1))
    assert found[["kind", "file", "line", "work_item", "count"]].values.tolist() == [
        ["out-of-bounds read", "reverse.cl", 6, "(7,0,0)", 1]
    ]


def test_a_missing_barrier_is_a_race_between_two_lines(kernel):
    found = wb.sanitize(kernel.variant(FAULT=2))
    assert found[["kind", "line", "other_line"]].values.tolist() == [["race", 5, 8]]


def test_a_missing_simulator_is_named(kernel, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(wb.WorkbenchError, match="needs Oclgrind"):
        wb.sanitize(kernel.variant(FAULT=0))


def test_restrict_in_an_inlined_helper_does_not_stop_the_simulator(write):
    source = """
        static inline void move(__global int *restrict to, __global const int *__restrict__ from) { *to = *from; }
        __kernel void k(__global int *y, __global const int *x) { move(y, x + 1); }
    """
    kernel = wb.Kernel(write("k.cl", source), "k", args={"y": wb.Out(np.int32([1])), "x": np.int32([1])}, global_size=1)
    assert wb.sanitize(kernel)[["kind", "line"]].values.tolist() == [["out-of-bounds read", 1]]


@pytest.mark.parametrize("unset", ["staged[1]", "scratch[0]", "y[0]", "own[x[0]]"])
def test_uninitialized_memory_of_each_kind_is_found(write, unset):
    source = f"""
        __kernel void k(__global int *y, __global const int *x, __global int *scratch) {{
            __local int staged[2];
            int own[2];
            staged[0] = own[0] = x[0];
            y[0] = staged[0] + {unset};
        }}
    """
    args = {"y": wb.Out(np.int32([1])), "x": np.int32([1]), "scratch": wb.Scratch(4)}
    found = wb.sanitize(wb.Kernel(write("k.cl", source), "k", args=args, global_size=1))
    assert found[["kind", "line"]].values.tolist() == [["uninitialized", 5]]


@pytest.mark.parametrize(
    "text",
    [
        "#pragma OPENCL EXTENSION cl_khr_subgroups : enable\n"
        "__kernel void k(__global int *y) { *y = sub_group_reduce_add(1); }",
        "__kernel void k(__global int *y) { *y = get_sub_group_size(); }",
        "__kernel void k(__global int *y) { *y = intel_sub_group_shuffle(1, 0); }",
        "__kernel void k(__global int *y) { *y = work_group_reduce_add(1); }",
    ],
)
def test_what_the_simulator_lacks_is_not_blamed_on_the_kernel(write, text):
    kernel = wb.Kernel(write("k.cl", text), "k", args={"y": wb.Out(np.int32([1]))}, global_size=1)
    with pytest.raises(wb.WorkbenchError, match=r"Oclgrind can't simulate.*_group_"):
        wb.sanitize(kernel)
