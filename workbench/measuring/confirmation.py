"""Confirms a winner: times the finalists in interleaved rounds, and drops each one that is shown to be slower."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.measuring.statistics import MARGIN, RISK, fewest_pairs, median_interval
from workbench.measuring.trial import Confirmation

# The finalists are judged after these rounds. The risk is shared between these looks and all pairs of finalists.
LOOKS = (4, 8, 12, 16, 21, 28, 40, 64, 100, 160, 250, 400)
FEWEST_ROUNDS, USUAL_ROUNDS = 8, 100
# A tie is resolved once it is shown to be within this fraction of the best.
RESOLUTION = 0.05

# The usual time limit. GPU timings are steadier than a shared CPU's, so fewer rounds suffice.
CPU_LIMIT_S, GPU_LIMIT_S = 1.0, 0.25
# Multiples of that limit: while any tie is unresolved, and while such a tie seems to be more than 20 % slower.
UNRESOLVED_LIMITS, TRAILING_LIMITS = 2, 30
_TRAILING = 1.2
# Of a field that is too large to resolve in time, this many go on for the win.
_CONTENDERS = 8
_NOISE_QUANTILE = 0.95
_MOST_OBJECTIVE_ROUNDS = 40

Sampler = Callable[[str], float]
Samples = dict[str, tuple[float, ...]]


class _Gap(NamedTuple):
    """How much more a finalist costs than the leader, with the ends of the interval."""

    median: float
    least: float
    most: float


def confirm_fastest(
    finalists: Sequence[str], sample: Sampler, *, limit_s: float, seed: int, now_s: Callable[[], float]
) -> Confirmation:
    """Takes rounds until every finalist is dropped or shown to tie, or the time is up. Times must be positive.

    Once the time is up, only those are sampled whose fate may still change: the contenders until they have had the
    fewest rounds, and the ties that trail. The others stay ties, and are listed as unresolved.
    """
    samples: Samples = dict.fromkeys(finalists, ())
    order, start = random.Random(seed), now_s()
    risk = _risk_for_each_pair(len(finalists)) / len(LOOKS)
    costs = {each: np.full(LOOKS[-1], np.nan) for each in finalists}  # by round
    ties = running = list(finalists)
    allowed_s, overtime = limit_s, False
    for rounds in range(1, LOOKS[-1] + 1):
        round_start = now_s()
        _take_round(samples, running, sample, order)
        for each in running:
            costs[each][rounds - 1] = math.log(samples[each][-1])
        elapsed_s = now_s() - start
        round_s = min(now_s() - round_start, elapsed_s / rounds)  # the last round may have stalled
        if rounds not in LOOKS and (rounds < FEWEST_ROUNDS or elapsed_s <= allowed_s):
            continue
        always_ran = [each for each in ties if len(samples[each]) == rounds]
        kept = [*_within_noise(samples, always_ran), *(each for each in ties if each not in always_ran)]
        gaps = _judge({each: costs[each][:rounds] for each in kept}, risk, math.log1p(MARGIN))
        ties, running = list(gaps), [each for each in gaps if each in running]
        unresolved = [each for each in ties if gaps[each].most > math.log1p(RESOLUTION)]
        # With fewer rounds than `fewest_pairs`, no interval is finite, so more time would resolve nothing.
        confirmed_s, resolved_s = (
            elapsed_s + round_s * max(0, n - rounds) for n in (FEWEST_ROUNDS, fewest_pairs(risk))
        )
        allowed_s = limit_s * (UNRESOLVED_LIMITS if unresolved and resolved_s < limit_s * UNRESOLVED_LIMITS else 1)
        if overtime := overtime or confirmed_s > allowed_s:
            allowed_s = limit_s * TRAILING_LIMITS
            trailing = [each for each in ties if gaps[each].median > math.log(_TRAILING) and elapsed_s < allowed_s]
            # Where many trail, the machine is noisy and the lead in doubt, so as many contenders go on.
            contenders = max(len(trailing), _CONTENDERS if rounds < FEWEST_ROUNDS else 1)
            running = list(dict.fromkeys([*running[:contenders], *trailing]))
        all_same = max(gap.most for gap in gaps.values()) <= math.log1p(MARGIN)
        if rounds >= FEWEST_ROUNDS and (all_same or len(running) < 2 or (rounds >= USUAL_ROUNDS and not unresolved)):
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
    gaps = _judge(costs, _risk_for_each_pair(len(costs)), margin=0)
    ties = list(gaps)
    resolution = RESOLUTION * abs(np.median(costs[ties[0]]))
    unresolved = tuple(each for each in ties if gaps[each].most > resolution)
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


def _judge(costs: Mapping[str, np.ndarray], risk: float, margin: float) -> dict[str, _Gap]:
    """Returns those not shown to cost more than the leader, with their gaps to it: the leader, then the nearest.

    A cost is NaN in a round that its finalist sat out. The leader is the cheapest of those that sat out none.
    """
    leader = min((each for each in costs if not np.isnan(costs[each]).any()), key=lambda each: np.median(costs[each]))
    others = {each: (own - costs[leader])[~np.isnan(own)] for each, own in costs.items() if each != leader}
    gaps = sorted(((each, _Gap(*median_interval(own, risk))) for each, own in others.items()), key=lambda pair: pair[1])
    return {leader: _Gap(0, 0, 0)} | {each: gap for each, gap in gaps if not (gap.least > 0 and gap.median > margin)}
