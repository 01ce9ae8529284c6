"""Changes round a winner. Times are scripted, so every slowdown is known."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.explaining.neighbours import neighbour, values_beyond, values_to_try
from workbench.kernel.errors import WorkbenchError

QUICK = {"diagnose": False, "limit_s": 0.01}


def rows_of(explanation):
    return {(row["parameter"], row["value"]): row for row in explanation.frame.to_dict("records")}


def test_each_change_gets_its_cost_and_an_edge_its_values(scripted):
    space = wb.Space(WG=[16, 32, 64], MODE=["a", "<b>"], SLIGHT=[1, 2], IDLE=[1, 2, 4], FLAG=[False, True])
    times = {16: 3, 32: 1.5, 64: 1}
    kernel = scripted(
        space,
        lambda WG, MODE, SLIGHT, FLAG, **_: times[WG] * (1.2 if MODE == "a" else 1) * (1 + SLIGHT / 200) * (1 + FLAG),
    )
    explanation = wb.explain(wb.tune(kernel, device="fake"), **QUICK)
    rows = rows_of(explanation)
    assert list(explanation.frame)[:6] == ["parameter", "value", "slowdown", "slowdown_low", "slowdown_high", "verdict"]
    for change, slowdown in {("WG", 16): 3, ("WG", 32): 1.5, ("MODE", "a"): 1.2, ("FLAG", True): 2}.items():
        assert [rows[change][name] for name in ("slowdown", "slowdown_low", "slowdown_high")] == pytest.approx(
            [slowdown] * 3, rel=1e-4
        )
        assert rows[change]["verdict"] == "slower"
    assert {row["verdict"] for (name, _), row in rows.items() if name in ("SLIGHT", "IDLE")} == {"same"}
    assert explanation.edges == {"WG": [128, 256]} and not explanation.faster
    assert explanation.findings[0].startswith("WG matters: WG=16 takes 3.00 times")
    assert "add 128 and 256" in repr(explanation) and "<b>" not in explanation._repr_html_()
    assert wb.figures.slowdowns(explanation.frame).finding == "WG matters most: WG=16 takes 3.00x the time"
    wb.save_table(explanation.frame, "why")
    assert wb.load(table="why")["value"].tolist() == explanation.frame["value"].tolist()


def test_a_neighbour_that_a_short_search_missed_is_named(scripted):
    kernel = scripted(wb.Space(WG=[16, 32, 64]), lambda WG: 64 / WG, default={"WG": 16})
    explanation = wb.explain(wb.tune(kernel, device="fake", budget=1), **QUICK)
    assert explanation.faster == [{"WG": 64}, {"WG": 32}] and not explanation.edges
    assert explanation.findings[0].startswith("A neighbour is faster: WG=64 takes 0.25 times")


def test_a_faster_neighbour_that_is_wrong_is_not_called_faster(scripted):
    kernel = scripted(wb.Space(FAST=[0, 1]), lambda FAST: 2 - FAST, error=lambda FAST: FAST)
    explanation = wb.explain(kernel.variant(FAST=0), device="fake", **QUICK)
    (row,) = rows_of(explanation).values()
    assert row["verdict"] == "failed" and "wrong" in row["note"] and np.isnan(row["slowdown"])
    assert not explanation.faster and "FAST=1" in explanation.findings[-1]
    with pytest.raises(WorkbenchError, match=r"Can't explain copy\(FAST=1\). It is wrong"):
        wb.explain(kernel.variant(FAST=1), device="fake", **QUICK)


def test_tied_parameters_change_together(scripted):
    space = wb.Space(A=[1, 2, 4], B=[1, 2, 4, 8]).where(lambda A, B: A * B == 4)
    rows = rows_of(wb.explain(wb.tune(scripted(space, lambda A, B: A * A * B), device="fake"), **QUICK))
    assert {change: row["also_changed"] for change, row in rows.items()} == {
        ("A", 2): "B=2",
        ("A", 4): "B=1",
        ("B", 2): "A=2",
        ("B", 1): "A=4",
    }
    assert rows["B", 1]["slowdown"] == pytest.approx(4)


def test_a_parameter_that_only_another_path_uses_is_not_called_idle(twice):
    space = wb.Space(PATH=[0, 1], TEAM=[0, 2]).where(lambda PATH, TEAM: bool(PATH) == bool(TEAM))
    kernel = twice("\n#if PATH\ny[i] = TEAM * x[(i + n) % n];\n#else\ny[i] = 2 * x[i];\n#endif", space=space)
    row = rows_of(wb.explain(kernel.variant(PATH=0, TEAM=0), **QUICK))["TEAM", 2]
    assert row["also_changed"] == "PATH=1" and row["pairs"] > 0


def test_what_hung_in_tuning_is_not_run_again(fake):
    text = "def run(y):\n    y[0] = 1\n    if HANG: open('launches', 'a').write('x'); time.sleep(9)\n    return 1"
    text = f"import time\n{text}"
    args = {"y": wb.Out(np.ones(1, np.float32))}
    kernel = wb.Kernel(wb.Source.from_text(text, "fake"), "run", args=args, space=wb.Space(HANG=[0, 1]))
    run = wb.tune(kernel, timeout=0.3)
    for explanation in (
        wb.explain(run, **QUICK),
        wb.explain(kernel.variant(HANG=0), store="results", timeout=0.3, **QUICK),
    ):
        assert "timeout" in rows_of(explanation)["HANG", 1]["note"]
    assert Path("launches").read_text() == "x"


def test_parameters_that_do_nothing_get_no_cost(twice, each_backend):
    """One is never used, one is tied to a parameter that matters, and one is compiled away."""
    space = wb.Space(UNUSED=[1, 2], TIED=[1, 2], TIMES=[1, 2], FOLDED=[1, 2]).where(lambda TIED, TIMES: TIED == TIMES)
    body = "y[i] = 2 * x[i] * (FOLDED > 0); if (TIMES > 1) y[i] = x[i] + x[(i + n) % n];"
    kernel = twice(body, language=each_backend.language, space=space, default=dict.fromkeys(space.names, 1))
    rows = rows_of(wb.explain(kernel, device=each_backend, **QUICK))
    for name in ("UNUSED", "TIED", *["FOLDED"] * (each_backend.language == "c")):
        assert [rows[name, 2][column] for column in ("slowdown", "verdict", "pairs")] == [1, "same", 0]
    assert rows["TIMES", 2]["pairs"] > 0


def test_bad_requests_are_refused(scripted):
    kernel = scripted(wb.Space(A=[1]), lambda A: 1)
    run = wb.tune(kernel, device="fake")
    assert "nothing to change" in repr(wb.explain(run, **QUICK))
    refusals = {
        "not a DataFrame": lambda: wb.explain(run.frame),
        "sweep.runs": lambda: wb.explain(wb.sweep(lambda n: kernel, [{"n": 1}], device="fake")),
        "replay has no kernel": lambda: wb.explain(wb.Run(run.frame, run.configs)),
        "limit_s is 0": lambda: wb.explain(run, limit_s=0),
        "timeout is 0": lambda: wb.explain(run, timeout=0),
        "not one of the changes": lambda: wb.explain(run, **QUICK).builds("A", 2),
    }
    for words, call in refusals.items():
        with pytest.raises(WorkbenchError, match=words):
            call()


@given(st.sets(st.tuples(*[st.sampled_from([1, 2, 4, 8])] * 3), min_size=2), st.data())
def test_the_neighbour_is_the_nearest_legal_configuration(legal, data):
    space = wb.Space(A=[8, 1, 4, 2], B=[1, 2, 4, 8], C=[2, 8, 4, 1]).where(lambda A, B, C: (A, B, C) in legal)
    centre, value = data.draw(st.sampled_from(sorted(legal))), data.draw(st.sampled_from([1, 2, 4, 8]))

    def distance(other):
        steps = np.abs(np.log2(other) - np.log2(centre))
        return np.count_nonzero(steps), steps.sum()

    found = neighbour(space, dict(zip("ABC", centre, strict=True)), "B", value, lambda _: 0)
    candidates = [each for each in legal if each[1] == value]
    assert (found and distance(tuple(found.values()))) == min(map(distance, candidates), default=None)
    assert found is None or (found in space and found["B"] == value)


def test_of_many_values_the_nearest_and_the_ends_are_tried():
    assert values_to_try(range(100, 0, -1), 50) == [1, 48, 49, 51, 52, 100]
    assert values_to_try(["c", "a", "b"], "a") == ["c", "b"]


@pytest.mark.parametrize(
    ("values", "best", "beyond"),
    [
        ([32, 64], 64, [128, 256]),
        ([64, 16, 4], 4, [1]),
        ([1, 2, 4], 1, []),
        ([1, 2, 3], 3, [4, 5]),
        ([32, 64, 96], 96, [128, 160]),
        ([96, 128], 96, [64, 32]),
        ([0, 4, 8], 8, [12, 16]),
        ([0.5, 0.25], 0.25, [0.125, 0.0625]),
        ([128, 256], 256, [512]),
        ([1, 2, 4], 2, None),
        ([0, 1, 2], 2, None),
        ([False, True], True, None),
        (["a", "b"], "b", None),
    ],
)
def test_the_values_past_an_edge_continue_the_grid_within_its_constraints(values, best, beyond):
    space = wb.Space(P=values).where(lambda P: isinstance(P, str) or P <= 512)
    assert values_beyond(space, {"P": best}, "P", lambda _: True) == beyond


def test_the_command_tunes_explains_profiles_and_shows_builds(write, command):
    write(
        "scale.c",
        """
        void scale(float *y, const float *x) {
            for (int i = 0; i < 4096; i += STEP)
                for (int k = 0; k < STEP; k++) y[i + k] = 2 * x[i + k];
        }
        """,
    )
    write(
        "mine.py",
        """
        import numpy as np, workbench as wb
        x = np.arange(4096, dtype=np.float32)
        space = wb.Space(STEP=[1, 2], IDLE=[1, 2])
        kernel = wb.Kernel("scale.c", "scale", args={"y": wb.Out(2 * x), "x": x}, space=space)
        """,
    )
    status, printed = command("explain", "mine.py", "--limit", 0.05)
    assert status == 0 and all(words in printed for words in ("4 ok", "slowdown_low", "It is bound by", "IDLE")), (
        printed
    )
    assert "copy_gb_per_s" in wb.load()
    status, printed = command("explain", "mine.py", "--config", "IDLE=1", "--builds", "IDLE=2")
    assert status == 0 and printed.startswith("The two builds are the same machine code.")
    for words, cause in [
        (["--config", "STEP=3"], "not in the space"),
        (["--profile", "--builds", "STEP=1"], "not both"),
    ]:
        status, printed = command("explain", "mine.py", *words)
        assert status == 2 and cause in printed


def test_the_explorer_explains_its_leader_and_shows_two_builds(scripted):
    run = wb.tune(scripted(wb.Space(WG=[16, 32]), lambda WG: 64 / WG), device="fake")
    explorer = wb.explore(run, view="Explain")
    assert "WG=32" in explorer.figure.finding
    explorer.view.button.click()
    assert explorer.figure.finding == "WG matters most: WG=16 takes 2.00x the time"
    assert explorer.table["slowdown"].tolist() == [2] and "add 64 and 128" in explorer.view.note.value
    for at in range(2):
        explorer.selection.toggle(run.frame.iloc[[at]])
    explorer.selection.builds_button.click()
    assert "no code to compare" in explorer.selection.builds.value
    stored = wb.explore("results", view="Explain")
    assert "A store holds no kernels" in stored.figure.finding and stored.view.button.disabled


def test_ten_parameters_cost_a_bounded_number_of_comparisons(scripted):
    space = wb.Space(**{name: [1, 2, 4, 8] for name in "ABCDEFGHIJ"})
    kernel = scripted(space, lambda A, **_: A, default=dict.fromkeys(space.names, 1))
    frame = wb.explain(kernel, device="fake", **QUICK).frame
    assert list(zip(frame["parameter"], frame["value"], strict=True)) == list(itertools.product(space.names, [2, 4, 8]))
    assert set(frame.query("verdict != 'same'")["parameter"]) == {"A"} and "codes" not in vars(space)
