"""`ops.fully_connected`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import workbench as wb
from workbench.operators.building import call, require_fit, require_sizes, supported_type
from workbench.operators.fully_connected import validation
from workbench.operators.fully_connected.kernels import TYPES, kernel_for, padded_rows
from workbench.operators.fully_connected.layer import layer_of
from workbench.operators.fully_connected.weights import Int4Weights


def fully_connected(
    x: np.ndarray,
    weights: Int4Weights,
    bias: ArrayLike | None = None,
    dynamic_group: int = 0,
    *,
    device: "str | wb.Device | None" = None,
    store: wb.FilePath | None = wb.DEFAULT_STORE,
    config: Mapping[str, Any] | None = None,
) -> np.ndarray:
    """Computes `x @ weights.dequantize().T + bias` with 4-bit weights, summing in float32.

    A row of `x` that holds NaN or inf gives no finite output.

    Args:
        x: [..., K], float32 or float16. The result has the same type.
        weights: [N, K].
        bias: [N].
        dynamic_group: With 16, 32, 64 or 128, each such run of activations is first rounded to int8, which changes the
            answer a little. With 0 they stay floats.
        device: As for `tune`. By default a GPU if there is one, else compiled C.
        store: The results folder, in which a tuned configuration is looked up.
        config: Parameters to use in place of the stored or default ones.
    """
    if not isinstance(weights, Int4Weights):
        raise wb.WorkbenchError(
            f"weights is a {type(weights).__name__}. Pass ops.Int4Weights(...) or ops.Int4Weights.quantize(w)."
        )
    x = validation.as_numbers(x, "x")
    dtype = supported_type(x.dtype, TYPES, "fully_connected")
    n, k = weights.shape
    if x.shape[-1:] != (k,):
        raise wb.WorkbenchError(f"x is {list(x.shape)}, but the weights are [{n}, {k}]: its last axis must be K = {k}.")
    dynamic_group = validation.checked_dynamic_group(dynamic_group, weights.group_size)
    offsets = validation.checked_bias(bias, n)
    found = wb.find_device(device)
    m, shape = x.size // k, (*x.shape[:-1], n)
    if m == 0:
        return np.empty(shape, dtype)
    require_sizes(validation.MAX_SIZE, the_number_of_rows=m)
    require_fit(found, x=x.nbytes, y=m * n * x.itemsize)
    rows = padded_rows(x.reshape(m, k), weights)
    y = call(_kernel, rows, weights, offsets, dynamic_group, config, device=found, store=store, config=config)
    return y.reshape(shape)


def _kernel(
    x: np.ndarray,
    weights: Int4Weights,
    bias: np.ndarray,
    dynamic_group: int,
    wanted: Mapping[str, Any] | None,
    device: wb.Device,
) -> wb.Kernel:
    layer = layer_of(x, weights, dynamic_group, [weights.layout])
    return kernel_for(x, weights, bias, wb.Out(shape=(layer.m, layer.n), dtype=x.dtype), layer, device, wanted=wanted)
