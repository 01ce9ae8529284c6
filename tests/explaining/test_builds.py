"""Two builds side by side."""

import pickle
import re

import numpy as np
import pytest

import workbench as wb
from workbench.backends.machine_code import instruction_mix as kinds
from workbench.kernel.errors import WorkbenchError

X = np.arange(64, dtype=np.float32)
SPACE = {
    "space": wb.Space(CONSTANT=[3, 4], ELSEWHERE=[1, 2], WG=[16, 32]),
    "default": {"CONSTANT": 3, "ELSEWHERE": 1, "WG": 16},
}
SOURCES = {
    "opencl": """
        __constant float TABLE[3] = {1, 2, CONSTANT};
        __kernel void unused(__global float *y) { y[0] = ELSEWHERE; }
        __kernel void scale(__global float *y, __global const float *x) {
            y[get_global_id(0)] = x[get_global_id(0)] * TABLE[get_global_id(0) % 3];
        }""",
    "c": """
        static const float TABLE[3] = {1, 2, CONSTANT};
        void unused(float *y) { y[0] = ELSEWHERE; }
        void scale(float *y, const float *x) { for (int i = 0; i < 64; i++) y[i] = x[i] * TABLE[(int)x[i] % 3]; }""",
    "cuda": """
        __constant__ float TABLE[3] = {1, 2, CONSTANT};
        __global__ void unused(float *y) { y[0] = ELSEWHERE; }
        __global__ void scale(float *y, const float *x) {
            y[threadIdx.x] = x[threadIdx.x] * TABLE[threadIdx.x % 3];
        }""",
}


def scale(language):
    sizes = {} if language == "c" else {"global_size": 64, "local_size": lambda WG: WG}
    args = {"y": wb.Out(shape=64, dtype=np.float32), "x": X}
    return wb.Kernel(wb.Source.from_text(SOURCES[language], language), "scale", args=args, **SPACE, **sizes)


def check_sameness(kernel, device):
    same = wb.compare_builds(kernel, kernel.variant(ELSEWHERE=2), device=device)
    assert same.same_code and not same.diff and same.finding == "The two builds are the same machine code."
    different = wb.compare_builds(kernel, kernel.variant(CONSTANT=4), device=device)
    assert different.same_code is False and "\n+" in different.diff and "Diff of the code" in different._repr_html_()


def test_code_that_never_runs_makes_no_difference_and_one_constant_does(each_device, program):
    program("objdump")
    check_sameness(scale(each_device.language), each_device)


def test_pocl_shows_the_code_that_it_compiles_for_the_work_group_size(each_opencl, program):
    program("objdump")
    kernel = scale("opencl")
    assert wb.compare_builds(kernel, kernel.variant(WG=32), device=each_opencl).same_code != (
        "PoCL" in each_opencl.name
    )


def test_sameness_is_judged_for_cuda_and_gcc_too(monkeypatch, program):
    check_sameness(scale("cuda"), "sm_90")
    kernel = scale("cuda")
    assert "different sizes" in wb.compare_builds(kernel, kernel.variant(WG=32), device="sm_90").finding
    monkeypatch.setenv("CC", program("gcc"))
    check_sameness(scale("c"), "native")


def test_registers_spills_occupancy_and_the_mix_on_a_gpu(planted):
    kernel = planted.planted("spills", "cuda", side=512)
    builds = wb.compare_builds(kernel.variant(CURED=False), kernel.variant(CURED=True), device="sm_90")
    table = builds.frame
    assert "STL" in builds.diff and not re.search(r"\w\.L\d", builds.diff)  # as in LOP3.LUT, which is no label
    a, b = (dict(zip(table["quantity"], table[side], strict=True)) for side in "ab")
    assert a["registers"] == 64 < b["registers"] and a["spilled bytes"] > b["spilled bytes"] == 0
    assert (a["occupancy (%)"], a["occupancy is limited by"]) == (50, "registers")
    assert a[f"instructions: {kinds.STACK}"] > b[f"instructions: {kinds.STACK}"] == 0


