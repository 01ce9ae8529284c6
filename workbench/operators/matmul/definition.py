"""Matmul's cases."""

from functools import partial
from typing import Any

import numpy as np

import workbench as wb
from workbench.operators.catalog import CPU, GPU, NATIVE
from workbench.operators.drawing import between, one_of
from workbench.operators.matmul.baselines import baselines
from workbench.operators.matmul.kernels import make_kernel
from workbench.operators.matmul.study import study


def _case(m: int, k: int, n: int, kinds: tuple[str, ...], dtype: str = "float32", batch: int = 1) -> wb.Case:
    stack = f"{batch}, " * (batch > 1)
    shape = {"m": m, "n": n, "k": k, "batch": batch, "dtype": dtype}
    return wb.Case(f"{dtype} [{stack}{m}, {k}] x [{stack}{k}, {n}]", shape, kinds)


def _drawn(dtype: str, random: np.random.Generator, device: wb.Device) -> dict[str, Any]:
    """Draws a linear layer, a 1x1 convolution or, in floats, a weight gradient or one of attention's two products."""
    gpu = device.kind == "gpu"
    role = one_of(random, ["linear", "linear", "convolution", *["gradient", "attention"] * (dtype != "int8")])
    while True:
        batch, trans_x, trans_y = 1, role == "gradient", role in ("linear", "attention") and bool(random.integers(2))
        if role == "linear":
            m, k, n = between(random, 1, 8192), between(random, 256, 16384, 64), between(random, 256, 16384, 64)
        elif role == "convolution":
            m, k, n = between(random, 7, 224) ** 2, between(random, 16, 1024, 8), between(random, 16, 1024, 8)
        elif role == "gradient":
            m, k, n = between(random, 64, 2048, 64), between(random, 1024, 32768), between(random, 64, 2048, 64)
        else:
            batch, m, head = between(random, 8, 256), between(random, 49, 1024), one_of(random, (32, 64, 80, 128))
            k, n = (head, m) if trans_y else (m, head)
        if batch * m * k * n <= 1 << (36 if gpu else 31) and batch * (m * k + k * n + m * n) <= 1 << (
            26 if gpu else 24
        ):
            return {"m": m, "k": k, "n": n, "batch": batch, "dtype": dtype, "trans_x": trans_x, "trans_y": trans_y}


OPERATOR = wb.Operator(
    name="matmul",
    make_kernel=make_kernel,
    cases=(
        _case(1024, 1024, 1024, CPU),
        _case(1021, 1021, 1021, CPU),
        _case(4096, 4096, 4096, GPU),
        _case(4093, 4093, 4093, GPU),
        _case(4096, 4096, 4096, GPU, "float16"),
        _case(4096, 4096, 4096, GPU, "bfloat16"),
        _case(4096, 4096, 4096, GPU, "int8"),
        _case(1, 4096, 4096, GPU, "float16"),
        _case(16, 4096, 4096, GPU, "float16"),
        _case(64, 4096, 4096, GPU),
        _case(256, 16384, 256, GPU),
        _case(128, 768, 3072, GPU + CPU),
        _case(128, 64, 128, GPU + NATIVE, batch=12),
        _case(1024, 1024, 1024, NATIVE, "int8"),
        _case(128, 768, 3072, NATIVE, "int8"),
    ),
    baselines=baselines,
    study=study,
    budget=6,
    draws=(
        *(wb.Draw(dtype, partial(_drawn, dtype)) for dtype in ("float32", "float16", "int8")),
        wb.Draw("bfloat16", partial(_drawn, "bfloat16"), GPU),
    ),
)
