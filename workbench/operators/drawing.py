"""What the operators' drawn shapes have in common."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

_Choice = TypeVar("_Choice")


def between(random: np.random.Generator, low: int, high: int, multiple: int = 1) -> int:
    """Draws a size so that each doubling is equally likely, and rounds it to a multiple."""
    size = math.exp(random.uniform(math.log(low), math.log(high)))
    return max(1, round(size / multiple)) * multiple


def one_of(random: np.random.Generator, choices: Sequence[_Choice]) -> _Choice:
    return choices[int(random.integers(len(choices)))]
