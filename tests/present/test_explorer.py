import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench.measuring.problem import Problem
from workbench.measuring.statistics import Ratio
from workbench.measuring.trial import Confirmation, Trial
from workbench.present import canvas
from workbench.present.tooltips import tooltip
from workbench.store.frames import concat
from workbench.store.store import Journal, Store

SOURCE = """
void add(float *y, const float *x, int n) {
    for (int pass = 0; pass < PASSES; pass++) for (int i = 0; i < n; i++) ((volatile float *)y)[i] = x[i] + 1;
}
"""


def add(n=64, text=SOURCE):
    x = np.arange(n, dtype=np.float32)
    args = {"y": wb.Out(expect=x + 1), "x": x, "n": np.int32(n)}
    return wb.Kernel(wb.Source.from_text(text, "c"), "add", args=args, space=wb.Space(PASSES=[1, 30]))


@pytest.fixture
def unrendered(monkeypatch):
    """Figures are built but not rasterised, which is most of their cost."""
    monkeypatch.setattr(canvas, "png_of", lambda _: b"")


def labels(choice):
    return [option[0] if isinstance(option, tuple) else option for option in choice.options]


def title(explorer):
    return " ".join(explorer.figure.get_suptitle().split())


AWKWARD = {
    "empty": lambda frame: frame[:0],
    "one row": lambda frame: frame[:1],
    "all failed": lambda frame: frame[frame["status"] != "ok"],
    "emulated": lambda frame: frame.assign(time_ms=np.nan, best=False, tie=False),
    "one parameter": lambda frame: frame.query("WG == 64 and VEC == 1").drop(columns=["WG", "VEC"]),
    "no parameter": lambda frame: frame[:1].drop(columns=["WG", "TILE", "VEC"]),
    "zero times": lambda frame: frame.assign(time_ms=0.0),
    "bare": lambda frame: pd.DataFrame(frame[["WG", "TILE", "VEC", "status", "time_ms"]].to_dict("list")),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", AWKWARD)
def test_every_view_of_awkward_results_says_something(trials, case, unrendered):
    explorer = wb.explore(AWKWARD[case](trials(driver="")))
    for name in explorer.views:
        explorer.tabs.value = name
        assert title(explorer)
        assert not {"nan", "inf", "nanx", "infx"} & set(title(explorer).split())
    explorer.tabs.value = "Heat map"
    expected = {"empty": "no results", "all failed": "2 build_error", "emulated": "14 untimed", "one row": "3 ms"}
    assert expected.get(case, "") in title(explorer)


def test_markup_stays_text_in_every_view(trials):
    frame = trials()
    markup = frame["message"].max()
    frame = frame.assign(TILE=frame["TILE"] + "$\\bad{$", device="$\\bad{$", kernel=markup)
    explorer = wb.explore(frame, ceilings={"$\\bad{$": wb.Ceilings(20, 100)})
    explorer.view.controls[0].value = "TILE"
    for name in explorer.views:
        explorer.tabs.value = name  # matplotlib raises on reading that as mathematics
    explorer.tabs.value = "Table"
    explorer.view.status.value = "build_error"
    explorer.view.click(row=0)
    assert explorer.selection.notes[0].value.count("&lt;img") == 2
    assert "<img" not in explorer.selection.notes[0].value + wb.findings(markup)._repr_mimebundle_()[0]["text/html"]


def test_selectors_follow_the_data_and_never_pool(trials, unrendered):
    other = trials(kernel="other").rename(columns={"WG": "THREADS"})
    other.attrs["parameters"] = ["THREADS", "TILE", "VEC"]
    edited = trials(source="k.cl@0", slowdown=0.5, run_id="2")
    explorer = wb.explore(concat([other, trials(), trials(n=4000), trials(device="GPU B", slowdown=7), edited]))
    choose = explorer.selectors
    assert (labels(choose.kernel), labels(choose.device)) == (["k", "other"], ["GPU A", "GPU B"])
    assert (choose.source.label, labels(choose.shape)) == ("k.cl@0", ["n=1000"])
    assert "500 µs" in title(explorer)
    assert labels(choose.filters["WG"]) == ["all", "32", "64", "128"]
    assert choose.filters["THREADS"].layout.display == "none"

    choose.source.label = "k.cl@1"
    choose.shape.label = "n=4000"
    choose.filters["WG"].label = "128"
    assert "12 ms, unconfirmed" in title(explorer)
    choose.metric.label = "bandwidth"
    assert "3.33 GB/s" in title(explorer)
    choose.kernel.label = "other"
    assert len(explorer.table) == len(other)
    assert "THREADS=64" in title(explorer)


def test_a_name_may_be_one_kernels_shape_and_anothers_parameter(trials, unrendered):
    tuned = trials(kernel="z", labelled=False, run_id="2").rename(columns={"WG": "n"})
    tuned.attrs["parameters"] = ["n", "TILE", "VEC"]
    explorer = wb.explore(concat([trials(), trials(n=2000, run_id="3"), tuned]))
    assert "n=64" in title(explorer)
    explorer.selectors.kernel.label = "k"
    assert labels(explorer.selectors.shape) == ["n=1000", "n=2000"]


def test_of_repeated_measurements_the_latest_counts(trials, unrendered):
    earlier = trials(slowdown=0.1).assign(best=False, tie=False)
    explorer = wb.explore(concat([trials(run_id="2"), earlier]))
    assert set(explorer.table["run_id"]) == {"2"}
    assert "16 earlier measurements" in explorer.note.value


@pytest.mark.parametrize(
    "change",
    [
        {"source": "k.cl@0"},
        {"device": "A GPU"},
        {"kernel": "another_entry"},
        {"arguments": "x=f32[2, 1000], a=4"},
        {"arguments": "x=f32[2, 1000], a=3, -DFAST=1, -O3"},
        {},
    ],
    ids=str,
)
@pytest.mark.parametrize("labelled", [True, False])
def test_two_runs_open_side_by_side_in_the_order_given(trials, change, labelled, unrendered):
    explorer = wb.explore([trials(slowdown=2, labelled=labelled), trials(run_id="0", labelled=labelled, **change)])
    assert re.findall(r"WG=64, \S+ wins at (\d) ms", explorer.figure.finding) == ["2", "1"]
    left, right = (axes.images[0].get_clim() for axes in explorer.figure.axes)
    assert left == right
    explorer.tabs.value = "Side by side"
    assert title(explorer) == "Stored rows, not paired: b has 2.00x the speed of a"
    assert explorer.view.button.disabled


def test_two_runs_of_different_sizes_stay_two_shapes(trials, unrendered):
    assert len(wb.explore([trials(labelled=False), trials(n=7, labelled=False)]).selectors.shape.options) == 2


def test_in_a_store_the_older_source_is_a_and_both_have_dates(trials, unrendered):
    newer = trials(source="k.cl@0").assign(measured_at="2026-03-02T10:00:00Z", cached=True)
    older = trials(slowdown=2).assign(measured_at="2026-03-01T09:00:00Z", cached=True)
    explorer = wb.explore(concat([newer, older]))
    assert "stored timings, from 2026-03-02" in explorer.figure.axes[0].get_title("left")
    explorer.tabs.value = "Side by side"
    assert title(explorer).endswith("b has 2.00x the speed of a")
    assert ("2026-03-01 09:00" in explorer.table["a"][0], "2026-03-02 10:00" in explorer.table["b"][0]) == (True, True)


def store_run(*trials, confirmed=()):
    """Appends a run to the store, in which the first of `confirmed` wins."""
    journal = Journal(Store("results"), Problem(kernel="k", arguments=f"checked={trials[0].checked}"))
    samples = {each.id: each.samples_ms for each in confirmed}
    final = (
        [Confirmation(key=str(samples), best=confirmed[0].id, ties=(confirmed[0].id,), samples_ms=samples)]
        if samples
        else []
    )
    for record in (*trials, *final):
        journal.append(record)


def timed(group, time_ms):
    return Trial(key=str(group), config={"WG": group}, status="ok", samples_ms=(time_ms,) * 3)


def test_a_later_run_over_fewer_configurations_does_not_unseat_a_faster_winner(unrendered):
    slow, fast, fastest = timed(1, 22.0), timed(64, 1.0), timed(128, 0.1)
    store_run(slow, fast, confirmed=[fast])
    store_run(slow, confirmed=[slow])
    assert title(wb.explore("results")).startswith("WG=64 wins")
    store_run(fastest)  # stopped before its confirmation
    assert title(wb.explore("results")).startswith("WG=128 leads at 100 µs, unconfirmed")


def test_what_a_later_check_finds_holds_for_the_unchecked_run_too(unrendered):
    right, wrong = timed(1, 9.0), timed(64, 1.0)
    store_run(right, wrong, confirmed=[wrong])
    right = replace(right, checked=True)
    store_run(right, replace(wrong, checked=True, status="wrong", samples_ms=()), confirmed=[right])
    assert title(wb.explore("results")).startswith("WG=1 wins")
    assert list(wb.load().query("WG == 64")["status"]) == ["wrong", "wrong"]


def test_the_table_sorts_and_selects(trials, unrendered):
    explorer = wb.explore(trials(), view="Table")
    table = explorer.view
    assert table.grid.cells[0] == ["64", "4x16", "1", "ok", "1 ms", "winner"]
    table.click(row=2)
    assert title(explorer) == "WG=64, TILE=12x8, VEC=1: 1.5 ms from 9 samples"
    assert "log of (64, &#x27;12x8&#x27;, 1)" in explorer.selection.notes[0].value
    table.click(column=0)
    assert list(explorer.table["WG"].unique()) == [32, 64, 128]
    for _ in range(2):
        table.click(column=4)
    assert (table.grid.headings[4], table.grid.cells[0][4], table.grid.cells[-1][4]) == ("time ▼", "6.06 ms", "")


@pytest.mark.parametrize("view", ["Heat map", "Curves", "Parallel", "Progress", "Shapes", "Roofline"])
def test_the_winner_can_be_pointed_at_in_every_view(trials, view, unrendered):
    explorer = wb.explore(trials(), view=view, ceilings={"GPU A": wb.Ceilings(20, 100)})
    tips = {tooltip(explorer.canvas.row_at(point)) for point in range(len(explorer.canvas.points))}
    assert "WG=64, TILE=4x16, VEC=1\nn=1000\n1 ms (95 % interval 970 µs to 1.03 ms, 9 samples)\nwinner" in tips


def test_buttons_export_without_overwriting(trials):
    frame = trials()
    explorer = wb.explore(frame.assign(message=frame["message"].str[-4:]))
    explorer.selectors.filters["WG"].label = "128"
    Path("k-heat-map-1.png").write_text("mine")
    for button in explorer.buttons.values():
        button.click()
    assert Path("k-heat-map-1.png").read_text() == "mine"
    for name, start in {"2.png": b"\x89PNG", "1.svg": b"<?xml", "1.pdf": b"%PDF"}.items():
        assert Path(f"k-heat-map-{name}").read_bytes().startswith(start)
    table = pd.read_csv("k-heat-map-1.csv")
    assert (list(table["WG"]), set(table["message"].dropna())) == ([128] * 6, {"'=1+1"})


def test_another_tuners_file_with_its_own_metric(write, unrendered):
    cache = {str(block): {"block": block, "time": block / 8, "joules": 100 - block} for block in (16, 32)}
    document = {"device_name": "X", "kernel_name": "conv", "tune_params_keys": ["block"], "cache": cache}
    explorer = wb.explore(write("cache.json", json.dumps(document)))
    assert title(explorer).startswith("block=16 leads at 2 ms, unconfirmed")
    explorer.selectors.metric.label = "joules"
    assert title(explorer) == "block=16 is fastest, with joules 84"


def test_a_paired_run_needs_the_very_kernel(unrendered):
    sweep = wb.sweep(add, [{"n": 64}, {"n": 256}])
    assert "a winner at 2 of 2 shapes" in sweep._repr_html_()
    assert "<td>winner</td>" in sweep.runs[0]._repr_html_()
    for kernels, possible in (([], False), ([add(text=SOURCE + "// edited")], False), ([add(), add(256)], True)):
        assert wb.explore("results", view="A/B", kernels=kernels).view.button.disabled != possible

    explorer = wb.explore(sweep, view="A/B")
    _, a, b, _ = explorer.view.controls
    a.value, b.value = "30", "1"
    assert title(explorer).startswith("Stored rows")
    explorer.view.button.click()
    assert title(explorer).startswith("Paired run")
    expected = [[f"n={n}", "add(PASSES=30)", "add(PASSES=1)", "paired run"] for n in (64, 256)]
    assert explorer.table[["shape", "a", "b", "basis"]].to_numpy().tolist() == expected
    a.value, b.value = "1", "30"
    assert title(explorer).startswith("Stored rows")


@pytest.mark.parametrize(
    ("results", "options", "cause"),
    [
        (3, {}, "Can't explore a"),
        ("nowhere", {}, "does not exist"),
        (pd.DataFrame({"a": [1]}), {}, "no column 'status'"),
        (".", {"view": "Pie"}, "no view 'Pie'"),
        (".", {"kernels": [add]}, "kernels= takes"),
    ],
)
def test_bad_requests_are_named(results, options, cause):
    with pytest.raises(wb.WorkbenchError, match=cause):
        wb.explore(results, **options)


def test_a_picker_narrows_its_later_lists(trials):
    frame = concat([trials().assign(origin="live"), trials(n=5).assign(origin="recorded")])
    picker = wb.pick(lambda rows: wb.figures.time_against(rows, "WG"), frame, Device="origin", Size="n")
    assert labels(picker.lists["n"]) == ["1000", "5"]
    picker.lists["origin"].value = "recorded"
    assert labels(picker.lists["n"]) == ["5"]
    assert "5 µs" in picker.canvas.title
    assert picker.canvas.png.startswith(b"\x89PNG")


def test_comparisons_display_their_verdict_and_keep_markup_as_text():
    facts = {"a_samples_ms": (2.0,), "b_samples_ms": (1.0,), "clock": "host", "timing": "warm", "checked": True}
    one = wb.Comparison(ratio=Ratio(2, 1.9, 2.1), margin=0.02, a="<i>", b="b", device="<i>", **facts)
    several = wb.Comparisons.of([replace(one, shape={"n": "<i>"}), replace(one, ratio=Ratio(8, 7, 9))])
    for shown, speedup in ((one._repr_html_(), "2.000"), (several._repr_html_(), "4.000")):
        assert f"b is faster than a: speed-up {speedup}" in shown
        assert (shown.count("&lt;i&gt;"), shown.count("<i>")) == (2, 0)
