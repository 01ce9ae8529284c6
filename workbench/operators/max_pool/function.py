"""`ops.max_pool2d` and `ops.sppf`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import workbench as wb
from workbench.operators.building import call, supported_type
from workbench.operators.max_pool.kernels import TYPES, kernel_for, require_room
from workbench.operators.max_pool.spaces import Pooling
from workbench.operators.max_pool.window import Extent, Window


def max_pool2d(
    x: np.ndarray,
    kernel: Extent = 5,
    stride: Extent = 1,
    padding: Extent = 2,
    ceil_mode: bool = False,
    *,
    device: "str | wb.Device | None" = None,
    store: wb.FilePath | None = wb.DEFAULT_STORE,
    config: Mapping[str, Any] | None = None,
) -> np.ndarray:
    """Takes the exact maximum of each window. Padding acts as -inf, and a NaN in a window gives NaN.

    Args:
        x: [N, C, H, W], float32 or float16.
        kernel: The window: one number, or (height, width).
        stride: One number, or (height, width).
        padding: One number, (height, width), or (top, left, bottom, right).
        ceil_mode: Keep a last window that overhangs the padding, unless it would start beyond the image.
        device: As for `tune`. By default a GPU if there is one, else compiled C.
        store: The results folder, in which a tuned configuration is looked up.
        config: Parameters to use in place of the stored or default ones.
    """
    return _pool(x, Window.of(kernel, stride, padding, ceil_mode), False, wb.find_device(device), store, config)


def sppf(
    x: np.ndarray,
    *,
    device: "str | wb.Device | None" = None,
    store: wb.FilePath | None = wb.DEFAULT_STORE,
    config: Mapping[str, Any] | None = None,
) -> np.ndarray:
    """Computes YOLO's SPPF block: x, and x pooled 5x5 once, twice and three times, joined as [N, 4C, H, W].

    Args:
        x: [N, C, H, W], float32 or float16.
        device: As for `tune`. By default a GPU if there is one, else compiled C.
        store: The results folder, in which a tuned configuration is looked up.
        config: Parameters to use in place of the stored or default ones.
    """
    return _pool(x, Window(), True, wb.find_device(device), store, config)


def _pool(
    x: np.ndarray,
    window: Window,
    block: bool,
    device: wb.Device,
    store: wb.FilePath | None,
    config: Mapping[str, Any] | None,
) -> np.ndarray:
    x = np.asarray(x)
    dtype = supported_type(x.dtype, TYPES, "max pooling")
    if x.ndim != 4 or 0 in x.shape[2:]:
        raise wb.WorkbenchError(f"x has the shape {x.shape}; max pooling takes [N, C, H, W], with H and W from 1.")
    pooling = Pooling(x.shape, dtype.itemsize, window, block)
    require_room(pooling, device)
    if 0 in pooling.out_shape:
        return np.empty(pooling.out_shape, dtype)
    return call(_kernel, x, pooling, device=device, store=store, config=config)


def _kernel(x: np.ndarray, pooling: Pooling, device: wb.Device) -> wb.Kernel:
    return kernel_for(x, wb.Out(shape=pooling.out_shape, dtype=x.dtype), pooling, device)
