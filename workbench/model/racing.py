"""The final: interleaved rounds that drop whoever is shown to be slower. Those left are the ties."""

import math
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.model.statistics import MARGIN, RISK, paired_ratio

# Rounds after which the field is judged. The risk is shared between these looks and all pairs of runners.
LOOKS = (4, 8, 12, 18, 27, 40, 64, 100)
FEWEST_ROUNDS = 8
FINAL_LIMIT_S = 1.0
# A GPU has no busy moments to outlast.
GPU_FINAL_LIMIT_S = 0.25
_NOISE_QUANTILE = 0.95


@dataclass(frozen=True)
class Race:
    best: str
    ties: tuple[str, ...]
    samples_ms: dict[str, tuple[float, ...]]


def race(
    runners: Sequence[str],
    sample: Callable[[str], float],
    *,
    limit_s: float,
    seed: int,
    now_s: Callable[[], float],
) -> Race:
    """`sample` must return positive times. Runs past `limit_s` only to finish the fewest rounds."""
    order = random.Random(seed)
    risk = RISK / len(LOOKS) / max(1, math.comb(len(runners), 2))
    samples: dict[str, list[float]] = {runner: [] for runner in runners}
    field = list(runners)
    start = now_s()
    for rounds in range(1, LOOKS[-1] + 1):
        for runner in order.sample(field, len(field)):
            samples[runner].append(sample(runner))
        out_of_time = rounds >= FEWEST_ROUNDS and now_s() - start > limit_s
        if rounds in LOOKS or out_of_time:
            field, settled = _judge({runner: samples[runner] for runner in field}, risk)
            if out_of_time or (settled and rounds >= FEWEST_ROUNDS):
                break
    return Race(field[0], tuple(field), {runner: tuple(times) for runner, times in samples.items()})


def _judge(samples: dict[str, list[float]], risk: float) -> tuple[list[str], bool]:
    """Who stays, fastest first, and whether they are all known to be the same."""
    medians = {runner: statistics.median(times) for runner, times in samples.items()}
    leader, *others = sorted(samples, key=medians.__getitem__)
    # The sign test needs many rounds. A runner whose best trails by more than the noise can go sooner.
    times = np.array(list(samples.values()))
    noise = np.quantile(times / times.min(axis=1, keepdims=True), _NOISE_QUANTILE)
    cut_ms = medians[leader] * noise * (1 + MARGIN)
    verdicts = {
        runner: paired_ratio(samples[leader], samples[runner], risk).verdict(MARGIN)
        for runner in others
        if min(samples[runner]) <= cut_ms
    }
    staying = [runner for runner, verdict in verdicts.items() if verdict != "slower"]
    return [leader, *staying], all(verdicts[runner] == "same" for runner in staying)
