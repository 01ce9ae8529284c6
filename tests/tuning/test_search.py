import math

import numpy as np
import pytest

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.space import Space
from workbench.tuning.search import model_search
from workbench.tuning.search.distances import Distances
from workbench.tuning.search.gaussian_process import Fit, Posterior
from workbench.tuning.search.strategies import STRATEGIES, make_search

SPACE = Space(X=range(1, 17), Y=[1, 2, 4, 8, 16, 32], MODE=["a", "b", "c"], PAD=[False, True], U=range(4))


def bowl(config):
    distance = math.log(config["X"] / 11) ** 2 + math.log(config["Y"] / 4) ** 2
    return distance + 0.3 * (config["MODE"] != "b") + 0.2 * config["PAD"] + 0.05 * config["U"] - 5


def drive(space, cost, budget, *, strategy="model", seed=0, batch=1, start=()):
    search, tried = make_search(space, strategy=strategy, seed=seed, start=start), []
    while configs := search.ask(min(batch, budget - len(tried))):
        tried += configs
        for config in reversed(configs):
            search.tell(config, cost(config))
    return tried


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("batch", [1, 7])
@pytest.mark.parametrize("cost", [lambda config: config["X"], lambda config: None, lambda config: 0.0])
def test_a_small_space_is_used_up_without_repeats(strategy, batch, cost):
    space = Space(X=range(9), Y=[1, 2, 3]).where(lambda X, Y: X != Y)
    tried = drive(space, cost, 100, strategy=strategy, batch=batch, start=[space[5], space[5]])
    assert sorted(map(space.index, tried)) == list(range(len(space)))


@pytest.mark.parametrize("strategy", ["random", "model"])
def test_the_seed_decides_the_order(strategy):
    first, again, other = (drive(SPACE, bowl, 25, strategy=strategy, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_legal_starting_points_come_first(strategy):
    start = [SPACE[700], SPACE[0] | {"X": 99}, {"OTHER": 1}, SPACE[3]]
    assert drive(SPACE, bowl, 2, strategy=strategy, start=start) == [SPACE[700], SPACE[3]]


@pytest.mark.parametrize("batch", [1, 8])
def test_the_model_finds_the_optimum_of_2304_points_in_64(batch):
    for seed in range(3):
        assert min(map(bowl, drive(SPACE, bowl, 64, seed=seed, batch=batch))) == -5


def test_the_model_avoids_a_region_that_fails():
    def fails(config):
        return config["X"] * config["Y"] > 48

    assert np.mean([fails(config) for config in SPACE]) > 0.4
    tried = drive(SPACE, lambda config: None if fails(config) else config["U"] + config["PAD"], 70)
    assert np.mean([fails(config) for config in tried[20:]]) < 0.15


def test_a_space_too_large_to_score_whole():
    target = dict(zip("ABCDEF", [3, 7, 1, 5, 8, 2], strict=True))
    space = Space(**dict.fromkeys(target, range(1, 9)))
    tried = drive(space, lambda config: sum(abs(config[name] - target[name]) for name in target), 100)
    assert target in tried


def test_a_search_longer_than_the_model_remembers(monkeypatch):
    monkeypatch.setattr(model_search, "_MAX_POINTS", 24)
    tried = drive(SPACE, bowl, 120)
    assert len(set(map(SPACE.index, tried))) == 120
    assert min(map(bowl, tried)) == -5


def test_a_grown_posterior_matches_the_textbook_formulas():
    distances, random = Distances(SPACE), np.random.default_rng(0)
    fit = Fit(random.uniform(0.05, 0.5, distances.count), noise=0.1)
    chosen = random.choice(len(SPACE), 60, replace=False)
    posterior = Posterior(distances, fit, chosen[:10], chosen[10:40], room=3)
    for candidate in range(3):
        posterior.add_point(candidate)
    posterior.add_candidates(chosen[40:])
    scores = random.normal(size=13)

    covariance = np.exp(-np.tensordot(fit.weights, distances.among(chosen), 1))
    inverse, across = np.linalg.inv(covariance[:13, :13] + 0.1 * np.eye(13)), covariance[:13, 10:]
    variance = (1 - np.einsum("ij,ik,kj->j", across, inverse, across)) * (scores @ inverse @ scores) / 13
    means, deviations, _ = posterior.predict(scores)
    np.testing.assert_allclose(means, scores @ inverse @ across, atol=1e-4)
    np.testing.assert_allclose(deviations**2, variance, atol=1e-4)


def test_an_unknown_strategy_lists_the_known():
    with pytest.raises(WorkbenchError, match="exhaustive, random, model"):
        make_search(SPACE, strategy="genetic", seed=0)
