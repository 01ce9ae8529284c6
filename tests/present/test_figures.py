import itertools
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import workbench as wb
from workbench.devices.environment import environment
from workbench.present.figures.gains import match_values
from workbench.scoreboard import ceilings
from workbench.store.frames import concat

ROOF = {"GPU A": wb.Ceilings(gb_per_s=20, gflop_per_s=100)}


def texts(figure):
    return [each.get_text() for each in figure.findobj(Text) if each.get_text()]


def panel_titles(figure):
    return [title for axes in figure.axes if (title := axes.get_title("left"))]


def test_heat_map_has_the_best_over_the_rest_and_names_every_other_cell(trials):
    figure = wb.figures.heat_map(trials(), "WG", "TILE")
    axes = figure.axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["4x4", "4x16", "12x8"]
    expected = [[np.nan, 1.01, 3.03], [2, 1, 3], [3, 1.5, np.nan]]
    np.testing.assert_allclose(axes.images[0].get_array().filled(np.nan), expected)
    assert {text.get_position(): text.get_text() for text in axes.texts}[2, 2] == "build\nerror"
    outlined = [tuple(each.get_paths()[0].vertices[:4].mean(axis=0).round()) for each in axes.collections[:2]]
    assert outlined == [(1, 1), (1, 0)]
    assert {"winner", "ties with it", "not tried", "time (ms)"} <= set(texts(figure))
    assert figure.get_suptitle().startswith("WG=64, TILE=4x16 wins at 1 ms, tied with 1 more")


def test_a_lucky_screening_does_not_beat_the_confirmed_winner(trials):
    frame = trials()
    frame.loc[0, "time_ms"] = 0.999
    assert wb.figures.heat_map(frame, "WG").get_suptitle().startswith("WG=64 wins")
    assert "leads at 0.999 ms, unconfirmed" in wb.figures.heat_map(frame[~frame["tie"]], "WG").get_suptitle()


@pytest.mark.parametrize(
    "other",
    [{"device": "GPU B"}, {"source": "k.cl@2"}, {"driver": "2"}, {"timing": "cold"}, {"kernel": "j"}, {"n": 7}],
    ids=str,
)
def test_unlike_rows_get_panels_that_say_how_they_differ(trials, other):
    first, second = panel_titles(wb.figures.time_against(concat([trials(), trials(**other)]), "WG"))
    assert first != second
    assert str(*other.values()) in first + second


def test_shapes_without_labels_are_told_apart_by_their_arguments(trials):
    frame = concat([trials(n=1000, labelled=False), trials(n=2000, labelled=False)])
    assert len(panel_titles(wb.figures.heat_map(frame, "WG"))) == 2
    assert {"x=f32[2, 1000]", "x=f32[2, 2000]"} <= set(texts(wb.figures.scaling(frame)))


def test_long_shapes_keep_what_tells_them_apart(trials):
    frame = concat([trials(n=n) for n in (1000, 2000)])
    frame = frame.assign(a_long_name_for_heads=frame["n"] // 100, a_long_name_for_tokens=frame["n"] // 10)
    frame.attrs["shape_keys"] = ["a_long_name_for_heads", "n", "a_long_name_for_tokens"]
    for figure in (wb.figures.scaling(frame), wb.figures.gain(frame, "WG", 32, 64)):
        assert all(
            any(re.search(f"{n // 100}.*{n}.*{n // 10}", text, re.S) for text in texts(figure)) for n in (1000, 2000)
        )


def test_too_many_panels_are_refused(trials):
    with pytest.raises(wb.WorkbenchError, match="more than 12"):
        wb.figures.heat_map(concat([trials(n=n) for n in range(1, 14)]), "WG")


def test_time_against_has_the_interval_of_the_median(trials):
    axes = wb.figures.time_against(trials(), "WG").axes[0]
    np.testing.assert_allclose(axes.lines[0].get_ydata(), [2, 1, 3])
    # Of nine samples, the second and the eighth hold the median 96 times in 100.
    np.testing.assert_allclose(axes.collections[0].get_segments()[1][:, 1], [0.97, 1.03])


def test_importance_is_not_fooled_by_a_parameter_with_many_values():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"IDLE": rng.integers(100, size=200), "REAL": rng.integers(2, size=200), "status": "ok"})
    frame["time_ms"] = np.exp(0.7 * frame["REAL"] + rng.normal(0, 0.5, 200))
    assert wb.figures.importance(frame).get_suptitle().startswith("REAL matters most")


def test_importance_after_a_search_blames_no_parameter_that_does_nothing():
    """The search tried IDLE=1 only together with the slow value of REAL."""
    tried = [(1, 0, 0), (1, 0, 1), (1, 0, 2), (0, 1, 0), (0, 1, 3), (2, 0, 0), (2, 0, 1)]
    frame = pd.DataFrame(tried, columns=["REAL", "IDLE", "SPARE"]).assign(status="ok")
    figure = wb.figures.importance(frame.assign(time_ms=frame["REAL"].map({0: 91.0, 1: 1.0, 2: 1.27})))
    axes = figure.axes[0]
    notes = {name.get_text(): note.get_text() for name, note in zip(axes.get_yticklabels(), axes.texts, strict=True)}
    assert notes == {"REAL": "2 costs 1.27x", "IDLE": "never changed alone", "SPARE": "no cost seen"}
    assert [bar.get_width() for bar in axes.patches][1:] == pytest.approx([0, 0], abs=1e-6)


