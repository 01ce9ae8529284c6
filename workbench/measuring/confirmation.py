"""Confirms a winner: times the finalists in interleaved rounds, and drops each one that is shown to be slower."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from workbench.measuring.statistics import MARGIN, RISK, fewest_pairs, median_interval
from workbench.measuring.trial import Confirmation

# The finalists are judged after these rounds. The risk is shared between these looks and all pairs of finalists.
LOOKS = (4, 8, 12, 18, 27, 40, 64, 100, 160, 250, 400)
FEWEST_ROUNDS, USUAL_ROUNDS = 8, 100
# A tie is resolved once it is shown to be within this fraction of the best.
RESOLUTION = 0.05

# The usual time limit. GPU timings are steadier than a shared CPU's, so fewer rounds suffice.
CPU_LIMIT_S, GPU_LIMIT_S = 1.0, 0.25
# Multiples of that limit: while any tie is unresolved, and while such a tie seems to be more than 10 % slower.
UNRESOLVED_LIMITS, TRAILING_LIMITS = 2, 30
_TRAILING = 1.1
_NOISE_QUANTILE = 0.95
_MOST_OBJECTIVE_ROUNDS = 40

Sampler = Callable[[str], float]
Samples = dict[str, tuple[float, ...]]


def confirm_fastest(
    finalists: Sequence[str], sample: Sampler, *, limit_s: float, seed: int, now_s: Callable[[], float]
) -> Confirmation:
    """Takes rounds until every finalist is dropped or shown to tie, or the time is up. Times must be positive."""
    samples: Samples = dict.fromkeys(finalists, ())
    order, start = random.Random(seed), now_s()
    risk = _risk_for_each_pair(len(finalists)) / len(LOOKS)
    ties, allowed_s = list(finalists), limit_s
    for rounds in range(1, LOOKS[-1] + 1):
        _take_round(samples, ties, sample, order)
        out_of_time = rounds >= FEWEST_ROUNDS and now_s() - start > allowed_s
        if rounds not in LOOKS and not out_of_time:
            continue
        costs = {each: np.log(samples[each]) for each in _within_noise(samples, ties)}
        ties, worst_gaps = _judge(costs, risk, math.log1p(MARGIN))
        unresolved = [each for each in ties if worst_gaps[each] > math.log1p(RESOLUTION)]
        trailing = any(np.median(costs[each] - costs[ties[0]]) > math.log(_TRAILING) for each in unresolved)
        allowed_s = limit_s * (TRAILING_LIMITS if trailing else UNRESOLVED_LIMITS if unresolved else 1)
        all_same = max(worst_gaps[each] for each in ties) <= math.log1p(MARGIN)
        enough = all_same or now_s() - start > allowed_s or (rounds >= USUAL_ROUNDS and not unresolved)
        if rounds >= FEWEST_ROUNDS and enough:
            break
    return Confirmation(key="", best=ties[0], ties=tuple(ties), unresolved=tuple(unresolved), samples_ms=samples)


def sample_all(
    finalists: Sequence[str], sample: Sampler, *, limit_s: float, seed: int, now_s: Callable[[], float]
) -> Confirmation:
    """Takes rounds without judging anyone, for `confirm_cheapest`: a user's objective runs only in the caller."""
    samples: Samples = dict.fromkeys(finalists, ())
    order, start = random.Random(seed), now_s()
    fewest = max(FEWEST_ROUNDS, fewest_pairs(_risk_for_each_pair(len(finalists))))
    for rounds in range(1, _MOST_OBJECTIVE_ROUNDS + 1):
        _take_round(samples, finalists, sample, order)
        if rounds >= fewest and now_s() - start > limit_s:
            break
    return Confirmation(key="", best=finalists[0], ties=tuple(finalists), samples_ms=samples)


def confirm_cheapest(sampled: Confirmation, cost: Callable[[str, int], float]) -> Confirmation:
    """Judges the finalists by `cost(finalist, round_number)`. Of equal costs, the fastest wins."""
    samples = sampled.samples_ms
    by_time = sorted(samples, key=lambda each: np.median(samples[each]))
    costs = {each: np.array([cost(each, number) for number in range(len(samples[each]))]) for each in by_time}
    ties, worst_gaps = _judge(costs, _risk_for_each_pair(len(costs)), margin=0)
    resolution = RESOLUTION * abs(np.median(costs[ties[0]]))
    unresolved = tuple(each for each in ties if worst_gaps[each] > resolution)
    return replace(sampled, best=ties[0], ties=tuple(ties), unresolved=unresolved)


def _risk_for_each_pair(finalists: int) -> float:
    return RISK / max(1, math.comb(finalists, 2))


def _take_round(samples: Samples, finalists: Sequence[str], sample: Sampler, order: random.Random) -> None:
    for each in order.sample(finalists, len(finalists)):
        samples[each] += (sample(each),)


def _within_noise(samples: Samples, finalists: list[str]) -> list[str]:
    """Drops those whose best sample trails by more than the noise, for which a sign test would need many rounds."""
    times = np.array([samples[each] for each in finalists])
    noise = np.quantile(times / times.min(axis=1, keepdims=True), _NOISE_QUANTILE)
    cut_ms = np.median(times, axis=1).min() * noise * (1 + MARGIN)
    return [each for each in finalists if min(samples[each]) <= cut_ms]


def _judge(costs: Mapping[str, np.ndarray], risk: float, margin: float) -> tuple[list[str], dict[str, float]]:
    """Those not shown to cost more than the cheapest, in order; and for each, the most by which it may do so."""
    leader, *others = sorted(costs, key=lambda each: np.median(costs[each]))
    ties, worst_gaps = [leader], {leader: 0.0}
    for each in others:
        gap, least_gap, worst_gaps[each] = median_interval(costs[each] - costs[leader], risk)
        if not (least_gap > 0 and gap > margin):
            ties.append(each)
    return ties, worst_gaps
