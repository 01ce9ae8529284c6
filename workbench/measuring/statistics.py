"""Ratios of paired timings, with intervals that assume nothing about the shape of the noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

Verdict = Literal["faster", "slower", "same", "inconclusive"]

RISK = 0.05
MARGIN = 0.02
# A summary mentions a spread of samples beyond this.
NOISY = 0.25


@dataclass(frozen=True)
class Ratio:
    """time(a) / time(b), so above 1 where b is faster."""

    estimate: float
    low: float
    high: float

    @property
    def log_half_width(self) -> float:
        return math.log(self.high / self.low) / 2 if self.low else math.inf

    def verdict(self, margin: float) -> Verdict:
        """Whether b is faster than a, slower, or the same within `margin`."""
        bound = 1 + margin
        if self.low > 1 and self.estimate > bound:
            return "faster"
        if self.high < 1 and self.estimate < 1 / bound:
            return "slower"
        return "same" if 1 / bound <= self.low and self.high <= bound else "inconclusive"


def paired_ratio(a_ms: Sequence[float], b_ms: Sequence[float], risk: float) -> Ratio:
    """The median of the pairs' ratios, with an interval that misses the true one with chance `risk`."""
    return Ratio(*map(math.exp, median_interval(np.log(a_ms) - np.log(b_ms), risk)))


def median_interval(differences: np.ndarray, risk: float) -> tuple[float, float, float]:
    """The median, and the low and high ends of the sign test's interval for it.

    On a shared machine half the samples can be disturbed, which would swamp a mean or a trimmed mean.
    """
    ordered, rank = np.sort(differences), _outer_rank(len(differences), risk)
    low, high = (ordered[rank - 1], ordered[-rank]) if rank else (-math.inf, math.inf)
    return float(np.median(ordered)), float(low), float(high)


def fewest_pairs(risk: float) -> int:
    """The fewest pairs that give an interval. With fewer, one side could win them all by chance."""
    return math.ceil(math.log2(2 / risk))


def _outer_rank(count: int, risk: float) -> int:
    """The largest k for which fewer than k heads in `count` tosses has a chance of at most `risk` / 2."""
    heads = np.arange(count)
    log_ways = np.concatenate([[0.0], np.cumsum(np.log(count - heads) - np.log(heads + 1))])
    return int(np.searchsorted(np.cumsum(np.exp(log_ways - count * math.log(2))), risk / 2, side="right"))


def geometric_mean(ratios: Sequence[Ratio]) -> Ratio:
    """The geometric mean of the ratios, with an interval that holds whenever all of theirs do."""
    estimate, low, high = (
        math.prod(value ** (1 / len(ratios)) for value in values)
        for values in zip(*((each.estimate, each.low, each.high) for each in ratios), strict=True)
    )
    return Ratio(estimate, low, high)
