"""Treats NumPy's floats and those of ml_dtypes, such as bfloat16, alike."""

from functools import cache

import numpy as np

_QUICK_LOOK, _PIECE = 256, 1 << 16


@cache
def float_info(dtype: np.dtype) -> np.finfo | None:
    """The limits of a float or complex type, or None for any other type."""
    if dtype.type.__module__.startswith("ml_dtypes"):
        import ml_dtypes

        return ml_dtypes.finfo(dtype) if "float" in dtype.name else None
    return np.finfo(dtype) if dtype.kind in "fc" else None


def widened(array: np.ndarray) -> np.ndarray:
    """The array itself, or as float32 if it holds narrower floats, in which arithmetic is slow and inexact."""
    return array.astype(np.float32) if array.itemsize < 4 and float_info(array.dtype) else array


@np.errstate(invalid="ignore")
def is_whole(array: np.ndarray) -> np.ndarray:
    """Which elements are whole numbers or not finite: values that may be indices, counts, masks or markers."""
    flat, whole = array.reshape(-1), np.empty(array.size, bool)
    for start in range(0, array.size, _PIECE):  # in pieces, since a large temporary array costs more than the test
        wide = widened(flat[start : start + _PIECE])
        whole[start : start + _PIECE] = (wide == np.rint(wide)) | np.isnan(wide)
    return whole.reshape(array.shape)


def is_real_valued(array: np.ndarray) -> bool:
    """Whether the array holds floats that are not all whole numbers."""
    if not float_info(array.dtype):
        return False
    flat = array.reshape(-1)
    return not (is_whole(flat[:_QUICK_LOOK]).all() and is_whole(flat).all())
