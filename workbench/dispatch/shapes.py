"""Shapes as a rule sees them: flat, with a number, a bool or text for each key."""

import math
from collections.abc import Sequence
from typing import Any

from workbench.kernel.lambdas import Shape
from workbench.measuring.problem import plain_labels


def flat(shape: Shape) -> dict[str, Any]:
    """Gives each item of a tuple its own key: `size=(3, 5)` becomes `size_0=3, size_1=5`."""
    items: dict[str, Any] = {}
    for key, value in plain_labels(shape).items():
        if isinstance(value, tuple):
            items |= flat({f"{key}_{position}": item for position, item in enumerate(value)})
        else:
            items[key] = value
    return items


def shape_types(shapes: Sequence[Shape]) -> dict[str, type]:
    """Returns the type of each key of flat shapes. One that is sometimes missing, None or text counts as text."""
    types: dict[str, type] = {}
    for key in dict.fromkeys(key for shape in shapes for key in shape):
        seen = {type(shape.get(key)) for shape in shapes}
        types[key] = next((kind for kind, fits in _FITS.items() if seen <= fits), str)
    return types


_FITS: dict[type, set[type]] = {bool: {bool}, int: {bool, int}, float: {bool, int, float}}


def typed(shape: Shape, types: dict[str, type]) -> dict[str, Any]:
    return {key: str(shape.get(key)) if kind is str else shape[key] for key, kind in types.items()}


def distance(one: Shape, other: Shape) -> float:
    """The sum of the sizes' log ratios. Any other difference counts as a factor of about twenty."""
    one, other = flat(one), flat(other)
    pairs: list[tuple[Any, Any]] = [(one.get(key), other.get(key)) for key in one | other]
    return sum(abs(math.log(a / b)) if is_size(a) and is_size(b) else 3.0 * (a != b) for a, b in pairs)


def is_size(value: Any) -> bool:
    return type(value) in (int, float) and value > 0
