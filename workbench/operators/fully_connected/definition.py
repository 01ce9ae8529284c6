"""Fully-connected's cases. They are timed cold, since a model's weights don't stay cached between tokens."""

from functools import partial
from typing import Any

import numpy as np

import workbench as wb
from workbench.operators.catalog import CPU, GPU
from workbench.operators.drawing import between, one_of
from workbench.operators.fully_connected.baselines import baselines
from workbench.operators.fully_connected.problems import make_kernel
from workbench.operators.fully_connected.study import study


def _case(m: int, k: int, n: int, dynamic_group: int, kinds: tuple[str, ...]) -> wb.Case:
    dtype = "float16" if kinds == GPU else "float32"
    shape = {"m": m, "k": k, "n": n, "dtype": dtype, "dynamic_group": dynamic_group}
    return wb.Case(f"M={m}, {k} -> {n}, {'int8' if dynamic_group else dtype}", shape, kinds, "cold")


def _drawn(quantized: bool, random: np.random.Generator, device: wb.Device) -> dict[str, Any]:
    """Draws a language model's layer, at a batch from one token to a prompt."""
    gpu = device.kind == "gpu"
    while True:
        m, k, n = between(random, 1, 2048), between(random, 512, 16384, 128), between(random, 512, 32768, 64)
        if m * k * n <= 1 << (36 if gpu else 32) and k * n <= 1 << 26:
            group = one_of(random, (32, 64, 128, 128))
            sizes = {"m": m, "k": k, "n": n, "dtype": "float16" if gpu else "float32"}
            return sizes | {"group_size": group, "dynamic_group": group * quantized}


OPERATOR = wb.Operator(
    name="fully_connected",
    make_kernel=make_kernel,
    cases=(
        _case(1, 3584, 18944, 0, GPU),
        _case(1, 3584, 152064, 0, GPU),
        _case(32, 3584, 18944, 0, GPU),
        _case(1024, 3584, 18944, 0, GPU),
        _case(1024, 3584, 18944, 128, GPU),
        _case(1021, 3584, 18943, 128, GPU),
        _case(1, 4096, 11008, 128, CPU),
        _case(1, 4096, 11008, 0, CPU),
        _case(128, 4096, 11008, 128, CPU),
        _case(127, 4096, 11003, 128, CPU),
    ),
    baselines=baselines,
    study=study,
    budget=8,
    draws=(
        wb.Draw("float activations", partial(_drawn, False), timing="cold"),
        wb.Draw("int8 activations", partial(_drawn, True), timing="cold"),
    ),
)
