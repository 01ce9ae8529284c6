"""All of CUDA that needs no GPU, with the real NVRTC."""

import ctypes.util
import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.backends.cuda.backend import BACKEND
from workbench.backends.cuda.compiler import compile_module
from workbench.backends.cuda.compute_sanitizer import TOOLS
from workbench.backends.cuda.entries import passed_slots
from workbench.backends.cuda.geometry import grid_and_block
from workbench.kernel.plan import Call
from workbench.kernel.planning import Planner
from workbench.measuring.trial import Failure

X = np.ones(64, np.float32)


def kernel_of(text, entry="k", args=None, **options):
    return wb.Kernel(wb.Source.from_text(text, "cuda", name="k.cu"), entry, args=args or {}, global_size=64, **options)


def build(kernel):
    job = Planner().job(kernel.variant())
    return job.plan, compile_module(job.build, "sm_80")


def mismatch(parameters, args, before=""):
    return BACKEND.argument_mismatch(*build(kernel_of(f"{before}\n__global__ void k({parameters}) {{}}", args=args)))


def test_a_template_is_inspected_for_an_architecture(write):
    write("lib/tile.cuh", "#pragma once\n#define PADDING 7\n")
    text = """
        #include "tile.cuh"
        namespace lib {
        template <class T, int TILE> __global__ void flip(T *y) {
            __shared__ T tile[TILE + PADDING];
            tile[threadIdx.x] = y[threadIdx.x];
            __syncthreads();
            y[threadIdx.x] = tile[TILE - 1 - threadIdx.x];
        }}
    """
    options = {"args": {"y": wb.InOut(X)}, "global_size": 64, "include_dirs": ["lib"], "defines": {"PADDING": 2}}
    kernel = wb.Kernel(write("flip.cu", text), "lib::flip<float, TILE>", space=wb.Space(TILE=[64]), **options)
    found = wb.inspect(kernel, device="sm_90")
    resources = found.resources["lib::flip<float, 64>"]
    assert (resources.local_bytes, resources.spill_bytes) == (4 * 66, 0) and resources.registers > 0
    assert ".target sm_90\n" in found.code and "BAR.SYNC" in found.sass


def test_spills_and_an_instruction_of_one_architecture():
    text = """__global__ void k(float *y) {
        float kept[64];
        for (int i = 0; i < 64; i++) kept[i] = y[i];
        __syncthreads();
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
        for (int i = 0; i < 64; i++) y[i] = kept[63 - i];
    }"""
    kernel = kernel_of(text, flags="-O3 -maxrregcount 32 -Xptxas -O3 -Xcompiler -Wall")
    assert wb.inspect(kernel, device="sm_90a").resources["k"].spill_bytes > 0
    assert ".target sm_90a" in wb.inspect(kernel.replace(flags="-arch sm_90a"), device="sm_90").code
    with pytest.raises(wb.WorkbenchError, match="wgmma"):
        wb.inspect(kernel, device="sm_90")


def test_the_toolkits_headers_and_the_hosts():
    headers = "stdio.h stdint.h float.h limits.h math.h cuda.h cuda_runtime.h cuda_bf16.h cuda_fp8.h mma.h"
    headers += " cooperative_groups.h"
    text = "".join(f"#include <{each}>\n" for each in headers.split())
    text += """
        __global__ void k(__nv_fp8_e4m3 *y, uint32_t n) { y[n] = __nv_fp8_e4m3(fminf(FLT_MAX, INFINITY) * M_PI); }
        static_assert(INT_MAX == INT32_MAX && 1 + FLT_EPSILON > 1 && 1 + FLT_EPSILON / 2 == 1, "");
        __global__ void waits(int *y) { cooperative_groups::this_grid().sync(); }
    """
    launches = [wb.Launch(entry, global_size=1) for entry in ("k", "waits")]
    _, built = build(wb.Kernel(wb.Source.from_text(text, "cuda"), args={}, launches=launches))
    assert (built.log, built.cooperative) == ("", {"waits"})


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("\n__global__ void k() { oops; }", "build_error", 'k.cu:2: error: identifier "oops"'),
        ("#error unsupported: too narrow", "unsupported", "too narrow"),
        ("__global__ void other() {}", "build_error", "The entry point k is no __global__ function"),
        ("__device__ void k() {}", "build_error", "The entry point k is no __global__ function"),
    ],
)
def test_a_failed_build_says_why(text, status, words):
    with pytest.raises(Failure) as caught:
        build(kernel_of(text))
    assert caught.value.status == status and words in caught.value.message


@pytest.mark.parametrize(
    ("parameter", "right", "wrong", "advice"),
    [
        ("const float *__restrict__", X, X.astype(np.float64), "an array of float32"),
        ("float4 *", X, np.float32(1), "an array"),
        ("void *", None, np.int64(0), "an array"),
        ("size_t", np.uint64(1), np.int32(1), "np.uint64(value)"),
        ("int", np.int32(1), np.float32(1), "np.int32(value)"),
        ("bool", np.bool_(True), X, "np.uint8(value)"),
        ("half", np.float16(1), np.float32(1), "np.float16(value)"),
        ("nv_bfloat16", ml_dtypes.bfloat16(1), np.float32(1), "one of 2 bytes"),
        ("Pair", np.zeros((), np.dtype("i1, f8", align=True))[()], np.zeros((), "i1, f8")[()], "one of 16 bytes"),
    ],
)
def test_an_argument_of_another_type_is_refused(parameter, right, wrong, advice):
    before = "#include <cuda_bf16.h>\nstruct Pair { char a; double b; };"
    assert mismatch(f"{parameter} a", {"a": right}, before) is None
    assert f"Pass {advice}" in mismatch(f"{parameter} a", {"a": wrong}, before)


