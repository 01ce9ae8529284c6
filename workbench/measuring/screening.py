"""How many samples screening takes of a configuration, and which configurations go on to the confirmation."""

import statistics
from collections.abc import Sequence

from workbench.measuring.trial import Trial

# Screenings of identical kernels differ by this much on a shared machine.
CLOSE = 1.25
# Beyond this, noise is no longer a likely explanation.
HOPELESS = 2.0
MAX_FINALISTS = 64

# A short kernel's whole screening can fall in one busy moment, and confirming it is cheap. So it is a finalist even
# if it trails far, as long as its time, multiplied by the factor by which it trails, is within this.
_CHEAP_FINALIST_MS = 12.0
_FARTHEST_CHEAP_LAG = 6.0

_FEWEST, _USUAL, _MOST = 3, 5, 15
_CHEAP_MS, _COSTLY_MS = 15.0, 1000.0
# Once the median is this near the fastest sample, more samples would hardly move it.
_STEADY = 1.03


def is_long(samples_ms: Sequence[float]) -> bool:
    """Whether a launch takes so long that the checks round it hardly change its time."""
    return min(samples_ms) > _CHEAP_MS / _FEWEST


def screened_enough(samples_ms: Sequence[float], leader_ms: float | None) -> bool:
    """Whether to go on to the last check, whose launch is one more sample if the kernel `is_long`.

    That makes 3 to 15 samples of a short kernel, and 3 of a long one. It makes 2 of a long one that is close behind the
    leader, since the confirmation times it again, and of a very long one that is hopeless.
    """
    if not (count := len(samples_ms)):
        return False
    hopeless = leader_ms is not None and min(samples_ms) > HOPELESS * leader_ms
    if is_long(samples_ms):
        close_behind = leader_ms is not None and leader_ms <= min(samples_ms) <= CLOSE * leader_ms
        return count >= _FEWEST - 1 or close_behind or (hopeless and samples_ms[0] > _COSTLY_MS)
    if hopeless or sum(samples_ms) > _CHEAP_MS:
        return count >= _FEWEST
    return count >= (_USUAL if statistics.median(samples_ms) <= _STEADY * min(samples_ms) else _MOST)


def finalists(trials: Sequence[Trial]) -> list[Trial]:
    """Picks the trials that might be the fastest, likeliest first. Those that do the same work count once.

    A machine's speed drifts, so a trial is compared only with others of its own run. One that trails is kept if the
    fastest configuration, timed right after it, was no better.
    """
    timed = [trial for trial in trials if trial.status == "ok" and trial.samples_ms]
    leaders: dict[str, float] = {}
    for trial in timed:
        leaders[trial.run_id] = min(leaders.get(trial.run_id, float("inf")), trial.time_ms or 0)

    def lag(trial: Trial) -> float:
        return min(trial.samples_ms) / leaders[trial.run_id]

    def admitted(trial: Trial) -> bool:
        cheap = lag(trial) <= _FARTHEST_CHEAP_LAG and lag(trial) * min(trial.samples_ms) <= _CHEAP_FINALIST_MS
        return cheap or lag(trial) <= (CLOSE if trial.outpaced else HOPELESS)

    kept = list(filter(admitted, timed))
    by_work: dict[str, Trial] = {}
    for trial in sorted(kept, key=lambda trial: (lag(trial), trial.key)):
        by_work.setdefault(trial.work, trial)
    return list(by_work.values())[:MAX_FINALISTS]
