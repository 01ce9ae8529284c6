"""`ops.matmul`."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import workbench as wb
from workbench.operators.building import call, supported_type
from workbench.operators.matmul.kernels import kernel_for
from workbench.operators.matmul.product import TYPES, Product, result_type


def matmul(
    x: np.ndarray,
    y: "np.ndarray | wb.Constant",
    trans_x: bool = False,
    trans_y: bool = False,
    alpha: float = 1.0,
    scale: ArrayLike | None = None,
    *,
    device: "str | wb.Device | None" = None,
    store: wb.FilePath | None = wb.DEFAULT_STORE,
    config: Mapping[str, Any] | None = None,
) -> np.ndarray:
    """Computes `alpha * op(x) @ op(y)`, with NumPy's rules for vectors and batch axes.

    Floats are summed in float32, and the result has their type. int8 is summed exactly, and gives the float32
    `sum * scale * alpha`.

    Args:
        x: float32, float16, `ml_dtypes.bfloat16` or int8.
        y: The same type. Pass `wb.Constant(y)` to keep weights on the device between calls.
        trans_x: Swap the last two axes of x. It does nothing to a vector.
        trans_y: The same for y.
        alpha: Multiplies the result.
        scale: For int8 only: one number, or one for each column.
        device: As for `tune`. By default a GPU if there is one, else compiled C.
        store: The results folder, in which a tuned configuration is looked up.
        config: Parameters to use in place of the stored or default ones.
    """
    x, right = np.asarray(x), y.array if isinstance(y, wb.Constant) else np.asarray(y)
    dtype = _common_type(x, right)
    if not isinstance(alpha, Real):
        raise wb.WorkbenchError(f"alpha is {alpha!r}; it must be one real number.")
    if x.ndim == 0 or right.ndim == 0:
        raise wb.WorkbenchError(f"matmul needs vectors or matrices, but x is {x.shape} and y is {right.shape}.")
    trans_x, trans_y = bool(trans_x) and x.ndim > 1, bool(trans_y) and right.ndim > 1
    m, k = (1, x.size) if x.ndim == 1 else x.shape[-2:][:: -1 if trans_x else 1]
    y_k, n = (right.size, 1) if right.ndim == 1 else right.shape[-2:][:: -1 if trans_y else 1]
    operands = f"x is {x.shape}{' transposed' * trans_x} and y is {right.shape}{' transposed' * trans_y}"
    if k != y_k:
        raise wb.WorkbenchError(f"{operands}, which don't multiply: K is {k} in x and {y_k} in y.")
    x_batch, y_batch = x.shape[:-2], right.shape[:-2]
    try:
        batch = np.broadcast_shapes(x_batch, y_batch)
    except ValueError:
        raise wb.WorkbenchError(f"{operands}: the batch axes {x_batch} and {y_batch} don't broadcast.") from None
    shape = (*batch, *[m] * (x.ndim > 1), *[n] * (right.ndim > 1))
    scales = _column_scales(scale, dtype, n)
    found = wb.find_device(device)
    if k == 0 or 0 in shape:
        return np.zeros(shape, result_type(dtype))

    if math.prod(y_batch) == 1 and not trans_x:  # one tall product packs y once
        m, x_batch, y_batch = m * math.prod(x_batch), (), ()
    product = Product(m=m, n=n, k=k, dtype=dtype, trans_x=trans_x, trans_y=trans_y, x_batch=x_batch, y_batch=y_batch)
    weights = y if isinstance(y, wb.Constant) else right
    out = call(_kernel, product, x, weights, scales, float(alpha), config, device=found, store=store, config=config)
    return out.reshape(shape)


def _kernel(
    product: Product,
    x: np.ndarray,
    y: np.ndarray | wb.Constant,
    scale: np.ndarray | None,
    alpha: float,
    wanted: Mapping[str, Any] | None,
    device: wb.Device,
) -> wb.Kernel:
    out = wb.Out(shape=product.batch * product.m * product.n, dtype=product.result_type)
    return kernel_for(product, out, x, y, scale=scale, alpha=alpha, device=device, wanted=wanted)


def _common_type(x: np.ndarray, y: np.ndarray) -> np.dtype:
    first, second = (supported_type(each.dtype, TYPES, "matmul") for each in (x, y))
    if first != second:
        raise wb.WorkbenchError(f"x is {first} and y is {second}; matmul needs one type. Convert with astype().")
    return first


def _column_scales(scale: ArrayLike | None, dtype: np.dtype, n: int) -> np.ndarray | None:
    if dtype != np.int8:
        if scale is not None:
            raise wb.WorkbenchError(f"scale is for int8 only, and the operands are {dtype}. Use alpha.")
        return None
    values = np.asarray(1.0 if scale is None else scale)
    if values.dtype.kind not in "fiu" or values.size not in (1, n) or math.prod(values.shape[:-1]) != 1:
        raise wb.WorkbenchError(
            f"scale is {values.dtype} of shape {values.shape}; it must be one number, or a row of N = {n}."
        )
    return np.full(n, values.reshape(-1), np.float32)
