"""Turns results of related problems into a guess at how each configuration of this one ranks."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from workbench.kernel.space import Config, Space
from workbench.tuning.search.distances import Distances, Grid
from workbench.tuning.search.gaussian_process import Fit, fit, normal_scores

Results = Sequence[tuple[Config, float | None]]
"""One problem's configurations with their costs. None is a failure."""

MAX_PROBLEMS = 8
_MODEL_POINTS = 128  # Of a longer list of results, the best half and a sample stand for the rest.
_LEADERS = 32
_MATCHES_PER_LEADER = 8


class Prior:
    """Scores a space's configurations by each of the first `MAX_PROBLEMS` problems that say anything about them."""

    def __init__(self, space: Space, problems: Iterable[Results]) -> None:
        rankings = (_Ranking(space, results) for results in problems)
        self._rankings = list(islice((each for each in rankings if each.is_usable), MAX_PROBLEMS))
        self._scores = np.zeros((len(self._rankings), len(space)), np.float32)
        self._scored = np.zeros(len(space), bool)

    def __len__(self) -> int:
        return len(self._rankings)

    def scores(self, points: np.ndarray) -> np.ndarray:
        """Returns normal scores, lower being better: [problem, point]."""
        if self._rankings and len(new := points[~self._scored[points]]):
            self._scores[:, new] = [each.scores(new) for each in self._rankings]
            self._scored[new] = True
        return self._scores[:, points]

    @cached_property
    def leaders(self) -> list[np.ndarray]:
        """For each problem, the points of the space that match its best configurations, the best first."""
        return [each.leaders() for each in self._rankings]


class _Ranking:
    """One problem's ranks, over the parameters that it shares with the space. A model fills in what it didn't try."""

    def __init__(self, space: Space, results: Results) -> None:
        self._space = space
        named = {name for config, _ in results for name in config}
        code_of = {
            name: {value: code for code, value in enumerate(values)}
            for name, values in space.values.items()
            if name in named and len(values) > 1
        }
        self._columns = [space.names.index(name) for name in code_of]
        best: dict[tuple[int, ...], float] = {}
        for config, cost in results:
            if code_of.keys() <= config.keys():
                # A value that the space lacks gets a code too, as it says something about its neighbours.
                row = tuple(codes.setdefault(config[name], len(codes)) for name, codes in code_of.items())
                best[row] = min(best.get(row, math.inf), math.inf if cost is None else cost)
        self.is_usable = bool(code_of) and min(best.values(), default=math.inf) < math.inf
        self._values = {name: tuple(codes) for name, codes in code_of.items()}
        ranked = sorted(best, key=best.__getitem__)
        self._passed = [row for row in ranked if best[row] < math.inf]
        self._measured = dict(zip(ranked, normal_scores(np.array([best[row] for row in ranked])), strict=True))

    def scores(self, points: np.ndarray) -> np.ndarray:
        codes = self._space.codes[points][:, self._columns]
        scores = np.array([self._measured.get(tuple(row), math.nan) for row in codes.tolist()])
        if (unknown := np.isnan(scores)).any():
            rows, fitted, solved = self._model
            distances = Distances(Grid(self._values, np.vstack([rows, codes[unknown]])))
            known, wanted = np.split(np.arange(len(rows) + unknown.sum()), [len(rows)])
            scores[unknown] = solved @ distances.covariance(fitted.weights, known, wanted)
        return scores

    def leaders(self) -> np.ndarray:
        codes, found = self._space.codes, [np.empty(0, int)]
        for row in self._passed[:_LEADERS]:
            matches = np.flatnonzero(codes[:, self._columns[0]] == row[0])
            for column, code in zip(self._columns[1:], row[1:], strict=True):
                matches = matches[codes[matches, column] == code]
            found.append(matches[:: 1 + len(matches) // _MATCHES_PER_LEADER])
        return np.concatenate(found)

    @cached_property
    def _model(self) -> tuple[np.ndarray, Fit, np.ndarray]:
        """The codes of the results that a Gaussian process is fitted to, its fit, and each result's coefficient."""
        rows, half = list(self._measured), _MODEL_POINTS // 2
        rows = rows[:half] + rows[half :: math.ceil(len(rows) / half - 1) or 1]
        scores = np.array([self._measured[row] for row in rows])
        among = Distances(Grid(self._values, np.array(rows))).among(np.arange(len(rows)))
        fitted = fit(among, scores, None)
        covariance = np.exp(-np.tensordot(fitted.weights, among, 1)) + fitted.noise * np.eye(len(rows))
        return np.array(rows), fitted, np.linalg.solve(covariance, scores)
