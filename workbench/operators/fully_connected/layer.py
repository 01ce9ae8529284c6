"""A problem as the kernels see it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.operators.fully_connected.weights import Int4Weights


@dataclass(frozen=True, kw_only=True)
class Layer:
    """A problem as the kernels see it: `k` is padded, and `group` is 0 for one group to a channel."""

    m: int
    k: int
    n: int
    half: bool
    group: int
    dynamic_group: int
    layouts: tuple[str, ...]

    @property
    def span(self) -> int:
        """The longest step over which no scale changes."""
        return math.gcd(self.k, self.group, self.dynamic_group, 128)


def layer_of(x: np.ndarray, weights: Int4Weights, dynamic_group: int, layouts: Sequence[str]) -> Layer:
    return Layer(
        m=len(x),
        k=weights.padded_k,
        n=weights.shape[0],
        half=x.itemsize == 2,
        group=weights.device_group,
        dynamic_group=dynamic_group,
        layouts=tuple(layouts),
    )
