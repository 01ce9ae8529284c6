"""The default search: a few random points, then whichever a Gaussian process expects to improve the most.

With a prior, it opens with the earlier winners, and the earlier ranks become a trend in the model.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from scipy import special
from threadpoolctl import ThreadpoolController

from workbench.kernel.space import Config, Space
from workbench.tuning.search.base import Search
from workbench.tuning.search.distances import Distances
from workbench.tuning.search.gaussian_process import Fit, Posterior, Trend, fit, normal_scores
from workbench.tuning.search.prior import Prior

_RANDOM_POINTS = 10  # Results needed before a model says anything.
_OPENING_POINTS = 5  # The same with a prior, which chooses them.
# With a prior, these steps are random. They show whether it is any better than chance.
_PROBES = range(6, 31, 6)
_REFIT_GROWTH = 0.15  # Weights are fitted again when the points have grown by this share.
# These three bound the cost of one step, whatever the space and the budget.
_MAX_POINTS = 256
_MAX_CANDIDATES = 12_000
_NEIGHBOURS = 600  # Candidates around each leader, when the space is too large to score whole.
_LEADERS = 5


class ModelSearch(Search):
    def __init__(self, space: Space, seed: int, start: Sequence[Config], prior: Prior) -> None:
        super().__init__(space, start)
        self._random = np.random.default_rng(seed)
        self._shuffled = iter(self._random.permutation(len(space)))
        self._prior = prior
        self._trend = Trend(prior.scores, len(prior)) if prior else None
        self._opening = self._by_prior()
        self._steps = 0
        self._distances = Distances(space)
        self._costs: dict[int, float] = {}  # By index in the space, in the order told. A failure is infinite.
        self._awaited: dict[int, float] = {}  # The predicted scores of those that are still being measured.
        self._fit: Fit | None = None
        self._posterior: Posterior | None = None
        self._steps_to_refit = 0
        self._surrounded: set[int] = set()
        self._threads = ThreadpoolController()

    def ask(self, count: int) -> list[Config]:
        # BLAS threads spin for a while after a call, which would disturb the kernel that is timed next.
        with self._threads.limit(limits=1, user_api="blas"):
            return super().ask(count)

    def tell(self, config: Config, cost: float | None) -> None:
        index = self._space.index(config)
        self._costs[index] = math.inf if cost is None or math.isnan(cost) else cost
        self._awaited.pop(index, None)

    def _choose(self) -> int:
        self._steps += 1
        if self._prior and self._steps in _PROBES:
            return self._unmodelled(self._shuffled)
        if len(self._costs) < (_OPENING_POINTS if self._prior else _RANDOM_POINTS):
            return self._unmodelled(chain(self._opening, self._shuffled))
        if min(self._costs.values()) == max(self._costs.values()):
            return self._unmodelled(self._shuffled)
        posterior = self._current_posterior()
        means, deviations, lowest = posterior.predict(self._scores(posterior.points), self._trend)
        # Count a pending result's predicted gain as achieved, or the next choices would all chase that same gain.
        gain = _expected_improvement(min([lowest, *self._awaited.values()]) - means, deviations)
        gain[self._asked[posterior.candidates]] = -np.inf
        chosen = int(np.argmax(gain))
        posterior.add_point(chosen)
        self._steps_to_refit -= 1
        index = int(posterior.candidates[chosen])
        self._awaited[index] = float(means[chosen])
        return index

    def _unmodelled(self, order: Iterator[Any]) -> int:
        self._posterior = None  # It has no place for this point.
        return next(int(index) for index in order if not self._asked[index])

    def _by_prior(self) -> Iterator[int]:
        """Yields the nearest problem's winner, then the best by all the problems together."""
        if self._prior:
            yield from self._prior.leaders[0][:1]
            points = self._sample()
            yield from points[np.argsort(self._prior.scores(points).mean(axis=0), kind="stable")]

    def _current_posterior(self) -> Posterior:
        if self._posterior is None or self._steps_to_refit == 0:
            told = self._informative_points()
            scores = self._trend.removed(self._scores(told), told) if self._trend else self._scores(told)
            self._fit = fit(self._distances.among(told), scores, self._fit)
            waiting = np.setdiff1d(np.flatnonzero(self._asked), list(self._costs))[:_MAX_POINTS]
            self._steps_to_refit = math.ceil(_REFIT_GROWTH * len(told))
            self._surrounded = set()
            self._posterior = Posterior(
                self._distances,
                self._fit,
                np.append(told, waiting),
                self._sample(),
                room=self._steps_to_refit,
            )
        if self._left > _MAX_CANDIDATES and len(near := self._near_new_leaders()):
            self._posterior.add_candidates(np.setdiff1d(near, self._posterior.candidates))
        return self._posterior

    def _informative_points(self) -> np.ndarray:
        """Every result or, in a long search, the best ones and a sample of the others."""
        ranked = np.array(sorted(self._costs, key=self._costs.__getitem__))
        if len(ranked) <= _MAX_POINTS:
            return ranked
        half = _MAX_POINTS // 2
        return np.append(ranked[:half], self._random.choice(ranked[half:], half, replace=False))

    def _scores(self, points: np.ndarray) -> np.ndarray:
        """Returns the points' normal scores, with NaN for those that are still being measured."""
        return normal_scores(np.array([self._costs.get(point, math.nan) for point in points.tolist()]))

    def _sample(self) -> np.ndarray:
        unasked = np.flatnonzero(~self._asked)
        size = len(unasked) if len(unasked) <= _MAX_CANDIDATES else _MAX_CANDIDATES // 2
        sample = self._random.choice(unasked, size, replace=False)
        if size == len(unasked) or not self._prior:
            return sample
        return np.append(sample, np.setdiff1d(np.concatenate(self._prior.leaders), sample))

    def _near_new_leaders(self) -> np.ndarray:
        """Returns the nearest neighbours of the configurations that have newly joined the best."""
        near = [np.empty(0, int)]
        for leader in sorted(self._costs, key=self._costs.__getitem__)[:_LEADERS]:
            if leader not in self._surrounded:
                self._surrounded.add(leader)
                changes = np.zeros(len(self._asked), np.uint8)
                for column in self._space.codes.T:
                    changes += column != column[leader]
                radius = 1
                while np.count_nonzero(changes <= radius) < _NEIGHBOURS:
                    radius += 1
                close = self._random.permutation(np.flatnonzero(changes <= radius))
                near.append(close[np.argsort(changes[close], kind="stable")[:_NEIGHBOURS]])
        return np.concatenate(near)


def _expected_improvement(lead: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    z = lead.astype(float) / deviations
    return deviations * (z * special.ndtr(z) + np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi))
