"""By seeded simulation of a noisy machine."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from workbench.kernel.errors import WorkbenchError
from workbench.measuring.confirmation import confirm_fastest
from workbench.measuring.pairing import sample_pairs
from workbench.measuring.screening import finalists, screened_enough
from workbench.measuring.statistics import Ratio, paired_ratio
from workbench.measuring.trial import Trial


class Machine:
    """Its speed drifts, every sample is a little off, and some are interrupted."""

    def __init__(self, seed, jitter=0.03, interrupted=0.05, drift=0.3):
        self.random = np.random.default_rng(seed)
        self.jitter, self.interrupted, self.drift = jitter, interrupted, drift
        self.elapsed_s = 0.0

    def run(self, true_ms):
        drift = 1 + self.drift * np.sin(7 * self.elapsed_s)
        delay = 1 + self.random.exponential() * (self.random.random() < self.interrupted)
        time_ms = true_ms * drift * delay * np.exp(self.random.normal(0, self.jitter))
        self.elapsed_s += time_ms / 1000
        return time_ms

    def compare(self, a_ms, b_ms, seed):
        sides = (lambda: self.run(a_ms), lambda: self.run(b_ms))
        return sample_pairs(*sides, margin=0.02, risk=0.05, limit_s=2.5, seed=seed, now_s=lambda: self.elapsed_s)

    def race(self, times_ms, seed):
        return confirm_fastest(
            list(times_ms), lambda name: self.run(times_ms[name]), limit_s=1, seed=seed, now_s=lambda: self.elapsed_s
        )


@pytest.mark.parametrize("count", [6, 9, 40, 333, 5000])
def test_the_interval_is_scipys_for_a_median(count):
    ratios = np.exp(np.random.default_rng(count).normal(size=count))
    found = paired_ratio(ratios, np.ones(count), 0.05)
    assert (found.low, found.high) == pytest.approx(stats.quantile_test(ratios).confidence_interval(0.95))


@pytest.mark.parametrize(
    ("ratio", "verdict"),
    [
        (Ratio(1.05, 1.01, 1.09), "faster"),
        (Ratio(0.95, 0.91, 0.99), "slower"),
        (Ratio(1.01, 1.005, 1.015), "same"),
        (Ratio(1.05, 0.99, 1.11), "inconclusive"),
        (Ratio(1.015, 1.001, 1.03), "inconclusive"),
    ],
)
def test_verdicts(ratio, verdict):
    assert ratio.verdict(0.02) == verdict


@pytest.mark.parametrize(("noise", "fewest_same"), [({}, 95), ({"jitter": 0.3, "interrupted": 0.4}, 0)])
def test_a_kernel_is_seldom_found_to_differ_from_itself(noise, fewest_same):
    verdicts = Counter(Machine(seed, **noise).compare(5, 5, seed).ratio.verdict(0.02) for seed in range(100))
    assert verdicts["faster"] + verdicts["slower"] <= 2
    assert verdicts["same"] >= fewest_same


def test_a_planted_gain_is_found_and_covered_despite_early_stopping():
    ratios = [Machine(seed, jitter=0.08, interrupted=0.2).compare(5.5, 5, seed).ratio for seed in range(200)]
    assert sum(ratio.verdict(0.02) == "faster" for ratio in ratios) >= 190
    assert sum(ratio.low <= 1.1 <= ratio.high for ratio in ratios) >= 190


def test_noise_lengthens_the_sampling_up_to_the_limit():
    calm, noisy = Machine(0, jitter=0.002, interrupted=0), Machine(0, jitter=0.3)
    assert len(calm.compare(1, 1, 0).a_ms) * 4 < len(noisy.compare(1, 1, 0).a_ms)
    assert noisy.elapsed_s < 2.51


def test_readings_of_zero_or_less_are_never_used():
    readings, clock = itertools.cycle([1.0, 0.0, 1.0, -1.0, 1.0]), itertools.count()
    options = {"margin": 0.02, "risk": 0.05, "limit_s": 100, "seed": 0, "now_s": lambda: next(clock)}
    assert set(sample_pairs(lambda: 1.0, lambda: next(readings), **options).b_ms) == {1.0}
    with pytest.raises(WorkbenchError, match="zero or less"):
        sample_pairs(lambda: 1.0, lambda: 0.0, **options)


@pytest.mark.parametrize("noise", [{}, {"jitter": 0.1, "interrupted": 0.3}])
def test_forty_identical_runners_tie(noise):
    field = {str(number): 1.0 for number in range(40)}
    assert sum(len(Machine(seed, **noise).race(field, seed).ties) == 40 for seed in range(20)) >= 19


def test_a_race_keeps_the_best_and_drops_losers_early():
    for seed in range(20):
        result = Machine(seed).race({"slow": 1.15, "best": 1.0, "twin": 1.0, "hopeless": 9.0}, seed)
        assert set(result.ties) == {"best", "twin"}
        assert len(result.samples_ms["hopeless"]) < len(result.samples_ms["best"])


def test_stalls_lengthen_the_confirmation_until_the_slower_are_dropped():
    for seed in range(10):
        machine = Machine(seed, jitter=0.01, interrupted=0)

        def sample(name, machine=machine):
            return machine.run(float(name) + 100 * (machine.random.random() < 1 / 8))

        names = ["1.0", "1.3", "1.6", "1.9", "2.2", "2.5"]
        result = confirm_fastest(names, sample, limit_s=1, seed=seed, now_s=lambda m=machine: m.elapsed_s)
        assert (result.ties, result.unresolved) == (("1.0",), ())


def test_a_tie_is_told_from_a_field_that_is_too_noisy_to_call():
    field = {"a": 20.0, "b": 20.0}
    calm, noisy = Machine(0, jitter=0.002, interrupted=0), Machine(0, jitter=0.6)
    calm.run = lambda true_ms: true_ms * np.exp(calm.random.normal(0, 0.002))
    resolved, unresolved = calm.race(field, 0), noisy.race(field, 0)
    assert (len(resolved.ties), resolved.unresolved, resolved.noise < 0.01) == (2, (), True)
    assert (unresolved.unresolved, unresolved.noise > 1) == (unresolved.ties[1:], True)
    assert len(unresolved.ties) == 2 and 2 < noisy.elapsed_s < 31


def trial(name, time_ms, run_id="now", **fields):
    return Trial(key=name, work=name, config={}, status="ok", samples_ms=(10 * time_ms,) * 3, run_id=run_id, **fields)


def test_finalists_are_chosen_within_each_run():
    trials = [
        trial("leader", 1.0),
        trial("close", 1.2, outpaced=True),
        trial("outpaced", 1.5, outpaced=True),
        trial("met a busy moment", 1.5),
        trial("hopeless", 3.0),
        trial("led on a slow day", 5.0, run_id="earlier"),
    ]
    assert {each.key for each in finalists(trials)} == {"leader", "close", "met a busy moment", "led on a slow day"}


def test_a_short_kernel_that_trails_far_still_gets_a_few_rounds():
    trials = [trial("leader", 0.03), trial("its threads slept", 0.13), trial("hopeless", 0.3)]
    assert [each.key for each in finalists(trials)] == ["leader", "its threads slept"]


def test_a_clear_loser_gets_fewer_samples():
    assert screened_enough([0.9] * 3, leader_ms=0.1) and screened_enough([9000.0], leader_ms=1000.0)
    assert not screened_enough([0.9] * 3, leader_ms=0.8) and not screened_enough([9000.0], leader_ms=6000.0)
    assert not screened_enough([50.0], leader_ms=1.0)  # it may have stalled


def test_a_long_kernel_close_behind_the_leader_is_left_to_the_confirmation():
    assert [screened_enough([time_ms], leader_ms=10.0) for time_ms in (9.0, 11.0, 14.0)] == [False, True, False]


def test_a_short_kernel_gets_more_samples_only_while_it_is_noisy():
    assert screened_enough([0.1, 0.101, 0.102, 0.1, 0.3], leader_ms=0.1)
    assert not screened_enough([0.1, 0.12, 0.15, 0.1, 0.3], leader_ms=0.1)


def test_a_crowded_field_of_slow_kernels_costs_little_and_loses_those_that_trail():
    field = {f"close {n}": 5.9 + n / 400 for n in range(40)} | {"best": 5.5, "slow": 7.5, "slower": 9.0}
    for seed in range(20):
        machine = Machine(seed, drift=0.03)
        result = machine.race(field, seed)
        assert result.best == "best" and not {"slow", "slower"} & {*result.ties}
        assert machine.elapsed_s < 3  # the whole field would need 5.7 s for its first interval
        assert all(each in result.unresolved for each in result.ties if len(result.samples_ms[each]) == 4)


def test_a_crowded_field_under_heavy_stalls_still_finds_its_winner():
    field = {str(number): 5 + number / 4 for number in range(40)}
    winners = [Machine(seed, jitter=0.05, interrupted=0.5, drift=0).race(field, seed).best for seed in range(10)]
    assert np.mean([field[each] for each in winners]) < 5 * 1.03


def test_a_crowded_field_on_a_noisy_machine_costs_little():
    field = {str(number): 6.5 + number / 12 for number in range(48)}
    machines = [Machine(seed, jitter=0.08, interrupted=0.1, drift=0.1) for seed in range(20)]
    results = [machine.race(field, seed) for seed, machine in enumerate(machines)]
    assert np.median([machine.elapsed_s for machine in machines]) < 4  # sign tests of all pairs need 10 s
    assert all("0" in result.ties and max(map(field.get, result.ties)) < 6.5 * 1.5 for result in results)


@pytest.mark.parametrize("count", [2, 12])
def test_equal_finalists_are_seldom_dropped_though_judged_after_every_round(count):
    field = {str(number): 100 / count for number in range(count)}
    results = [Machine(seed, jitter=0.2, interrupted=0.2).race(field, seed) for seed in range(100)]
    assert sum(len(result.ties) < count for result in results) <= 5


def test_a_tie_that_is_just_too_slow_is_seldom_called_resolved():
    results = [Machine(seed, jitter=0.1, drift=0).race({"best": 10, "slower": 10.6}, seed) for seed in range(100)]
    assert sum(len(result.ties) == 2 and not result.unresolved for result in results) <= 5


def test_the_few_that_are_left_of_a_large_field_get_the_time_to_be_resolved():
    field = {f"tie {n}": 3.0 for n in range(11)} | {f"slow {n}": 3.6 + n / 30 for n in range(33)}
    for seed in range(10):
        result = Machine(seed, jitter=0.01, interrupted=0, drift=0).race(field, seed)
        assert (len(result.ties), result.unresolved) == (11, ())