@pytest.mark.parametrize("compiler", ["", "gcc"])
def test_a_comparison_shows_which_side_was_vectorized_and_where(twice, monkeypatch, program, compiler):
    if compiler:
        monkeypatch.setenv("CC", program(compiler))
    body = 'if (BLOCKED) __asm__ volatile("" ::: "memory"); y[i] = 2 * x[i];'
    kernel = twice(body, space=wb.Space(BLOCKED=[True, False]))
    comparison = pickle.loads(
        pickle.dumps(wb.compare(kernel.variant(BLOCKED=True), kernel.variant(BLOCKED=False), limit_s=0.01))
    )
    builds = wb.compare_builds(comparison)
    assert builds.remarks[["side", "place", "vectorized"]].to_numpy().tolist() == [
        ["a", "twice.c:2", False],
        ["b", "twice.c:2", True],
    ]
    assert "only b vectorizes twice.c:2" in builds.finding


def test_what_has_no_two_builds_is_refused(twice):
    kernel = twice()
    with pytest.raises(WorkbenchError, match="two variants, or one result"):
        wb.compare_builds(kernel)
    with pytest.raises(WorkbenchError, match="doesn't build"):
        wb.compare_builds(kernel, twice("nonsense", name="broken"))
    with pytest.raises(WorkbenchError, match="Function has no build"):
        wb.compare(kernel, wb.Function(lambda x: 2 * x), limit_s=0.01).builds()


@pytest.mark.parametrize(
    ("architecture", "kind", "instructions"),
    [
        (
            "x86-64",
            kinds.VECTOR_ARITHMETIC,
            ["vfmadd231ps (%rax), %zmm1, %zmm0", "paddd %xmm1, %xmm0", "vpdpbusd %ymm1,%ymm2,%ymm3"],
        ),
        (
            "x86-64",
            kinds.VECTOR_ARITHMETIC,
            ["vpmaxsd %ymm1, %ymm2, %ymm3", "vpminsd %xmm1, %xmm2, %xmm3", "vpabsd %zmm0, %zmm1"],
        ),
        (
            "x86-64",
            kinds.SCALAR_ARITHMETIC,
            ["vaddss %xmm1, %xmm0, %xmm0", "mulsd (%rax), %xmm0", "vcvtsi2ss %eax, %xmm1, %xmm0"],
        ),
        (
            "x86-64",
            kinds.VECTOR_ACCESS,
            ["vmovups %ymm0, 32(%rdi)", "vmovntps %zmm0,(%rax)", "vbroadcastss (%rdi), %zmm1"],
        ),
        ("x86-64", kinds.SCALAR_ACCESS, ["movl (%rsi), %eax", "vmovss %xmm0, (%rdi)", "movzbl (%rdi), %eax"]),
        ("x86-64", kinds.OTHER, ["leaq 8(%rsi), %rax", "vxorps %xmm0, %xmm0, %xmm0", "popcntl %eax, %eax"]),
        ("Arm", kinds.VECTOR_ARITHMETIC, ["fmla v0.4s, v1.4s, v2.s[0]", "fmul z1.s, z1.s, z1.s"]),
        ("Arm", kinds.SCALAR_ARITHMETIC, ["fmadd s0, s1, s1, s0", "fadda s0, p0, s0, z1.s"]),
        ("Arm", kinds.VECTOR_ACCESS, ["ldp q0, q1, [x0]", "ld1w { z0.s }, p0/z, [x1]", "st1 {v0.4s}, [x0]"]),
        ("Arm", kinds.SCALAR_ACCESS, ["ldr s0, [x1], #4", "st1 { v0.s }[1], [x8]"]),
        ("Arm", kinds.BRANCH, ["b.ne .L1", "bne .L1", "cbz w2, .L0", "ret"]),
        ("SASS", kinds.MATRIX, ["HGMMA.64x128x16.F32 R24, gdesc[UR4], R24", "@P0 IMMA.16832.S8.S8 R4, R8, R12, R4"]),
        ("SASS", kinds.ASYNC_COPY, ["LDGSTS.E.BYPASS.128 [R3], desc[UR6][R4.64]"]),
        ("PTX", kinds.ASYNC_COPY, ["cp.async.cg.shared.global [%r1], [%rd1], 16"]),
        ("PTX", "local memory", ["ld.shared.f32 %f1, [%r1]", "@%p1 st.volatile.shared.u32 [%r1], %r2"]),
    ],
)
def test_instructions_are_sorted_into_kinds(architecture, kind, instructions):
    assert {kinds.kind_of(each, architecture) for each in instructions} == {kind}
