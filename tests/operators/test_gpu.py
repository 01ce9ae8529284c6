"""The operators' inline PTX and other paths that only a GPU takes. `pytest --gpu` runs these."""

import pytest

import workbench as wb
from workbench.operators.catalog import find_operator


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("softmax", {"rows": 37, "cols": 1021}),
        ("softmax", {"rows": 3, "cols": 70_001, "dtype": "float16"}),
        ("matmul", {"m": 131, "k": 257, "n": 67}),
        ("rope", {"tokens": 1021, "heads": 3, "dim": 66}),
        ("scatter", {"shape": (67, 5, 7, 7), "padded": "all"}),
        ("scatter", {"shape": (257, 131), "reduction": "sum", "pattern": "random", "dtype": "float16"}),
    ],
    ids=str,
)
def test_the_default_and_some_others_are_right_at_an_awkward_shape(gpu, name, shape):
    kernel = find_operator(name).make_kernel(gpu, **shape)
    if name == "rope":  # an f16 angle and an unreduced native sine are exhibits, and wrong
        kernel = kernel.where(lambda ANGLE_BITS, NATIVE_SIN, REDUCE: ANGLE_BITS == 32 and NATIVE_SIN == REDUCE)
    frame = wb.tune(kernel, device=gpu, budget=4).frame
    assert set(frame["status"]) == {"ok"}, frame["message"].unique()
