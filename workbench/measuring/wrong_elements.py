"""Describes where in an output the wrong elements lie, in words and as a small map."""

import math
from typing import Any

import numpy as np

_MAP_CELLS = 32
# Fewer evenly spaced indices than this may be so by chance.
_FEWEST_IN_PATTERN = 3


def element_name(name: str, flat_index: int, shape: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, np.unravel_index(flat_index, shape or (1,))))}]"


def explain(name: str, actual: np.ndarray, expect: np.ndarray, wrong: np.ndarray) -> str:
    """Names the first wrong element with both its values, and says how many there are and where."""
    at = int(wrong[0])
    return (
        f"{element_name(name, at, expect.shape)} is {actual.flat[at]!s}, expected {expect.flat[at]!s} "
        f"({counted(wrong, expect.shape, 'wrong')})"
    )


def counted(wrong: np.ndarray, shape: tuple[int, ...], adjective: str) -> str:
    place = where(wrong, shape)
    return f"{wrong.size:,} of {math.prod(shape):,} elements are {adjective}{f': {place}' if place else ''}"


def where(wrong: np.ndarray, shape: tuple[int, ...]) -> str:
    """Such as "in the last column", "in every 16th row from 15", or "in rows 32 to 47 and columns 16 to 31"."""
    if wrong.size in (1, math.prod(shape)):
        return ""
    nouns = (
        ["element"] if len(shape) == 1 else [*(f"axis-{axis} slice" for axis in range(len(shape) - 2)), "row", "column"]
    )
    parts = []
    for axis, (noun, size) in enumerate(zip(nouns, shape, strict=True)):
        hit = np.flatnonzero(np.bincount(wrong // math.prod(shape[axis + 1 :]) % size, minlength=size))
        if hit.size < size and (part := _pattern(hit, size, noun)):
            parts.append(part)
    return f"in {' and '.join(parts)}" if parts else "scattered"


def _pattern(hit: np.ndarray, size: int, noun: str) -> str:
    first, last, count = int(hit[0]), int(hit[-1]), hit.size
    if last - first + 1 == count:
        end = "last" if last == size - 1 else "first" if first == 0 else ""
        if count == 1:
            return f"the {end} {noun}" if end else f"{noun} {first}"
        return f"the {end} {count:,} {noun}s" if end else f"{noun}s {first} to {last}"
    starts = hit[np.diff(hit, prepend=-2) > 1]
    period, run = int(np.gcd.reduce(np.diff(starts))), count // len(starts)
    if len(starts) >= _FEWEST_IN_PATTERN and 2 * len(starts) > size // period and ((hit - first) % period < run).all():
        if run > 1:
            return f"{run} of every {period} {noun}s from {first}"
        suffix = "th" if 10 < period % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(period % 10, "th")
        return f"every {period}{suffix} {noun} from {first}"
    if count <= _FEWEST_IN_PATTERN:
        return f"{noun}s {', '.join(map(str, hit))}"
    return f"{noun}s between {first} and {last}" if 2 * (last - first) < size else ""


def wrong_map(name: str, wrong: np.ndarray, shape: tuple[int, ...]) -> dict[str, Any]:
    """The output as rows by its last axis, pooled into cells that each hold their percentage of wrong elements."""
    columns = shape[-1] if shape else 1
    rows = math.prod(shape) // columns
    height, width = min(rows, _MAP_CELLS), min(columns, _MAP_CELLS)
    cells = wrong // columns * height // rows * width + wrong % columns * width // columns
    counts = np.bincount(cells, minlength=height * width).reshape(height, width)
    sizes = np.outer(
        *(np.diff(-(-np.arange(cut + 1) * size // cut)) for size, cut in ((rows, height), (columns, width)))
    )
    grid = -(-100 * counts // sizes)
    return {
        "output": name,
        "shape": list(shape),
        "wrong": int(wrong.size),
        "where": where(wrong, shape),
        "grid": grid.tolist(),
    }
