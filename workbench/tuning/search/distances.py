"""How far apart two values of a parameter are. The fit learns which of these matter for a kernel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.kernel.space import Space, Value


class Grid(NamedTuple):
    """Configurations in the form that a `Space` holds them."""

    values: dict[str, tuple[Value, ...]]
    codes: np.ndarray


class Distances:
    """Three distances for each parameter: whether values differ, by how much, and in being a power of two."""

    def __init__(self, space: Space | Grid) -> None:
        self._codes = space.codes
        self._scales = {
            column: _scales(values) for column, values in enumerate(space.values.values()) if len(values) > 1
        }
        self.count = sum(1 + len(scales) for scales in self._scales.values())

    def among(self, points: np.ndarray) -> np.ndarray:
        """Every distance between every two of `points`: [distance, point, point]."""
        return np.concatenate([self._between(column, *2 * [self._codes[points, column]]) for column in self._scales])

    def covariance(self, weights: np.ndarray, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        """exp(-weighted distance) from each of `points` to each of `others`."""
        total = np.zeros((len(points), len(others)), np.float32)
        first = 0
        for column, scales in self._scales.items():
            own = weights[first : first + 1 + len(scales)].astype(np.float32)
            first += len(own)
            rows, columns = self._codes[points, column], self._codes[:, column].take(others)
            # Most parameters have few values: work out each once, and look it up.
            values = np.arange(scales.shape[1])
            if len(values) < len(others):
                total -= np.tensordot(own, self._between(column, rows, values), 1).take(columns, axis=1)
            else:
                total -= np.tensordot(own, self._between(column, rows, columns), 1)
        return np.exp(total, out=total)

    def _between(self, column: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        scales = self._scales[column]
        gaps = np.abs(scales[:, rows, None] - scales[:, None, columns])
        return np.concatenate([(rows[:, None] != columns)[None], gaps], dtype=np.float32)


def _scales(values: Sequence[Value]) -> np.ndarray:
    """Returns rows that place each value between 0 and 1. Text and two-valued parameters need none."""
    scales = []
    if len(values) > 2 and not any(isinstance(value, str) for value in values):
        numbers = np.array(values, dtype=float)
        sizes = np.log(numbers) if numbers.min() > 0 else np.arcsinh(numbers)
        if np.ptp(sizes) > 0:
            scales.append((sizes - sizes.min()) / np.ptp(sizes))
        powers_of_two = np.frexp(numbers)[0] == 0.5
        if 0 < powers_of_two.sum() < len(values):
            scales.append(powers_of_two)
    return np.array(scales, dtype=np.float32).reshape(len(scales), len(values))