def test_a_parameters_worth_is_taken_along_one_line():
    frame = pd.DataFrame(
        {"METHOD": ["fast", "fast", "slow"], "ROWS": [2, 4, 1], "status": "ok", "time_ms": [1, 1.2, 3.17]}
    )
    assert (
        "with METHOD=fast, the slowest point takes 1.20x"
        in wb.figures.time_against(frame, "ROWS", lines="METHOD").finding
    )


def test_a_tie_that_is_too_noisy_to_call_is_not_a_win(trials):
    frame = trials()
    figure = wb.figures.heat_map(frame.assign(unresolved=frame["tie"] & ~frame["best"]), "WG", "TILE")
    assert "leads at 1 ms, but timings were too noisy to separate it from 1 more" in figure.finding


def test_a_wrong_configuration_shows_where_it_is_wrong(twice):
    run = wb.tune(twice("y[i] = 2 * x[i] + (i >= n - 8);", n=64))
    figure = wb.figures.samples(run.frame)
    assert "8 of 64 elements of y are wrong" in figure.finding
    assert list(figure.axes[0].images[0].get_array()[0] > 0) == [False] * 28 + [True] * 4


def test_progress_counts_configurations_until_the_best_is_near(trials):
    assert wb.figures.progress(trials()).get_suptitle().endswith("1 ms, after 7 of 16 configurations")


def test_scaling_prices_one_configuration_for_all_shapes(trials):
    large = trials(n=8000).assign(best=False, tie=False)
    large.loc[large.eval("WG == 32 and TILE == '4x16' and VEC == 1"), "time_ms"] = 6.4
    title = wb.figures.scaling(concat([trials(), large])).get_suptitle()
    assert title == "WG=64, TILE=4x16, VEC=1 is within 25 % of the best at each of 2 shapes"


def test_a_gain_holds_the_other_parameters_unless_retuned(trials):
    frame = concat([trials(), trials(n=2000).query("WG != 32")])
    frame.loc[frame.eval("WG == 32 and TILE == '12x8' and VEC == 2"), "time_ms"] = 1.25
    held, retuned = (match_values(frame, "WG", 32, 64, retuned=each).frame for each in (False, True))
    assert (held["speedup"][0], retuned["speedup"][0]) == pytest.approx((2, 1.25))
    assert list(held["missing"]) == ["", "a: not tried"]
    assert wb.figures.gain(frame, "WG", 32, 64).get_suptitle().startswith("Stored rows, not paired: b has 2.00x")


@pytest.mark.parametrize(("dropped", "share"), [([], 50), (["gflop_per_s"], 50), (["gb_per_s"], 20)])
def test_roofline_uses_whatever_work_the_kernel_states(trials, dropped, share):
    frame = trials().assign(**dict.fromkeys(dropped, np.nan))
    assert wb.figures.roofline(frame, ceilings=ROOF).get_suptitle() == f"The best reaches {share} % of the roof"


def test_a_roof_comes_only_from_the_rows_own_device(trials, monkeypatch):
    here = wb.Device("Here", "native", "1")
    monkeypatch.setattr(ceilings, "devices", lambda: [here])
    monkeypatch.setattr(ceilings, "ceilings", {here: wb.Ceilings(40, 100)}.get)
    live = trials(device="Here")
    larger = live.assign(environment=[{"cores": environment()["cores"] + 1}] * len(live))
    assert "25 %" in wb.figures.roofline(live).get_suptitle()
    for elsewhere in (trials(), trials(device="Here", driver="2"), live.assign(origin="recorded: Here"), larger):
        assert wb.with_ceilings(elsewhere)["ceiling_gb_per_s"].isna().all()
    assert "not on this machine" in wb.figures.roofline(trials()).get_suptitle()

    wb.save_table(wb.with_ceilings(trials(), ROOF).assign(device="Here"), "kept")
    assert "50 %" in wb.figures.roofline(wb.load(table="kept")).get_suptitle()


@pytest.mark.parametrize(
    "draw",
    [
        lambda frame: wb.figures.heat_map(frame, "TILE", "WG"),
        lambda frame: wb.figures.time_against(frame, "TILE", lines="WG"),
        lambda frame: wb.figures.roofline(frame, label="TILE", ceilings=ROOF),
        wb.figures.samples,
        wb.figures.importance,
        wb.figures.parallel_coordinates,
    ],
)
def test_long_names_neither_overlap_nor_leave_the_figure(trials, draw):
    frame = concat([trials(), trials(device="A processor with a very long name indeed @ 2.40GHz (Some OpenCL)")])
    figure = draw(frame.assign(TILE="OS_IS_YX_OSV64_ISV2_WWMM_" + frame["TILE"]))
    figure.draw_without_rendering()
    boxes = [figure._suptitle.get_window_extent(), *(axes.get_tightbbox() for axes in figure.axes)]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert all(figure.bbox.padded(1).contains(*corner) for box in boxes for corner in box.corners())


@pytest.mark.filterwarnings("error")
def test_speedups_counts_each_device_by_itself():
    facts = {"b": "two\nlines", "speedup": 2, "speedup_low": 1.9, "speedup_high": 2.1, "verdict": "faster"}
    title = wb.figures.speedups(pd.DataFrame({"device": ["X", "X", "Y"], **facts})).get_suptitle()
    assert title == "b, on each device\nX: faster in 2 of 2 comparisons\nY: faster in 1 of 1 comparison"
