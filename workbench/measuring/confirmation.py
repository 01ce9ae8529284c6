"""Confirms a winner: times the finalists in interleaved rounds, and drops each one that is shown to be slower."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from workbench.measuring.screening import CLOSE
from workbench.measuring.standings import Standings
from workbench.measuring.statistics import MARGIN, RISK, fewest_pairs, median_interval
from workbench.measuring.trial import Confirmation

# Every finalist gets the first number of rounds, and a winner at least the second.
_OPENING_ROUNDS, FEWEST_ROUNDS, _USUAL_ROUNDS, _MOST_ROUNDS = 4, 8, 100, 400
# A tie is resolved once it is shown to be within this fraction of the best.
RESOLUTION = 0.05

# The usual time limit. GPU timings are steadier than a shared CPU's, so fewer rounds suffice.
CPU_LIMIT_S, GPU_LIMIT_S = 1.0, 0.25
# Multiples of that limit: while any tie is unresolved, and while a tie seems to trail by more than `CLOSE`.
_UNRESOLVED_LIMITS, _TRAILING_LIMITS = 2, 30
# Of a field that is too large to resolve in time, this many go on for the win.
_CONTENDERS = 8
# The leader of a crowd is partly lucky, which makes the others seem slower. There, a tie gets the longest limit only
# if it is this far behind.
_CROWD, _FAR_BEHIND = 16, 1.35
_MOST_OBJECTIVE_ROUNDS = 40

Sampler = Callable[[str], float]
Samples = dict[str, tuple[float, ...]]


def confirm_fastest(
    finalists: Sequence[str], sample: Sampler, *, limit_s: float, seed: int, now_s: Callable[[], float]
) -> Confirmation:
    """Takes rounds until every finalist is dropped or shown to tie, or the time is up. Times must be positive.

    Once the time is up, only those are sampled whose fate may still change. The others stay ties, and are listed
    as unresolved.
    """
    samples: Samples = dict.fromkeys(finalists, ())
    standings, order, start = Standings(finalists), random.Random(seed), now_s()
    running = list(finalists)
    for rounds in range(1, _MOST_ROUNDS + 1):
        round_start = now_s()
        standings.add_round(_take_round(samples, running, sample, order))
        if rounds < _OPENING_ROUNDS:
            continue
        elapsed_s, round_s = now_s() - start, now_s() - round_start
        sample_s = min(round_s / len(running), elapsed_s / sum(map(len, samples.values())))  # a round may have stalled
        has_time = _all_ties_fit(standings, samples, elapsed_s / limit_s, sample_s / limit_s)
        running = list(standings.gaps) if has_time else _still_running(standings, rounds, elapsed_s / limit_s)
        enough = MARGIN if rounds < _USUAL_ROUNDS else RESOLUTION
        if rounds >= FEWEST_ROUNDS and (len(running) < 2 or not standings.not_shown_within(enough)):
            break
    ties, unresolved = tuple(standings.gaps), tuple(standings.not_shown_within(RESOLUTION))
    return Confirmation(key="", best=ties[0], ties=ties, unresolved=unresolved, samples_ms=samples)


def _all_ties_fit(standings: Standings, samples: Samples, elapsed: float, per_sample: float) -> bool:
    """Whether there is time for every tie to go on. Times are multiples of the usual limit."""

    def after(rounds: int) -> float:
        return elapsed + per_sample * sum(max(0, rounds - len(samples[each])) for each in standings.gaps)

    can_resolve = after(max(FEWEST_ROUNDS, standings.rounds_to_resolve)) <= _UNRESOLVED_LIMITS
    return after(FEWEST_ROUNDS) <= 1 or (can_resolve and bool(standings.not_shown_within(RESOLUTION)))


def _still_running(standings: Standings, rounds: int, elapsed: float) -> list[str]:
    """Who is timed once the time is up: the contenders until they have had the fewest rounds, and ties that trail."""
    crowded = len(standings.gaps) > _CROWD and elapsed > _UNRESOLVED_LIMITS
    least_gap = math.log(_FAR_BEHIND if crowded else CLOSE)
    trailing = [each for each, gap in standings.gaps.items() if gap > least_gap and elapsed < _TRAILING_LIMITS]
    # Those that trail are set against the contenders, and more of these show more in a round.
    contenders = _CONTENDERS if rounds < FEWEST_ROUNDS else max(1, min(len(trailing), _CONTENDERS))
    return list(dict.fromkeys([*standings.always_ran[:contenders], *trailing]))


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
    best = min(costs, key=lambda each: np.median(costs[each]))
    risk, resolution = _risk_for_each_pair(len(costs)), RESOLUTION * abs(np.median(costs[best]))
    gaps = {each: median_interval(own - costs[best], risk) for each, own in costs.items() if each != best}
    tied = {each: most for each, (_, least, most) in sorted(gaps.items(), key=lambda pair: pair[1]) if not least > 0}
    unresolved = tuple(each for each, most in tied.items() if most > resolution)
    return replace(sampled, best=best, ties=(best, *tied), unresolved=unresolved)


def _risk_for_each_pair(finalists: int) -> float:
    return RISK / max(1, math.comb(finalists, 2))


def _take_round(samples: Samples, finalists: Sequence[str], sample: Sampler, order: random.Random) -> dict[str, float]:
    """Times each finalist once, in random order. Returns the times, and adds them to `samples`."""
    times_ms = {each: sample(each) for each in order.sample(finalists, len(finalists))}
    samples.update({each: (*samples[each], time_ms) for each, time_ms in times_ms.items()})
    return times_ms
