"""`ops.scatter_elements_update`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import workbench as wb
from workbench.operators.building import call
from workbench.operators.scatter.kernels import kernel_for
from workbench.operators.scatter.request import Paddings, Request, checked_request


def scatter_elements_update(
    data: np.ndarray,
    indices: np.ndarray,
    updates: np.ndarray,
    axis: int = 0,
    reduction: str = "none",
    use_init_val: bool = True,
    *,
    unique: bool = False,
    device: "str | wb.Device | None" = None,
    store: wb.FilePath | None = wb.DEFAULT_STORE,
    config: Mapping[str, Any] | None = None,
) -> np.ndarray:
    """Returns a copy of `data` with `updates` scattered into it.

    Each update goes to its own position, with the coordinate along `axis` replaced by its index.

    Args:
        data: Rank 1 to 6; float32, float16, int64, int32, int8 or uint8.
        indices: int32 or int64, no larger than `data` off the axis. A negative index counts from the end.
        updates: The indices' shape and the data's type.
        axis: The axis that the indices address.
        reduction: "none", "sum", "prod", "min", "max" or "mean". With "none", the last of duplicates in row-major
            order wins. An integer mean rounds toward minus infinity.
        use_init_val: Whether the data's value takes part in the reduction of an element that is updated.
        unique: Promises that no two updates have the same target, which saves a GPU its atomics and extra passes.
        device: As for `tune`. By default a GPU if there is one, else compiled C.
        store: The results folder, in which a tuned configuration is looked up.
        config: Parameters to use in place of the stored or default ones.
    """
    arrays = np.asarray(data), np.asarray(indices), np.asarray(updates)
    request = checked_request(
        *arrays, axis=axis, reduction=reduction, use_init_val=use_init_val, unique=unique, paddings=Paddings()
    )
    found = wb.find_device(device)
    if 0 in request.shape:
        return np.empty(request.shape, request.dtype)
    return call(_kernel, *arrays, request, device=found, store=store, config=config)


def _kernel(
    data: np.ndarray, indices: np.ndarray, updates: np.ndarray, request: Request, device: wb.Device
) -> wb.Kernel:
    return kernel_for(data, indices, updates, wb.Out(shape=request.shape, dtype=request.dtype), request, device)
