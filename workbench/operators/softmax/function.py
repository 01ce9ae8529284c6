"""`ops.softmax`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import workbench as wb
from workbench.operators.building import call, require_sizes, supported_type
from workbench.operators.softmax.kernels import MAX_COLS, TYPES, kernel_for


def softmax(
    x: np.ndarray,
    axis: int = -1,
    *,
    device: "str | wb.Device | None" = None,
    store: wb.FilePath | None = wb.DEFAULT_STORE,
    config: Mapping[str, Any] | None = None,
) -> np.ndarray:
    """Computes `exp(x - max) / sum(exp(x - max))` along an axis, summing in float32.

    -inf gives 0. A row that is all -inf, or that holds NaN or +inf, is all NaN.

    Args:
        x: float32 or float16, of any rank.
        axis: Any axis but the last costs two transposing copies.
        device: As for `tune`. By default a GPU if there is one, else compiled C.
        store: The results folder, in which a tuned configuration is looked up.
        config: Parameters to use in place of the stored or default ones.
    """
    x = np.asarray(x)
    dtype = supported_type(x.dtype, TYPES, "softmax")
    rank = max(x.ndim, 1)
    if not isinstance(axis, int | np.integer) or not -rank <= axis < rank:
        raise wb.WorkbenchError(f"axis is {axis!r}, but x has {x.ndim} axes: choose from {-rank} to {rank - 1}.")
    found = wb.find_device(device)
    if x.size == 0:
        return np.empty(x.shape, dtype)
    moved = np.atleast_1d(x).swapaxes(axis, -1)
    require_sizes(MAX_COLS, the_axis_length=moved.shape[-1])
    require_sizes(the_number_of_rows=x.size // moved.shape[-1])
    y = call(_kernel, moved.reshape(-1, moved.shape[-1]), device=found, store=store, config=config)
    return np.ascontiguousarray(y.reshape(moved.shape).swapaxes(axis, -1)).reshape(x.shape)


def _kernel(rows: np.ndarray, device: wb.Device) -> wb.Kernel:
    return kernel_for(rows, wb.Out(shape=rows.shape, dtype=rows.dtype), device)
