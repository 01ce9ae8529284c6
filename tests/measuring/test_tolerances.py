import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from workbench.measuring.tolerances import deviation, tolerance_for


def found(actual, expect, **tolerances):
    return deviation(actual, expect, tolerance_for(expect, actual.dtype, **tolerances))


@given(st.data(), st.floats(0, 0.5), st.floats(0, 4))
def test_given_tolerances_agree_with_numpy(data, rtol, atol):
    values = arrays.arrays(np.float64, (3, 5), elements=st.sampled_from([0, 1, 1.25, -3, np.nan, np.inf, -np.inf]))
    actual, expect = data.draw(values), data.draw(values)
    wrong = ~np.isclose(actual, expect, rtol, atol, equal_nan=True)
    result = found(actual, expect, rtol=rtol, atol=atol)
    assert result.wrong.tolist() == np.flatnonzero(wrong).tolist()


@pytest.mark.parametrize("shape", [(300_001,), (3, 140_000), (5000, 77), (70_000, 3)])
def test_the_first_wrong_index_survives_blocking(shape):
    expect = np.random.default_rng(0).random(shape, np.float32) + 1
    actual = expect.copy()
    actual.flat[[200_000, 200_003, -1]] = 0
    result = found(actual, expect)
    assert result.wrong.tolist() == [200_000, 200_003, expect.size - 1]


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_defaults_pass_a_long_sum_and_fail_a_small_fault_at_any_scale(scale):
    x, w = np.random.default_rng(0).normal(size=(2, 64, 4096)).astype(np.float32)
    exact = x.astype(float) @ w.T.astype(float) * scale
    in_order = np.cumsum(x[:, None] * w[None], axis=2)[..., -1] * np.float32(scale)
    assert not found(in_order, exact).wrong.size
    assert found(in_order * np.float32(1.001), exact).wrong.size > exact.size / 2


def test_large_values_do_not_excuse_small_ones():
    rows = np.ones((2, 100), np.float32) * np.float32([[1e6], [1e-6]])
    assert found(rows * np.float32([[1], [0]]), rows).wrong.size == 100
    for kept in (1, 30, 90):
        masked = np.where(np.arange(100) < kept, 1, -3e38).astype(np.float32)
        assert found(np.minimum(masked, 0), masked).wrong.size == kept


def test_integers_are_exact_beyond_what_floats_hold():
    assert found(np.int64([2**60 + 1]), np.int64([2**60])).wrong.size == 1
