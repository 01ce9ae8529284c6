import itertools
import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import workbench as wb

SPACE = wb.Space(WG=[1, 2, 4, 8, 16, 32], FAST=[False, True])


def test_a_budget_in_seconds_stops_the_search_and_resumes(scripted, monkeypatch):
    kernel = scripted(SPACE, lambda WG, FAST: WG + FAST / 2)
    ticks = itertools.count()
    monkeypatch.setattr("workbench.tuning.tuning.time", SimpleNamespace(monotonic=lambda: next(ticks)))
    short, long = (wb.tune(kernel, budget_s=seconds) for seconds in (2.5, 100))
    assert len(short.frame) == 3 and short.frame["best"].sum() == 1
    assert list(long.frame["cached"]) == [True] * 3 + [False] * 9


def test_a_sweep_starts_from_the_nearest_winner_and_repeats_itself(scripted):
    def make(n):
        return scripted(wb.Space(WG=range(1, 200)), lambda WG: 1 + abs(math.log(WG / n)), default={"WG": n})

    shapes = [{"n": 3}, {"n": 150}, {"n": 120}]
    first, again = (wb.sweep(make, shapes, budget=5) for _ in range(2))
    assert list(first.runs[2].frame["WG"][:3]) == [150, 3, 120]
    assert again.frame["cached"].all()


def test_a_metric_picks_the_winner_but_is_not_stored_as_the_fastest(scripted):
    kernel = scripted(SPACE, lambda WG, FAST: (1 if FAST else 2) / WG)
    run = wb.tune(kernel, objective=lambda time_ms, WG: -time_ms - WG / 64, maximize=True)
    assert run.ties == [{"WG": 8, "FAST": True}]
    assert run.frame["objective"].max() == -0.25
    assert "objective of -0.25" in repr(run)
    assert not wb.load("results")["best"].any()


def test_the_front_of_time_against_error(scripted):
    kernel = scripted(SPACE, lambda WG, FAST: (1 if FAST else 3) / WG, error=lambda WG, FAST: WG * FAST / 256)
    run = wb.tune(kernel)
    assert run.frame.query("WG == 32 and FAST")["status"].item() == "wrong"
    assert run.pareto()[["WG", "FAST"]].to_numpy().tolist() == [[16, True], [32, False]]
    assert list(run.pareto("time_ms", lambda WG: WG)["WG"]) == [16, 8, 4, 2, 1]


def test_each_shape_has_its_own_front():
    frame = pd.DataFrame({"n": [1, 1, 1, 2], "time_ms": [1, 2, 3, 9], "quality": [1, 3, 2, 0], "status": "ok"})
    frame.attrs["shape_keys"] = ["n"]
    assert list(wb.pareto(frame, "time_ms", "quality", maximize="quality").index) == [0, 1, 3]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"budget_s": 0}, "seconds above 0"),
        ({"start": {"WG": 1}}, "list of configurations"),
        ({"maximize": True}, "needs an objective"),
        ({"objective": "joules"}, "neither a function nor"),
        ({"objective": lambda joules: joules}, "asks for 'joules'"),
        ({"objective": lambda WG: 1 / (WG - 1)}, "ZeroDivisionError"),
        ({"objective": "gflop_per_s"}, "flops="),
    ],
)
def test_bad_options(scripted, options, cause):
    with pytest.raises(wb.WorkbenchError, match=cause):
        wb.tune(scripted(wb.Space(WG=[1]), lambda WG: 1), **options)


def test_an_unresolved_confirmation_says_so_and_is_never_reused(fake, write, requests):
    text = """
        import os
        noise = np.random.default_rng(A)
        def one(y):
            y[0] = 1
            return noise.uniform(1, 9) if os.path.exists("busy") else 1
    """
    kernel = wb.Kernel(write("k.fake", text), "one", args={"y": wb.Out(np.int32([1]))}, space=wb.Space(A=[0, 1]))
    busy = write("busy", "")
    noisy = wb.tune(kernel)
    assert (noisy.unresolved, "Not resolved: 1 more" in repr(noisy)) == (noisy.ties[1:], True)
    assert wb.load()["unresolved"].sum() == 1 and wb.load()["timing_noise"].min() > 0.5
    busy.unlink()
    calm = wb.tune(kernel)
    assert (calm.unresolved, "tied with 1 more" in repr(calm), calm.frame["cached"].all()) == ([], True, True)
    requests.clear()
    assert (wb.tune(kernel).ties, requests) == (calm.ties, [])


@pytest.mark.parametrize("timing", ["warm", "cold"])
def test_the_last_checked_launch_of_a_long_kernel_is_its_third_sample(fake, write, timing):
    text = """
        launches = []
        def one(y):
            y[0] = 1
            launches.append(1)
            return 100 * A + len(launches)
    """
    kernel = wb.Kernel(write("k.fake", text), "one", args={"y": wb.Out(np.int32([1]))}, space=wb.Space(A=[1, 5]))
    assert list(wb.tune(kernel, timing=timing).frame["samples_ms"][1]) == [502, 503, 504]
