"""The default search: a few random points, then whichever a Gaussian process expects to improve the most."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special
from threadpoolctl import ThreadpoolController

from workbench.kernel.space import Config, Space
from workbench.tuning.search.base import Search
from workbench.tuning.search.distances import Distances
from workbench.tuning.search.gaussian_process import Fit, Posterior, fit

_RANDOM_POINTS = 10  # Results needed before a model says anything.
_REFIT_GROWTH = 0.15  # Weights are fitted again when the points have grown by this share.
# These three bound the cost of one step, whatever the space and the budget.
_MAX_POINTS = 256
_MAX_CANDIDATES = 12_000
_NEIGHBOURS = 600  # Candidates around each leader, when the space is too large to score whole.
_LEADERS = 5


class ModelSearch(Search):
    def __init__(self, space: Space, seed: int, start: Sequence[Config] = ()) -> None:
        super().__init__(space, start)
        self._random = np.random.default_rng(seed)
        self._shuffled = iter(self._random.permutation(len(space)))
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
        if len(self._costs) < _RANDOM_POINTS or min(self._costs.values()) == max(self._costs.values()):
            return next(int(index) for index in self._shuffled if not self._asked[index])
        posterior = self._current_posterior()
        means, deviations, lowest = posterior.predict(self._scores(posterior.points))
        # Count a pending result's predicted gain as achieved, or the next choices would all chase that same gain.
        gain = _expected_improvement(min([lowest, *self._awaited.values()]) - means, deviations)
        gain[self._asked[posterior.candidates]] = -np.inf
        chosen = int(np.argmax(gain))
        posterior.add_point(chosen)
        self._steps_to_refit -= 1
        index = int(posterior.candidates[chosen])
        self._awaited[index] = float(means[chosen])
        return index

    def _current_posterior(self) -> Posterior:
        if self._posterior is None or self._steps_to_refit == 0:
            told = self._informative_points()
            self._fit = fit(self._distances.among(told), self._scores(told), self._fit)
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
        """Returns the costs' ranks as normal scores, so that units and outliers don't matter. NaN if pending."""
        costs = np.array([self._costs.get(point, math.nan) for point in points.tolist()])
        ordered = np.sort(costs[~np.isnan(costs)])
        ranks = (np.searchsorted(ordered, costs, "left") + np.searchsorted(ordered, costs, "right")) / 2
        return np.where(np.isnan(costs), np.nan, special.ndtri(ranks / len(ordered)))

    def _sample(self) -> np.ndarray:
        unasked = np.flatnonzero(~self._asked)
        size = len(unasked) if len(unasked) <= _MAX_CANDIDATES else _MAX_CANDIDATES // 2
        return self._random.choice(unasked, size, replace=False)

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
