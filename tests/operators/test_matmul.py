"""`ops.matmul` against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from ml_dtypes import bfloat16

import workbench as wb
from workbench import ops
from workbench.operators.matmul.product import MAX_INT8_K


def operand(shape, dtype="float32", seed=0):
    random = np.random.default_rng(seed)
    return random.integers(-128, 128, shape, np.int8) if dtype == "int8" else random.normal(size=shape).astype(dtype)


def swapped(array, wanted):
    return np.ascontiguousarray(array.swapaxes(-1, -2)) if wanted and array.ndim > 1 else array


@pytest.mark.parametrize(
    ("dtype", "trans_x", "trans_y"),
    [("float32", False, False), ("float16", True, False), ("int8", False, True)],
)
@given(shapes=mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, min_side=0, max_side=5))
def test_vectors_batches_and_empty_axes_follow_numpy(dtype, trans_x, trans_y, shapes):
    x, y = (operand(shape, dtype, seed) for seed, shape in enumerate(shapes.input_shapes))
    out = ops.matmul(swapped(x, trans_x), swapped(y, trans_y), trans_x, trans_y, alpha=-0.5, device="native")
    assert (out.shape, out.dtype) == (shapes.result_shape, "float16" if dtype == "float16" else "float32")
    tolerance = {"float32": 1e-5, "float16": 1e-3, "int8": 0}[dtype]
    np.testing.assert_allclose(out, -0.5 * (x.astype(float) @ y.astype(float)), tolerance, tolerance)


@pytest.mark.parametrize(("m", "n", "trans_y"), [(13, 37, False), (13, 37, True), (1, 36, False), (1, 37, True)])
def test_bf16_is_summed_in_f32_and_rounded_once(each_backend, m, n, trans_y):
    random = np.random.default_rng(0)
    x, y = (random.integers(-20, 21, shape).astype(np.float32) for shape in ((m, 300), (300, n)))  # exact sums
    x[0, 0], y[0, :3] = 1, (np.nan, np.inf, -np.inf)
    out = ops.matmul(x.astype(bfloat16), swapped(y, trans_y).astype(bfloat16), trans_y=trans_y, device=each_backend)
    assert out.dtype == bfloat16
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(out.astype(np.float32), (x @ y).astype(bfloat16).astype(np.float32))


def test_batches_broadcast_on_both_sides(each_backend):
    x, y = operand((2, 1, 8, 12)), operand((3, 12, 300), seed=1)
    np.testing.assert_allclose(ops.matmul(x, y, device=each_backend), x.astype(float) @ y, atol=1e-5)


@given(m=st.integers(1, 9), n=st.integers(1, 40), each_column=st.booleans())
def test_int8_scales_are_one_or_for_each_column(m, n, each_column):
    x, y = operand((2, m, 33), "int8"), operand((33, n), "int8", 1)
    scale = np.linspace(0.01, 0.3, n if each_column else 1, dtype=np.float32)
    out = ops.matmul(x, y, alpha=0.3, scale=scale if each_column else scale.item(), device="native")
    np.testing.assert_array_equal(out, (x.astype(int) @ y).astype(np.float32) * scale * np.float32(0.3))


def test_the_longest_int8_sums_are_exact(each_backend):
    x = np.repeat(np.int8([[-128], [127]]), MAX_INT8_K, axis=1)
    expect = (x.astype(int) @ x.T).astype(np.float32)
    np.testing.assert_array_equal(ops.matmul(x, x, trans_y=True, device=each_backend), expect)


def test_f16_is_summed_in_f32():
    x = np.full((4096, 2), 8, np.float16)
    np.testing.assert_array_equal(ops.matmul(x, x, trans_x=True, alpha=1 / 64, device="native"), 4096)


@pytest.mark.parametrize(
    "shapes", [((1, 1 << 20), (1 << 20, 3)), ((3, 1 << 20), (1 << 20,)), ((2, 1 << 20), (1 << 20, 2))]
)
def test_a_long_sum_of_equal_terms_keeps_its_accuracy(shapes, each_backend):
    x, y = (np.full(shape, 0.1, np.float32) for shape in shapes)
    np.testing.assert_allclose(ops.matmul(x, y, device=each_backend), 0.01 * (1 << 20), rtol=1e-4)


def test_nan_and_infinity_stay_in_their_row_and_column(each_backend):
    x, y = np.ones((7, 12), np.float32), np.ones((12, 20), np.float32)
    x[6, 11], y[11, 19] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(ops.matmul(x, y, device=each_backend), x @ y)


def test_views_other_byte_orders_and_constants_are_taken():
    x, y = operand((20, 30))[::2, ::-1], operand((7, 30), seed=1).T
    for left, right in ((x, y), (x.astype(">f4"), y), (x, wb.Constant(y))):
        np.testing.assert_allclose(ops.matmul(left, right, device="native"), x.astype(float) @ y, atol=1e-5)


INT8 = np.ones((3, 3), np.int8)
FLOATS = np.ones((3, 3), np.float32)


@pytest.mark.parametrize(
    ("x", "y", "options", "words"),
    [
        (FLOATS, FLOATS[:2], {}, "K is 3 in x and 2 in y"),
        (FLOATS[:2], FLOATS, {"trans_x": True}, r"\(2, 3\) transposed"),
        (operand((2, 3, 3)), operand((4, 3, 3)), {}, "don't broadcast"),
        (np.float32(1), FLOATS, {}, "vectors or matrices"),
        (FLOATS, INT8, {}, "x is float32 and y is int8"),
        (np.ones((3, 3)), np.ones((3, 3)), {}, "not float64"),
        (FLOATS, FLOATS, {"scale": 2}, "int8 only"),
        (INT8, INT8, {"scale": [1, 2]}, "N = 3"),
        (INT8, INT8, {"scale": np.ones((3, 1))}, "N = 3"),
        (INT8, INT8, {"scale": "2"}, "one number"),
        (FLOATS, FLOATS, {"alpha": [1, 2]}, "one real number"),
        (np.ones(MAX_INT8_K + 1, np.int8), np.ones(MAX_INT8_K + 1, np.int8), {}, "overflow"),
        (FLOATS, FLOATS, {"config": {"MR": 5}}, "MR"),
    ],
)
def test_bad_input_is_a_clear_error(x, y, options, words):
    with pytest.raises(wb.WorkbenchError, match=words):
        ops.matmul(x, y, device="native", **options)
