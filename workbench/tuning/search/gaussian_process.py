"""A Gaussian process over configurations: fitting its weights, and predicting as points arrive."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, special

from workbench.tuning.search.distances import Distances

# Log-normal priors keep a fit to a dozen points sane.
_TYPICAL_TOTAL_WEIGHT = 0.6
_TYPICAL_NOISE = 0.005
_PRIOR_SPREAD = 1.5
_FIT_STEPS = 15  # Each fit starts from the last, so it needs few.


@dataclass(frozen=True)
class Fit:
    """Covariance is exp(-weights . distances) between points, plus `noise` on the diagonal."""

    weights: np.ndarray
    noise: float


def fit(distances: np.ndarray, scores: np.ndarray, previous: Fit | None) -> Fit:
    """The most probable weights and noise for `scores`, given [distance, point, point]."""
    kinds, size, _ = distances.shape
    flat = distances.reshape(kinds, -1).astype(float)
    typical = np.log([*[_TYPICAL_TOTAL_WEIGHT / kinds] * kinds, _TYPICAL_NOISE])

    def loss_and_gradient(logs: np.ndarray) -> tuple[float, np.ndarray]:
        weights, noise = np.exp(logs[:-1]), np.exp(logs[-1])
        signal = np.exp(-weights @ flat).reshape(size, size)
        factor = linalg.cholesky(signal + noise * np.eye(size), lower=True, check_finite=False)
        inverse = linalg.cho_solve((factor, True), np.eye(size), check_finite=False)
        solved = inverse @ scores
        variance = max(scores @ solved / size, 1e-9)  # The best overall scale has a closed form.
        slope = 0.5 * (inverse - np.outer(solved, solved) / variance)
        gradient = np.append(-weights * (flat @ (slope * signal).ravel()), noise * np.trace(slope))
        strain = (logs - typical) / _PRIOR_SPREAD
        loss = 0.5 * size * np.log(variance) + np.log(np.diag(factor)).sum() + 0.5 * strain @ strain
        return loss, gradient + strain / _PRIOR_SPREAD

    first = typical if previous is None else np.log([*previous.weights, previous.noise])
    found = optimize.minimize(
        loss_and_gradient,
        first,
        jac=True,
        method="L-BFGS-B",
        bounds=[(-7, 2)] * len(first),
        options={"maxiter": _FIT_STEPS, "ftol": 1e-4},
    )
    return Fit(np.exp(found.x[:-1]), float(np.exp(found.x[-1])))


class Trend:
    """A linear term in the scores: a slope for each of `count` features, which `features` gives as [feature, point].

    The slopes start out summing to 1, but so loosely that a few results can flatten or reverse them.
    """

    def __init__(self, features: Callable[[np.ndarray], np.ndarray], count: int) -> None:
        self.features = features
        self.slopes = np.full(count, 1 / count)

    def update(self, basis: np.ndarray, scores: np.ndarray, variance: float) -> np.ndarray:
        """Fits the slopes to decorrelated features and scores, and returns the slopes' covariance."""
        count = len(self.slopes)  # Beforehand, each slope has a mean and a variance of 1 / count.
        spread = np.linalg.inv(basis.T @ basis / variance + count * np.eye(count))
        self.slopes = spread @ (basis.T @ scores / variance + 1)
        return spread

    def removed(self, scores: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Returns what the trend leaves unexplained of the points' scores."""
        term = self.slopes @ self.features(points)
        return scores - (term - term.mean())


class Posterior:
    """Predictions for `candidates` from `points`. Either can grow without a new factorization.

    With K = L L^T the covariance of the points, it keeps L and L^-1 K(points, candidates).
    """

    def __init__(
        self, distances: Distances, fit: Fit, points: np.ndarray, candidates: np.ndarray, *, room: int
    ) -> None:
        """`room` is the number of points that may still be added."""
        self._distances, self._fit = distances, fit
        self.points = points
        size = len(points)
        covariance = distances.covariance(fit.weights, points, points) + fit.noise * np.eye(size)
        self._factor = np.zeros((size + room, size + room))
        self._factor[:size, :size] = linalg.cholesky(covariance, lower=True)
        self.candidates = np.empty(0, int)
        self._projected = np.empty((size + room, 0), np.float32)
        self._variance = np.empty(0, np.float32)
        self.add_candidates(candidates)

    def add_candidates(self, candidates: np.ndarray) -> None:
        size = len(self.points)
        inverse = linalg.solve_triangular(self._factor[:size, :size], np.eye(size), lower=True)
        covariance = self._distances.covariance(self._fit.weights, self.points, candidates)
        projected = np.zeros((len(self._projected), len(candidates)), np.float32)
        np.matmul(inverse.astype(np.float32), covariance, out=projected[:size])
        self.candidates = np.append(self.candidates, candidates)
        self._projected = np.hstack([self._projected, projected])
        self._variance = np.append(self._variance, 1 - np.einsum("ij,ij->j", projected, projected))

    def add_point(self, candidate: int) -> None:
        """Adds `candidates[candidate]` as a point, which lowers the uncertainty near it even before it has a score."""
        size = len(self.points)
        point = self.candidates[candidate : candidate + 1]
        row = self._projected[:size, candidate]
        pivot = np.sqrt(max(float(self._variance[candidate]), 0) + self._fit.noise)
        self._factor[size, :size], self._factor[size, size] = row, pivot
        covariance = self._distances.covariance(self._fit.weights, point, self.candidates)[0]
        self._projected[size] = (covariance - row @ self._projected[:size]) / pivot
        self._variance -= self._projected[size] ** 2
        self.points = np.append(self.points, point)

    def predict(self, scores: np.ndarray, trend: Trend | None = None) -> tuple[np.ndarray, np.ndarray, float]:
        """The candidates' means and deviations, and the lowest score once noise is smoothed away.

        A point whose score is NaN is still being measured, and is taken to turn out as predicted.
        A `trend` is added to the process, and its slopes are updated.
        """
        known = np.flatnonzero(~np.isnan(scores))
        factor, projected = self._factor[np.ix_(known, known)], self._projected[: len(scores)]

        def whitened(values: np.ndarray) -> np.ndarray:
            result = np.zeros(values.shape)
            result[known] = linalg.solve_triangular(factor, values[known], lower=True, check_finite=False)
            return result

        def scale_of(surprises: np.ndarray) -> float:
            return max(float(surprises @ surprises) / len(known), 1e-6)

        surprises, means, variances = whitened(scores), 0, 0
        if trend:
            at_points = trend.features(self.points)
            centre = at_points[:, known].mean(axis=1, keepdims=True)
            basis, at_candidates = whitened((at_points - centre).T), trend.features(self.candidates) - centre
            spread = trend.update(basis, surprises, scale_of(surprises - basis @ trend.slopes))
            surprises = surprises - basis @ trend.slopes
            unexplained = at_candidates - basis.T.astype(np.float32) @ projected
            means, variances = trend.slopes @ at_candidates, np.einsum("ij,ij->j", unexplained, spread @ unexplained)
        solved = linalg.solve_triangular(factor.T, surprises[known], check_finite=False)
        lowest = float(np.min(scores[known] - self._fit.noise * solved))
        deviations = np.sqrt(variances + scale_of(surprises) * np.maximum(self._variance, 1e-6))
        return means + surprises.astype(np.float32) @ projected, deviations, lowest


def normal_scores(costs: np.ndarray) -> np.ndarray:
    """Returns the costs' ranks as normal scores, so that units and outliers don't matter. NaN stays NaN."""
    ordered = np.sort(costs[~np.isnan(costs)])
    ranks = (np.searchsorted(ordered, costs, "left") + np.searchsorted(ordered, costs, "right")) / 2
    return np.where(np.isnan(costs), np.nan, special.ndtri(ranks / len(ordered)))
