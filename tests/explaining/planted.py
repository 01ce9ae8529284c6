"""Kernels with one planted cause of slowness each. `CURED=True` is the twin without it."""

from pathlib import Path

import numpy as np

import workbench as wb

HERE = Path(__file__).parent
GPU_CAUSES = {
    "uncoalesced": "uncoalesced loads",
    "bank_conflicts": "bank conflicts",
    "spills": "spills",
    "few_groups": "too few work-groups",
}


def planted(entry, language="opencl", side=4096):
    source = wb.Source.from_text((HERE / "planted.cl").read_text(), language)
    x = np.random.default_rng(0).random((side, side), np.float32)
    n, options = x.size, {"bytes_moved": 2 * x.nbytes}
    if entry == "uncoalesced":
        n //= 32
        rows = x.reshape(n, 32)
        args = {"y": wb.Out(rows.sum(axis=1)), "x": lambda CURED: rows.T.copy() if CURED else rows, "n": np.int32(n)}
        options = {"global_size": n, "local_size": 256, "bytes_moved": x.nbytes + 4 * n}
    elif entry == "bank_conflicts":
        args = {"y": wb.Out(x.T.copy()), "x": x, "n": np.int32(side)}
        options |= {"global_size": (side, side // 4), "local_size": (32, 8)}
    elif entry == "spills":
        x = x.ravel()[: n // 16] + 1
        args = {"y": wb.Out(192 * x), "x": x, "steps": np.int32(64)}
        options = {"global_size": x.size, "local_size": lambda CURED: 128 if CURED else 1024}
        options |= {"flops": 2 * 96 * 64 * x.size, "bytes_moved": 2 * x.nbytes}
    else:
        args = {"y": wb.Out(2 * x), "x": x, "n": np.int32(n)}
        options |= {"global_size": lambda CURED: n // 8 if CURED else 256, "local_size": 256}
    return wb.Kernel(source, entry, args=args, space=wb.Space(CURED=[False, True]), **options)


def with_local_and_constant_arguments():
    """Two launches of one entry point, with every kind of argument that the PTX route rewrites."""
    text = """
        __kernel void blend(__global float *y, __global const float *x, __constant float *weights,
                            __local float *first, __local float *second, float scale) {
            size_t i = get_global_id(1) * get_global_size(0) + get_global_id(0), own = get_local_id(0);
            first[own] = x[i] * weights[i % 4];
            second[own] = get_num_groups(0) + get_group_id(1) + get_work_dim();
            barrier(CLK_LOCAL_MEM_FENCE);
            y[i] = scale * first[63 - own] + second[63 - own];
        }
    """
    x, weights = np.random.default_rng(0).random((8, 256), np.float32), np.arange(1, 5, dtype=np.float32)

    def blend(x):
        return 2 * (x * np.tile(weights, 64)).reshape(8, 4, 64)[..., ::-1].reshape(8, 256) + np.arange(6, 14)[:, None]

    args = {"y": wb.Out(blend(blend(x)), dtype=np.float32), "x": x, "weights": weights, "middle": wb.Scratch(x.nbytes)}
    args |= {"first": wb.Local(256), "second": wb.Local(256), "scale": np.float32(2)}
    rest, sizes = ["weights", "first", "second", "scale"], {"global_size": (256, 8), "local_size": (64, 1)}
    launches = [wb.Launch("blend", [*ends, *rest], **sizes) for ends in (("middle", "x"), ("y", "middle"))]
    return wb.Kernel(wb.Source.from_text(text, "opencl"), args=args, launches=launches, name="blend")


def scalar_loop():
    """A sum in C that must be taken in order, unless it is split into partial sums."""
    text = """
        void sum_squares(float *y, const float *x, int n) {
            enum { PARTS = CURED ? 16 : 1 };
            float parts[PARTS] = {0};
            for (int i = 0; i < n; i += PARTS)
                for (int k = 0; k < PARTS; k++) parts[k] += x[i + k] * x[i + k];
            y[0] = 0;
            for (int k = 0; k < PARTS; k++) y[0] += parts[k];
        }
    """
    x = np.random.default_rng(0).integers(-3, 4, 1 << 14).astype(np.float32)
    args = {"y": wb.Out(np.array([x @ x])), "x": x, "n": np.int32(x.size)}
    work = {"bytes_moved": x.nbytes, "flops": 2 * x.size}
    return wb.Kernel(
        wb.Source.from_text(text, "c"), "sum_squares", args=args, space=wb.Space(CURED=[False, True]), **work
    )
