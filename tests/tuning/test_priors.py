import math

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench.tuning.search.distances import Distances
from workbench.tuning.search.gaussian_process import Fit, Posterior, Trend
from workbench.tuning.search.strategies import make_search

SPACE = wb.Space(X=range(1, 17), Y=[1, 2, 4, 8, 16, 32], MODE=[0, 1, 2], U=range(4))
NEEDLE = {"X": 3, "Y": 16, "MODE": 2, "U": 1}


def bowl(X, Y, MODE, U, centre=11):
    return 1 + math.log(X / centre) ** 2 + math.log(Y / 4) ** 2 + 0.3 * (MODE != 1) + 0.05 * U


def needle(**config):
    """A bowl, and far from its bottom an optimum that only a prior can point to."""
    return 0.5 if config == NEEDLE else bowl(**config)


def recorded(time_ms, space=SPACE, **labels):
    frame = pd.DataFrame([config | {"status": "ok", "time_ms": time_ms(**config), **labels} for config in space])
    frame.attrs = {"parameters": list(space.names)}
    return frame


def test_a_prior_steers_the_order_and_gives_no_time(tmp_path):
    here, there = recorded(needle), recorded(lambda **config: needle(**config) / 100)
    assert wb.replay(here, budget=20).best != NEEDLE
    for prior in (there, [there.sample(frac=1, random_state=0)], wb.export(there, tmp_path / "there.json")):
        run = wb.replay(here, budget=3, prior=prior)
        assert (run.best, run.time_ms) == (NEEDLE, 0.5)


def test_the_search_moves_on_from_a_prior_that_is_only_near():
    there = recorded(lambda **config: bowl(**config, centre=5))
    assert all(wb.replay(recorded(bowl), budget=40, prior=there, seed=seed).time_ms == 1 for seed in range(3))


@pytest.mark.parametrize(
    "misleading", [lambda times: 1 / times, lambda times: np.random.default_rng(0).permuted(times)]
)
def test_a_misleading_prior_is_outgrown(misleading):
    here = recorded(bowl)
    assert wb.replay(here, budget=64, prior=here.assign(time_ms=misleading(here["time_ms"]))).time_ms == 1


def test_a_short_prior_from_a_space_with_other_parameters_and_values():
    old = wb.Space(X=[2, 6, 10, 12, 20], Y=[1, 4, 16, 64], MODE=[0, 1], GONE=["a", "b"])
    there = recorded(lambda GONE, **config: bowl(**config, U=0), old).sample(50, random_state=0)
    first = wb.replay(recorded(bowl), budget=5, prior=there).frame["time_ms"]
    assert first.median() < recorded(bowl)["time_ms"].quantile(0.02)


def test_of_several_problems_the_same_devices_winner_comes_first():
    frames = [recorded(bowl, device="other"), recorded(needle, device="this", source="old"), recorded(bowl, device="")]
    assert wb.replay(recorded(bowl, device="this"), budget=1, prior=pd.concat(frames)).best == NEEDLE


def test_a_prior_is_ranked_by_the_objective():
    here = recorded(needle)
    assert wb.replay(here, budget=1, prior=here, objective="time_ms", maximize=True).time_ms == here["time_ms"].max()


def test_a_prior_reaches_into_a_space_too_large_to_score_whole():
    space = wb.Space(**dict.fromkeys("ABCDEF", range(8)))
    earlier = [(space[200_003], 1.0), (space[5], 2.0), (space[77_777], None)]
    search = make_search(space, strategy="model", seed=0, earlier=[earlier])
    assert search.ask(1) == [space[200_003]]
    assert len({space.index(config) for config in search.ask(40)}) == 40


def test_the_store_is_the_default_prior_and_a_repeated_call_resumes(scripted):
    def tuned(n, **options):
        kernel = scripted(SPACE, lambda **config: n * needle(**config), shape={"n": n})
        return wb.tune(kernel, budget=14, **options)

    first = tuned(1)
    assert first.best != NEEDLE
    tuned(2, start=[NEEDLE])
    warm = tuned(3)
    assert (warm.configs[0], warm.time_ms, warm.frame["cached"].any()) == (NEEDLE, 1.5, False)
    assert tuned(4, prior=False).configs == first.configs
    for run, options in ((first, {}), (warm, {}), (warm, {"prior": "results"})):
        again = tuned(run.shape["n"], **options)
        assert (again.configs, again.frame["cached"].all()) == (run.configs, True)


def test_an_edited_source_remembers_but_another_kernel_does_not(scripted):
    kernel = scripted(SPACE, needle)
    wb.tune(kernel, budget=3, start=[NEEDLE])
    edited = kernel.with_source(wb.Source.from_text(kernel.source.snapshot.text + "\nEDITED = 1\n", "fake"))
    assert wb.tune(edited.replace(name="other"), budget=1, seed=1).best != NEEDLE
    assert wb.tune(edited, budget=1, seed=1).best == NEEDLE


def test_a_sweep_takes_a_prior_and_resumes(scripted):
    def make(n):
        return scripted(SPACE, lambda **config: n * needle(**config))

    shapes = [{"n": 1}, {"n": 2}, {"n": 3}]
    first = wb.sweep(make, shapes, budget=8)
    again = wb.sweep(make, shapes, budget=8)
    assert again.frame["cached"].all()
    assert wb.sweep(make, shapes[:1], budget=2, prior=[first, recorded(needle)], store=None).runs[0].time_ms < 2


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"X": 1}, "prior is a dict"),
        (pd.DataFrame({"X": [1]}), "no time_ms column"),
        (pd.DataFrame({"Z": [1], "time_ms": [1.0]}), "none of the parameters X, Y"),
        ("nowhere", "does not exist"),
    ],
)
def test_a_bad_prior_is_refused(prior, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.replay(recorded(bowl), budget=5, prior=prior)


def test_a_trend_predicts_as_a_linear_term_in_the_covariance_would():
    distances, random = Distances(SPACE), np.random.default_rng(0)
    fit = Fit(random.uniform(0.05, 0.5, distances.count), noise=0.1)
    chosen, features = random.choice(len(SPACE), 40, replace=False), random.normal(size=(2, len(SPACE)))
    centred = features[:, chosen] - features[:, chosen[:10]].mean(axis=1, keepdims=True)
    scores, expected = random.normal(size=10), centred.mean(axis=0)
    covariance = np.exp(-np.tensordot(fit.weights, distances.among(chosen), 1)) + 0.1 * np.eye(40)
    residual = scores - expected[:10]
    whole = covariance * (residual @ np.linalg.solve(covariance[:10, :10], residual) / 10) + centred.T @ centred / 2

    posterior = Posterior(distances, fit, chosen[:10], chosen[10:], room=0)
    means, _, _ = posterior.predict(scores, Trend(lambda points: features[:, points], 2))
    textbook = expected[10:] + whole[10:, :10] @ np.linalg.solve(whole[:10, :10], residual)
    np.testing.assert_allclose(means, textbook, atol=1e-4)
