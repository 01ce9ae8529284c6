"""Calls a kernel's `reference=`, and refuses references that prove nothing."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.floats import float_info, widened
from workbench.kernel.keys import key_of
from workbench.kernel.plan import Slot


def call_reference(
    reference: Callable[..., Any], arguments: Mapping[str, Any], outputs: Mapping[str, tuple[int, ...] | None]
) -> dict[str, np.ndarray]:
    """Returns what the function gives for each of `outputs`, in that output's shape if it has one."""
    # It gets copies, since it may work in place.
    copies = {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in arguments.items()}
    try:
        with np.errstate(all="ignore"):
            returned = reference(**copies)
    except Exception as error:
        raise WorkbenchError(f"reference= failed: {type(error).__name__}: {error}") from error
    if not isinstance(returned, Mapping):
        values = returned if isinstance(returned, tuple) else (returned,)
        returned = dict(zip(outputs, values, strict=True)) if len(values) == len(outputs) else {}
    if not returned or not returned.keys() <= outputs.keys() or any(each is None for each in returned.values()):
        raise WorkbenchError(f"reference= must return the output, or a dict of the outputs: {', '.join(outputs)}.")
    arrays = {name: np.array(value, ndmin=1) for name, value in returned.items()}
    for name, array in arrays.items():
        shape = outputs[name]
        # A flat output may stand for any shape. Otherwise only axes of one may differ: a transpose is a mistake.
        if (
            shape
            and array.size == np.prod(shape)
            and _without_ones(shape) in (_without_ones(array.shape), (array.size,))
        ):
            arrays[name] = array.reshape(shape)
    return arrays


def _without_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def code_key(function: Callable[..., Any] | None) -> str:
    """A hash that changes when a function's own code is edited."""
    code = getattr(function, "__code__", None)
    if code is None:
        return type(function).__name__
    constants = [repr(each) for each in code.co_consts if isinstance(each, int | float | str)]
    return key_of(code.co_code.hex(), code.co_names, code.co_varnames, constants)


def refuse_empty_proof(results: tuple[Slot, ...], arrays: Mapping[str, np.ndarray]) -> None:
    """Refuses references that a kernel could match without computing anything."""
    weaknesses = []
    for slot in results:
        if not slot.expect or slot.verified or not slot.nbytes:
            return
        sizes = np.abs(widened(slot.expect.among(arrays)).reshape(-1)) if float_info(slot.expect.dtype) else None
        if sizes is not None and not np.isfinite(sizes).any():
            weaknesses.append(f"all of '{slot.name}' is NaN or infinite")
        elif slot.content and np.array_equal(slot.content.among(arrays), slot.expect.among(arrays)):
            weaknesses.append(f"'{slot.name}' is expected to stay as it is")
        elif (
            sizes is not None
            and sizes.size > 1
            and sizes.max() > 0
            and (sizes * (1 - (slot.rtol or 0))).max() <= (slot.atol or 0)
        ):
            weaknesses.append(f"the tolerance of '{slot.name}' would pass all zeros")
        else:
            return
    if weaknesses:
        raise WorkbenchError(
            f"The reference proves nothing: {', and '.join(weaknesses)}. Check the inputs, the reference and the "
            "tolerances; or to go unchecked, leave the reference out."
        )
