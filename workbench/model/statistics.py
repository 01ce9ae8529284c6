"""Ratios of paired timings, with intervals that assume nothing about the shape of the noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

Verdict = Literal["faster", "slower", "same", "inconclusive"]

RISK = 0.05
MARGIN = 0.02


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
        """What b is, beside a."""
        bound = 1 + margin
        if self.low > 1 and self.estimate > bound:
            return "faster"
        if self.high < 1 and self.estimate < 1 / bound:
            return "slower"
        return "same" if 1 / bound <= self.low and self.high <= bound else "inconclusive"


def paired_ratio(a_ms: Sequence[float], b_ms: Sequence[float], risk: float) -> Ratio:
    """The median of the pairs' log ratios, and the sign test's interval, which misses with chance `risk`.

    On a shared machine half the samples can be disturbed, which would swamp a mean or a trimmed mean.
    """
    logs = np.sort(np.log(a_ms) - np.log(b_ms))
    estimate = math.exp(np.median(logs))
    rank = _outer_rank(len(logs), risk)
    return Ratio(estimate, math.exp(logs[rank - 1]), math.exp(logs[-rank])) if rank else Ratio(estimate, 0, math.inf)


def fewest_pairs(risk: float) -> int:
    """Below this, even a clean sweep is too likely by chance to give an interval."""
    return math.ceil(math.log2(2 / risk))


def _outer_rank(count: int, risk: float) -> int:
    """The largest k for which fewer than k heads in `count` tosses has a chance of at most `risk` / 2."""
    heads = np.arange(count)
    log_ways = np.concatenate([[0.0], np.cumsum(np.log(count - heads) - np.log(heads + 1))])
    return int(np.searchsorted(np.cumsum(np.exp(log_ways - count * math.log(2))), risk / 2, side="right"))


def geometric_mean(ratios: Sequence[Ratio]) -> Ratio:
    """Its interval holds whenever all of theirs do."""
    estimate, low, high = (
        math.prod(value ** (1 / len(ratios)) for value in values)
        for values in zip(*((each.estimate, each.low, each.high) for each in ratios), strict=True)
    )
    return Ratio(estimate, low, high)
