"""Takes arrays of structs apart, so that each field is checked by its own type and padding is ignored."""

import numpy as np


def fields(array: np.ndarray, prefix: str = "") -> dict[str, np.ndarray]:
    """Returns a view of each innermost field by its dotted name. An array of numbers is its own only field, ""."""
    if not array.dtype.names:
        return {prefix: array}
    # pyopencl names the fourth lane of a float3 "padding0".
    names = (name for name in array.dtype.names if not (name.startswith("padding") and "s0" in array.dtype.names))
    found = {path: view for name in names for path, view in fields(array[name], f"{prefix}.{name}").items()}
    return {path: view for path, view in found.items() if view.dtype.type is not np.void}


def without_padding(array: np.ndarray) -> np.ndarray:
    """Returns an array of structs with zeros between the fields, where a kernel may leave anything."""
    if not array.dtype.names:
        return array
    clean = np.zeros(array.shape, array.dtype)
    for target, values in zip(fields(clean).values(), fields(array).values(), strict=True):
        target[...] = values
    return clean
