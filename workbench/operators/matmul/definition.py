"""Matmul's cases."""

import workbench as wb
from workbench.operators.catalog import CPU, GPU, NATIVE
from workbench.operators.matmul.baselines import baselines
from workbench.operators.matmul.kernels import make_kernel
from workbench.operators.matmul.study import study


def _case(m: int, k: int, n: int, kinds: tuple[str, ...], dtype: str = "float32", batch: int = 1) -> wb.Case:
    stack = f"{batch}, " * (batch > 1)
    shape = {"m": m, "n": n, "k": k, "batch": batch, "dtype": dtype}
    return wb.Case(f"{dtype} [{stack}{m}, {k}] x [{stack}{k}, {n}]", shape, kinds)


OPERATOR = wb.Operator(
    name="matmul",
    make_kernel=make_kernel,
    cases=(
        _case(1024, 1024, 1024, CPU),
        _case(1021, 1021, 1021, CPU),
        _case(4096, 4096, 4096, GPU),
        _case(4093, 4093, 4093, GPU),
        _case(128, 768, 3072, GPU + CPU),
        _case(128, 64, 128, GPU + NATIVE, batch=12),
        _case(1024, 1024, 1024, NATIVE, "int8"),
        _case(128, 768, 3072, NATIVE, "int8"),
    ),
    baselines=baselines,
    study=study,
    budget=6,
)