def test_shared_and_constant_memory_are_no_parameters():
    before = "__constant__ float taps[64]; namespace lib { __constant__ int count; }"
    args = {"tile": wb.Local(1 << 16), "y": wb.Out(X), "taps": X, "count": np.int32(3)}
    for parameters, passed in [("float *y", (1,)), ("float *y, float *copy, int n", (1, 2, 3))]:
        plan, built = build(kernel_of(f"{before} __global__ void k({parameters}) {{}}", args=args))
        assert (passed_slots(plan, plan.calls[0], built), BACKEND.argument_mismatch(plan, built)) == (passed, None)
    assert "has 512 bytes" in mismatch("float *y", args | {"taps": X.astype(float)}, before)
    assert "takes 2 arguments (float*, int) but is given 1 (y)" in mismatch("float *y, int n", args, before)


def test_what_cuda_can_not_express_is_refused():
    with pytest.raises(wb.WorkbenchError, match="threads, not of blocks"):
        kernel_of("").replace(global_size=None)
    for option, words in [({"round_up": False}, "whole blocks"), ({"global_offset": 1}, "Only OpenCL")]:
        with pytest.raises(wb.WorkbenchError, match=words):
            kernel_of("", **option)
    with pytest.raises(wb.WorkbenchError, match="OpenCL image"):
        build(kernel_of("", args={"x": wb.Image(X.reshape(8, 8))}))


@given(st.lists(st.integers(1, 60_000), min_size=1, max_size=3), st.integers(1, 1024))
def test_without_a_local_size_exactly_the_global_size_runs(sizes, most):
    grid, block = grid_and_block(Call("k", (), tuple(sizes)), most)
    assert np.multiply(grid, block).tolist() == [*sizes, 1, 1][:3] and np.prod(block) <= most


@pytest.mark.parametrize(("threads", "block"), [((2048,), (2048,)), ((1, 1, 128),) * 2, ((1, 1 << 16), (1, 1))])
def test_a_launch_past_the_limits_is_refused(threads, block):
    with pytest.raises(Failure, match=r"illegal|limit"):
        grid_and_block(Call("k", (), threads, block), 1024)


def test_a_t1_problem(write):
    text = '__constant__ float taps[4]; __constant__ int n; extern "C" __global__ void k(float *y) { y[n] = taps[WG]; }'
    write("k.cu", text)
    arguments = [
        {"Name": "y", "Type": "float", "MemoryType": "Vector", "AccessType": "WriteOnly", "Size": 8},
        {"Name": "taps", "Type": "float", "MemoryType": "Symbol", "Size": 4, "FillValue": 2},
        {"Name": "n", "Type": "int32", "MemoryType": "Symbol", "FillValue": 1},
    ]
    specification = {"Language": "CUDA", "KernelName": "k", "KernelFile": "k.cu", "SharedMemory": 100}
    specification |= {"GlobalSize": {"X": 5}, "LocalSize": {"X": "WG"}, "Arguments": arguments}
    space = {"TuningParameters": [{"Name": "WG", "Type": "int", "Values": "[2]"}]}
    problem = write("k.json", json.dumps({"ConfigurationSpace": space, "KernelSpecification": specification}))
    plan, built = build(wb.Kernel.from_t1(problem))
    assert [(slot.role, slot.nbytes) for slot in plan.slots[1:]] == [("input", 16), ("scalar", 4), ("local", 100)]
    assert (plan.calls[0].global_size, BACKEND.argument_mismatch(plan, built)) == ((10,), None)


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="This machine has NVIDIA's driver.")
def test_with_no_driver_one_sentence_says_what_to_install():
    with pytest.raises(wb.WorkbenchError, match=r"^No CUDA device was found: install NVIDIA's driver[^.]*\.$"):
        wb.tune(kernel_of("__global__ void k() {}"), device="gpu")


def test_with_no_extra_one_sentence_says_what_to_install(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(wb.WorkbenchError, match=r"^CUDA kernels need the `cuda` extra"):
        wb.inspect(kernel_of("__global__ void k() {}"), device="sm_90")


def test_the_sanitizers_recorded_reports_are_read():
    logs = Path(__file__).parents[1] / "data" / "compute-sanitizer"
    found = {each.tool: each.findings((logs / f"{each.tool}.txt").read_text()) for each in TOOLS}
    assert {tool: [(each.kind, each.line, each.other_line) for each in found[tool]] for tool in found} == {
        "memcheck": [("out-of-bounds write", 5, None)],
        "racecheck": [("race", 5, 5)],
        "initcheck": [("uninitialized", 5, None)] * 2,
        "synccheck": [],
    }
    stray = found["memcheck"][0]
    assert (stray.file, stray.entry, stray.work_item) == ("k.cu", "k", "thread (255,0,0) in block (3,0,0)")


def test_a_bundled_operator_refuses_a_cuda_device():
    card = wb.Device("A card (CUDA)", "gpu", "CUDA", "cuda", compute_units=8, max_group_size=1024, local_bytes=1 << 16)
    with pytest.raises(wb.WorkbenchError, match="softmax is written in OpenCL and C"):
        wb.ops.softmax(X.reshape(8, 8), device=card)
