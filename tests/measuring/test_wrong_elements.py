import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from workbench.measuring.wrong_elements import where, wrong_map


@pytest.mark.parametrize(
    ("shape", "part", "words"),
    [
        ((64, 50), np.s_[:, -1], "in the last column"),
        ((64, 50), np.s_[15::16], "in every 16th row from 15"),
        ((64, 50), np.s_[32:48, 16:32], "in rows 32 to 47 and columns 16 to 31"),
        ((1003,), np.s_[-3:], "in the last 3 elements"),
        ((64,), np.arange(64) % 16 >= 12, "in 4 of every 16 elements from 12"),
        ((3, 8, 8), np.s_[0, :, 2], "in the first axis-0 slice and column 2"),
        ((64, 50), np.random.default_rng(0).random((64, 50)) < 0.3, "scattered"),
    ],
)
def test_patterns_are_named(shape, part, words):
    mask = np.zeros(shape, bool)
    mask[part] = True
    assert where(np.flatnonzero(mask), shape) == words


@given(st.data(), st.integers(1, 70), st.integers(1, 70))
def test_each_cell_of_the_map_has_its_share_of_wrong_elements(data, rows, columns):
    mask = data.draw(arrays.arrays(bool, (rows, columns)))
    mask[-1, -1] = True
    grid = np.array(wrong_map("y", np.flatnonzero(mask), mask.shape)["grid"])
    row_cell, column_cell = (np.arange(size) * min(size, 32) // size for size in mask.shape)
    for (row, column), share in np.ndenumerate(grid):
        cell = mask[row_cell == row][:, column_cell == column]
        assert share == -(-100 * cell.sum() // cell.size)
