"""An export never returns what `pick` would refuse, and a winner counts only at its own sizes."""

import functools
import math
import runpy
from contextlib import suppress

import numpy as np
import pytest

import workbench as wb
from workbench.dispatch.conditions import Conditions
from workbench.dispatch.formulas import evaluate

SOURCE = wb.Source.from_text("void f(float *y) {}", "c")
FREE = wb.Space(BIG=[0, 1])
RANDOM = np.random.default_rng(0)
SEEN, UNSEEN = [64, 128], [3, 96, 129, 500, 501, 1000, 3000]


def kernel(n, space=FREE):
    x = RANDOM.random(n, dtype=np.float32)
    return wb.Kernel(SOURCE, "f", args={"y": wb.Out(2 * x), "n": np.int32(n)}, space=space)


def flag(n):
    fits = 4 * n <= 2000
    return kernel(n, FREE.where(lambda BIG: fits or not BIG))


def branch(n):
    return kernel(n).where(lambda BIG: not BIG) if n > 500 else kernel(n)


def values(n):
    return kernel(n, wb.Space(BIG=[size for size in (0, 1) if size * n**2 <= 250_000]))


def clamped(n):
    n = max(n, 128)
    spare = max(0, n - 500)
    return kernel(n, FREE.where(lambda BIG: not (BIG and spare)))


@functools.cache
def refusing(n):
    import numpy

    if n > 500:
        raise ValueError("too long")
    return kernel(len(numpy.zeros(n)))


def from_an_array(n):
    fits = np.zeros(n, np.float32).nbytes <= 2000
    return kernel(n, FREE.where(lambda BIG: fits or not BIG))


def from_a_library(n):
    return kernel(n, FREE if math.log2(n) < 8.966 else wb.Space(BIG=[0]))


def from_a_loop(n):
    pieces = 0
    for _ in range(0, n, 500):
        pieces += 1
    return kernel(n, FREE.where(lambda BIG: pieces == 1 or not BIG))


def from_a_table(n):
    return kernel(n, {64: FREE, 128: FREE}.get(n, wb.Space(BIG=[0])))


TRACED = [flag, branch, values, clamped, refusing]


@pytest.mark.parametrize("make", [*TRACED, from_an_array, from_a_library, from_a_loop, from_a_table])
def test_a_guard_allows_only_what_the_space_has(make):
    conditions = Conditions([{"n": n} for n in SEEN], [make(n).space for n in SEEN], None)
    guard = conditions.vouched({"BIG": 1}, make, {"n": 64})
    allowed = [n for n in SEEN + UNSEEN if evaluate(guard, {"n": n})]
    assert allowed == ([n for n in SEEN + UNSEEN if n <= 500] if make in TRACED else SEEN)
    assert bool(conditions.untraced) == (make not in TRACED)


def test_an_export_keeps_to_the_seen_shapes_unless_told_more(scripted):
    def make(n):
        fits = math.log2(n) <= 13
        return scripted(FREE.where(lambda BIG: fits or not BIG), lambda BIG: 2 - BIG)

    def answer(dispatch, n):
        with suppress(ValueError):
            return runpy.run_path(str(dispatch.export("rule.py")))["copy_dispatch"](n)["BIG"]

    sweep = wb.sweep(make, [{"n": 4096}, {"n": 8192}])
    with pytest.warns(UserWarning, match="legal="):
        assert [answer(sweep.dispatch(), n) for n in (8192, 8193)] in ([1, 0], [1, None])
    assert answer(sweep.dispatch(legal=lambda n, BIG: n <= 8192 or not BIG), 5000) == 1


@pytest.mark.parametrize("shape", [None, {"dtype": "f32"}, {"batch": 1}])
def test_a_winner_counts_only_at_its_own_sizes(fake, shape):
    source = wb.Source.from_text("def f(y, x, scale):\n    y[:] = x\n    return 1 / V", "fake")

    def make(n, scale=1.0, checked=True):
        x = np.ones(n, np.float32)
        args = {"y": wb.Out(x) if checked else wb.Out(shape=n, dtype=x.dtype), "x": x, "scale": np.float32(scale)}
        return wb.Kernel(source, "f", args=args, space=wb.Space(V=[1, 16]), default={"V": 1}, shape=shape)

    wb.tune(make(1024))
    kernels = [make(1024), make(1024, 0.5, checked=False), make(1025), make(1025, checked=False)]
    assert [wb.tuned_variant(each).config["V"] for each in kernels] == [16, 16, 1, 1]
