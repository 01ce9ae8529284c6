"""What is peculiar to CUDA, on the card. test_contract.py has what all back ends share."""

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from workbench.cluster.host import Host

pytestmark = pytest.mark.gpu

X = np.random.default_rng(0).random(1024, np.float32)
INDEX = "int i = blockIdx.x * blockDim.x + threadIdx.x;"


def kernel_of(text, args, entry="k", **options):
    options = {"global_size": X.size, "local_size": 256} | options
    return wb.Kernel(wb.Source.from_text(text, "cuda", name="k.cu"), entry, args=args, **options)


def statuses(kernel):
    return wb.tune(kernel, device="gpu").frame["status"].tolist()


def test_dynamic_shared_memory_above_48_kb_is_given_and_poisoned():
    text = """template <int WORDS, bool FILL> __global__ void k(float *y, const float *x) {
        extern __shared__ float tile[];
        float *top = tile + WORDS - 256;
        if (FILL || x[threadIdx.x] < 0) top[threadIdx.x] = x[threadIdx.x];
        __syncthreads();
        y[blockIdx.x * 256 + threadIdx.x] = top[255 - threadIdx.x];
    }"""
    args = {
        "y": wb.Out(np.tile(X[255::-1], 1024)),
        "x": wb.Constant(X.copy()),
        "tile": wb.Local(lambda WORDS: 4 * WORDS),
    }
    space = wb.Space(WORDS=[16_000, 1 << 20], FILL=[True, False])
    kernel = kernel_of(text, args, "k<WORDS, FILL>", space=space, global_size=256 * 1024)
    assert statuses(kernel) == ["ok", "wrong", "launch_error", "launch_error"]


def test_constant_variables_follow_the_derived_inputs():
    text = f"""
        __constant__ float taps[1024];
        namespace lib {{ __constant__ float scale; }}
        static __constant__ int shift;
        __global__ void k(float *y) {{ {INDEX} y[i] = (CHEAT && i == 5 ? {X[5]!s}f : taps[i]) * lib::scale + shift; }}
    """
    args = {"y": wb.Out(), "taps": X, "scale": np.float32(3), "shift": np.int32(2)}
    kernel = kernel_of(text, args, reference=lambda taps: 3 * taps + 2, space=wb.Space(CHEAT=[0, 1]))
    assert statuses(kernel) == ["ok", "wrong"]


def test_a_result_that_is_kept_in_a_device_variable_is_wrong():
    text = f"""
        __device__ float kept[1024];
        __global__ void k(float *y, const float *x) {{
            {INDEX}
            if (!KEEP || !kept[i]) kept[i] = 2 * x[i];
            y[i] = kept[i];
        }}
    """
    assert statuses(kernel_of(text, {"y": wb.Out(2 * X), "x": X}, space=wb.Space(KEEP=[0, 1]))) == ["ok", "wrong"]


def test_narrow_floats_and_a_barrier_across_the_grid():
    text = f"""
        #include <cooperative_groups.h>
        #include <cuda_bf16.h>
        #include <cuda_fp8.h>
        __global__ void k(nv_bfloat16 *y, const __nv_fp8_e4m3 *x, half scale, float *between) {{
            {INDEX}
            between[i] = float(x[i]) * float(scale);
            cooperative_groups::this_grid().sync();
            y[i] = between[1023 - i];
        }}
    """
    x = X.astype(ml_dtypes.float8_e4m3fn)
    expect = (x[::-1].astype(np.float32) * 2).astype(ml_dtypes.bfloat16)
    args = {"y": wb.Out(expect), "x": x, "scale": np.float16(2), "between": wb.Scratch(X.nbytes)}
    assert statuses(kernel_of(text, args)) == ["ok"]


def test_block_sizes_and_architectures():
    text = f"__global__ void __launch_bounds__(128) k(float *y, const float *x) {{ {INDEX} y[i] = x[i]; }}"
    kernel = kernel_of(text, {"y": wb.Out(X), "x": X}, local_size=None)
    sized = kernel.replace(space=wb.Space(BLOCK=[256, 128]), local_size=lambda BLOCK: BLOCK)
    assert statuses(sized) == ["launch_error", "ok"]
    major, minor = wb.find_device("gpu", "cuda").compute_capability
    own = f"sm_{major}{minor}{'a' * (major >= 9)}"
    for target, status in {own: "ok", "sm_80" if major == 7 else "sm_75": "unsupported"}.items():
        assert statuses(kernel.replace(flags=f"-arch={target}")) == [status]


def test_one_card_through_opencl_and_cuda(gpu):
    card = wb.find_device("gpu", "cuda")
    assert (gpu.language, card.language) == ("opencl", "cuda") and wb.find_device(gpu, "cuda") == card
    assert wb.find_device(card.model.partition(" (")[0]) == gpu
    assert len({Host().offers(("gpu", language))[0].hardware for language in ("opencl", "cuda")}) == 1
    cuda = kernel_of(
        f"__global__ void k(float *y, float *x) {{ {INDEX} y[i] = 2 * x[i]; }}", {"y": wb.Out(2 * X), "x": X}
    )
    text = "__kernel void k(__global float *y, __global float *x) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }"
    result = wb.compare(cuda, cuda.with_source(wb.Source.from_text(text, "opencl")), device="gpu", limit_s=0.1)
    assert (result.clock, result.checked, result.device) == ("device", True, f"{card.name} and {gpu.name}")


def test_a_sweep_gives_a_dispatch_rule_and_ceilings():
    def make(n):
        x, text = np.resize(X, n), f"__global__ void k(float *y, float *x, int n) {{ {INDEX} if (i < n) y[i] = x[i]; }}"
        options = {"space": wb.Space(BLOCK=[64, 256]), "global_size": n, "local_size": lambda BLOCK: BLOCK}
        return kernel_of(text, {"y": wb.Out(x), "x": x, "n": np.int32(n)}, **options)

    sweep = wb.sweep(make, [{"n": n} for n in (1000, 5000, 100_000)], device="gpu")
    assert sweep.dispatch().pick(n=5000)["BLOCK"] in (64, 256)
    assert wb.tuned_variant(make(1000).with_shape({"n": 1000})).config == sweep.runs[0].best
    assert wb.ceilings(wb.find_device("gpu", "cuda")).gb_per_s > 0


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        ("", []),
        ("y[i + 1] = 0;", [("out-of-bounds write", 5)]),
        ("tile[0] = i;", [("race", 5)]),
        ("y[i] += spare[i];", [("uninitialized", 5)]),
    ],
)
def test_sanitize(fault, found, program):
    program("compute-sanitizer")
    text = f"""__global__ void k(float *y, const float *x, float *spare) {{
        {INDEX}
        __shared__ volatile float tile[256];
        y[i] = x[i];
        {fault} {"y[i] = tile[0];" * ("tile" in fault)}
    }}"""
    frame = wb.sanitize(kernel_of(text, {"y": wb.Out(X), "x": X, "spare": wb.Scratch(X.nbytes)}))
    assert list(zip(frame["kind"], frame["line"], strict=True)) == found
