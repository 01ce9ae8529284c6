"""A quick part of benchmarks/checker.py: right kernels with hard numerics pass, and their mutants don't."""

import runpy
from pathlib import Path

import pytest

import workbench as wb

CASES = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "checker_corpus.py"))["CASES"]
QUICK = {
    "sum of a million, in order": "sums in f16 steps",
    "sum in 64 lanes": "drops the tail",
    "column sums, against NumPy's in f32": "drops 64 rows",
    "sum that cancels to zero": "drops one",
    "matmul with a sparse ReLU": "has a bias off by 0.01",
    "softmax": "has an f16 reciprocal",
    "scores under a mask of -10,000": "drops the scores",
    "GELU by tanh": "has swapped digits",
    "Newton's root, until it settles": "stops early",
    "SGD step": "does nothing",
    "scatter-add by atomics": "drops the last update",
    "maximum of one long row": "drops the tail",
    "argmax with ties": "takes the last of a tie",
    "binary search of a sorted table": "starts one short",
    "gather by float indices": "wraps at 499",
    "cast to f16 that overflows": "saturates",
    "matmul in bf16": "sums in bf16",
    "quantization to int8": "has an f16 scale",
}


@pytest.fixture(scope="module")
def pool():
    with wb.DevicePool() as pool:
        yield pool


def test_the_corpus_is_as_large_as_the_docs_say():
    assert (len(CASES), sum(len(case.mutants) for case in CASES)) == (50, 112)


@pytest.mark.parametrize("number", range(len(QUICK)), ids=list(QUICK))
def test_the_right_kernel_passes_and_its_mutant_fails(pool, number):
    name, mutant = list(QUICK.items())[number]
    (case,) = (case for case in CASES if case.name == name)
    kernel = case.kernel("c" if number % 3 else "opencl", mutant, with_reference=bool(number % 2))
    frame = wb.tune(kernel, client=pool, store=None).frame
    assert frame["status"].tolist() == ["wrong", "ok"], frame["message"].tolist()
