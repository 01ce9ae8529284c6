"""The A/B procedure: pairs in random order, for as long as the noise demands."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

from workbench.kernel.errors import WorkbenchError
from workbench.measuring.statistics import Ratio, fewest_pairs, paired_ratio

# The data are judged only at these shares of the time limit, each time with a share of the risk. So the
# interval is valid whichever look ends the sampling, and for whatever reason.
LOOKS = (1 / 8, 1 / 4, 1 / 2, 1)
MAX_BAD_READINGS = 100

Sampler = Callable[[], float]


@dataclass(frozen=True)
class Pairs:
    a_ms: tuple[float, ...]
    b_ms: tuple[float, ...]
    ratio: Ratio


def sample_pairs(
    a: Sampler,
    b: Sampler,
    *,
    margin: float,
    risk: float,
    limit_s: float,
    seed: int,
    now_s: Callable[[], float],
) -> Pairs:
    """Times a and b in pairs until the verdict is clear. It passes `limit_s` only if it has too few pairs to judge."""
    order = random.Random(seed)
    risk_per_look = risk / len(LOOKS)
    a_ms: list[float] = []
    b_ms: list[float] = []
    bad_readings = 0
    start = now_s()
    for share in LOOKS:
        while len(a_ms) < fewest_pairs(risk_per_look) or now_s() - start < share * limit_s:
            first, second = (a(), b()) if order.random() < 0.5 else (b(), a())[::-1]
            if first > 0 and second > 0:
                a_ms.append(first)
                b_ms.append(second)
            elif (bad_readings := bad_readings + 1) > MAX_BAD_READINGS + len(a_ms):
                raise WorkbenchError("The clock keeps reading zero or less. Give the kernels more work.")
        ratio = paired_ratio(a_ms, b_ms, risk_per_look)
        if _settled(ratio, margin):
            break
    return Pairs(tuple(a_ms), tuple(b_ms), ratio)


def _settled(ratio: Ratio, margin: float) -> bool:
    """Whether there is a verdict, and the interval is narrow compared with the margin or with the effect."""
    sharp_enough = max(margin / 2, abs(math.log(ratio.estimate)) / 10)
    return ratio.verdict(margin) != "inconclusive" and ratio.log_half_width <= sharp_enough
