"""What a confirmation's rounds show so far: who leads, who is slower, and who is as fast.

Each claim is tested by betting. A stake of 1 is multiplied after each round, by a factor whose mean is at most 1 if
the claim is false. Such a stake ever reaches x with a chance of at most 1 / x (Ville's inequality), so it can be
looked at after every round. Only the order of a round's times is used, so nothing is assumed about the noise.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from workbench.measuring.statistics import MARGIN, RISK

# The stake is split between these. A cautious bet gains on a slight difference, and a bold one fast on a clear one.
_BOLDNESS = np.array([1.5, 3.0, 10.0])
_MOST_RIVALS = 7
# Of those that are this near the lead, the one with the lowest median leads, since that is the time that users see.
_NEAR_THE_LEAD = math.log(1.05)
_NOISE_QUANTILE = 0.95
_ROUNDS_TO_KNOW_THE_NOISE = 4


class Standings:
    """The finalists of one confirmation, given likeliest first."""

    def __init__(self, finalists: Sequence[str]) -> None:
        self.gaps = dict.fromkeys(finalists, 0.0)
        """Those not shown to be slower, the leader first, each with the log of its time over the leader's."""
        self.always_ran = list(finalists)
        """Those of them that sat out no round, in the same order."""
        self._columns = {each: column for column, each in enumerate(finalists)}
        self._log_times = np.empty((0, len(finalists)))  # a row for each round, with NaN for those that sat it out
        self._log_stakes = {each: np.zeros(len(_BOLDNESS)) for each in finalists}  # on its being slower than the best
        self._proof = math.log(len(finalists) * len(_BOLDNESS) / RISK)

    def add_round(self, times_ms: Mapping[str, float]) -> None:
        """Takes one time of the leader and of any others, measured in random order."""
        self._settle_bets(times_ms)
        self._log_times = np.vstack([self._log_times, np.log([times_ms.get(each, np.nan) for each in self._columns])])
        self.always_ran = [each for each in self.always_ran if each in times_ms]
        leader, gaps = self._leader_and_gaps()
        slower = self._beyond_noise() | {
            each
            for each, gap in gaps.items()
            if gap > math.log1p(MARGIN) and np.logaddexp.reduce(self._log_stakes[each]) >= self._proof
        }
        order = [leader, *sorted(gaps.keys() - slower - {leader}, key=lambda each: (gaps[each], self._columns[each]))]
        self.gaps = {each: gaps[each] for each in order}
        self.always_ran = [each for each in self.gaps if each in self.always_ran]

    def not_shown_within(self, fraction: float) -> list[str]:
        """The ties that may still be slower than the leader by more than this fraction."""
        leader, *others = self.gaps
        differences = self._of(others) - self._of([leader])
        inside, outside = ((test(differences, math.log1p(fraction))).sum(axis=0) for test in (np.less, np.greater))
        log_stakes = np.outer(inside, _log_payout(1, of=1)) + np.outer(outside, _log_payout(0, of=1))
        shown = np.logaddexp.reduce(log_stakes, axis=1) >= self._proof
        return [each for each, is_shown in zip(others, shown, strict=True) if not is_shown]

    @property
    def rounds_to_resolve(self) -> int:
        """The fewest rounds that can show a tie to be as fast as the leader."""
        return math.ceil(self._proof / _log_payout(1, of=1).max())

    def _leader_and_gaps(self) -> tuple[str, dict[str, float]]:
        regulars = self._of(self.always_ran)
        # Each time is set against its round's median, which takes out the machine's drift.
        relative = self._of(list(self.gaps)) - np.median(regulars, axis=1, keepdims=True)
        lags = dict(zip(self.gaps, np.nanmedian(relative, axis=0).tolist(), strict=True))
        near = min(lags[each] for each in self.always_ran) + _NEAR_THE_LEAD
        medians = dict(zip(self.always_ran, np.median(regulars, axis=0), strict=True))
        leader = min((each for each in self.always_ran if lags[each] <= near), key=medians.__getitem__)
        return leader, {each: lag - lags[leader] for each, lag in lags.items()}

    def _settle_bets(self, times_ms: Mapping[str, float]) -> None:
        """Bets that each finalist loses to its rivals: those that were well ahead of it before this round."""
        ran = [each for each in self.gaps if each in times_ms]
        for place, each in enumerate(ran[1:], 1):
            rivals = [other for other in ran[: min(place, _MOST_RIVALS)] if self.gaps[other] <= self.gaps[each] / 2]
            losses = sum(times_ms[rival] < times_ms[each] for rival in rivals)
            self._log_stakes[each] += _log_payout(losses, of=len(rivals))

    def _beyond_noise(self) -> set[str]:
        """Those whose best time trails by more than the noise. Bets would take many rounds to show that."""
        times = self._of(self.always_ran)
        if len(times) < _ROUNDS_TO_KNOW_THE_NOISE:
            return set()
        fastest = times.min(axis=0)
        cut = np.median(times, axis=0).min() + np.quantile(times - fastest, _NOISE_QUANTILE) + math.log1p(MARGIN)
        return {each for each, own in zip(self.always_ran, fastest, strict=True) if own > cut}

    def _of(self, finalists: Sequence[str]) -> np.ndarray:
        return self._log_times[:, [self._columns[each] for each in finalists]]


def _log_payout(right: int, of: int) -> np.ndarray:
    """The log of each bet's factor, when this many of its guesses were right. Over 0 to `of`, the factors average 1."""
    return np.log(((right + 1) ** _BOLDNESS - right**_BOLDNESS) / (of + 1) ** (_BOLDNESS - 1))
