"""Checks the operator's input. Each function returns its argument in one standard form, or says what is wrong."""

from typing import Any

import numpy as np

import workbench as wb
from workbench.operators.building import require_sizes

# The kernels count rows, channels and k in 32 bits, and step a little past the end.
MAX_SIZE = 1 << 26
GROUP_MULTIPLE = 16
DYNAMIC_GROUPS = (0, 16, 32, 64, 128)


def as_numbers(given: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(given)
    except ValueError:
        raise wb.WorkbenchError(f"{name} must be an array of numbers, with rows of equal length.") from None
    if not np.can_cast(array.dtype, np.float64):
        raise wb.WorkbenchError(f"{name} must hold real numbers, not {array.dtype}.")
    return array


def as_matrix(given: Any, name: str) -> np.ndarray:
    array = as_numbers(given, name)
    if array.ndim != 2:
        raise wb.WorkbenchError(f"{name} must be [N, K], with a row for each output, not {list(array.shape)}.")
    require_sizes(MAX_SIZE, N=array.shape[0], K=array.shape[1])
    return array


def checked_values(given: Any) -> np.ndarray:
    values = as_matrix(given, "values")
    if values.dtype not in (np.uint8, np.int8):
        raise wb.WorkbenchError(
            f"values must be uint8 (for u4) or int8 (for i4), not {values.dtype}. "
            "Convert integers with astype(), and floats with Int4Weights.quantize()."
        )
    _require_range(values, "values", *((0, 15, "u4") if values.dtype == np.uint8 else (-8, 7, "i4")))
    return values


def checked_scales(given: Any, n: int, k: int) -> np.ndarray:
    """Returns the scales as [N, groups] in float32."""
    with np.errstate(over="ignore"):
        scales = _per_group(as_numbers(given, "scales"), "scales", n, k).astype(np.float32)
    if not np.isfinite(scales).all():
        raise wb.WorkbenchError(f"scales{_first(~np.isfinite(scales))} is not a finite float32.")
    return scales


def checked_zero_points(given: Any, n: int, k: int, *, signed: bool) -> np.ndarray:
    """Returns the zero points as [N, groups] in int8. Those of i4 weights may be i4 or u4."""
    zeros = as_numbers(0 if given is None else given, "zero_points")
    zeros = _per_group(np.full(n, zeros.item()) if zeros.size == 1 else zeros, "zero_points", n, k)
    if (fractional := zeros != np.round(zeros)).any():
        raise wb.WorkbenchError(f"zero_points{_first(fractional)} is {zeros[fractional][0]}, not a whole number.")
    _require_range(zeros, "zero_points", -8 if signed else 0, 15, "4-bit")
    return zeros.astype(np.int8)


def checked_group_size(size: Any, k: int, name: str = "group_size") -> int:
    require_sizes(MAX_SIZE, **{name: size})
    if size % GROUP_MULTIPLE and size != k:
        raise wb.WorkbenchError(f"{name} is {size}; it must be a multiple of {GROUP_MULTIPLE}, or all of K = {k}.")
    return int(size)


def checked_dynamic_group(size: Any, group_size: int) -> int:
    if not isinstance(size, int | np.integer) or size not in DYNAMIC_GROUPS:
        raise wb.WorkbenchError(f"dynamic_group is {size!r}; it must be 16, 32, 64 or 128, or 0 to keep floats.")
    if size and group_size % size:
        raise wb.WorkbenchError(f"dynamic_group is {size}; it must divide the weights' group size, {group_size}.")
    return int(size)


def checked_bias(given: Any, n: int) -> np.ndarray:
    bias = np.zeros(n, np.float32) if given is None else as_numbers(given, "bias")
    if bias.shape[-1:] != (n,) or bias.size != n:
        raise wb.WorkbenchError(f"bias is {list(bias.shape)}, but the weights have N = {n} outputs.")
    return bias.reshape(n).astype(np.float32, copy=False)


def _per_group(array: np.ndarray, name: str, n: int, k: int) -> np.ndarray:
    if array.ndim not in (1, 2) or len(array) != n or not array.size:
        raise wb.WorkbenchError(f"{name} is {list(array.shape)}; it must be [N] or [N, groups], with N = {n}.")
    groups = array.size // n
    if k % groups:
        raise wb.WorkbenchError(
            f"{name} has {groups} groups in a row, which doesn't divide K = {k}. "
            "If the last group is shorter than the rest, pass group_size=."
        )
    checked_group_size(k // groups, k, f"The group size of {name}")
    return array.reshape(n, groups)


def _require_range(array: np.ndarray, name: str, low: int, high: int, kind: str) -> None:
    if array.min() < low or array.max() > high:
        outside = (array < low) | (array > high)
        value = array.flat[outside.argmax()]
        raise wb.WorkbenchError(f"{name}{_first(outside)} is {value}, outside the {kind} range {low} to {high}.")


def _first(mask: np.ndarray) -> list[int]:
    return [int(index) for index in np.unravel_index(mask.argmax(), mask.shape)]
