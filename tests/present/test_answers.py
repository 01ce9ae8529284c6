"""Each computed sentence, against the table beside it, on clear, noisy and contradictory results."""

import re

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench.measuring.statistics import Ratio
from workbench.present.figures import fully_connected, matmul, max_pool, rope, scatter, scoreboard, softmax, trust
from workbench.scoreboard import recordings

RESULTS = {
    "Yes": [(1.2, 1.1, 1.3), (1.875, 1.8, 2.0)],
    "No: on this machine's X, b is slower": [(0.5, 0.45, 0.55), (0.8, 0.7, 0.9)],
    "No: on this machine's X, b is within 2 %": [(1.001, 0.995, 1.01), (0.999, 0.99, 1.005)],
    "It depends": [(2.0, 1.9, 2.1), (0.5, 0.48, 0.52)],
    "Too noisy to tell": [(1.021, 0.7, 1.5), (1.057, 0.8, 1.4)],
    "Too close to call": [(1.015, 1.005, 1.025), (1.016, 1.006, 1.026)],
}
CONCLUSIONS = [
    ("softmax", "gains", softmax.answer),
    ("softmax", "gains", softmax.conclusions),
    ("fully_connected", "layouts", fully_connected.answer),
    ("fully_connected", "layouts", fully_connected.layout_conclusions),
    ("fully_connected", "dispatch", fully_connected.dispatch_conclusions),
    ("fully_connected", "quantization", fully_connected.quantization_conclusions),
    ("fully_connected_accuracy", "accuracy", fully_connected.accuracy_conclusions),
    ("matmul", "tiles", matmul.tile_conclusions),
    ("max_pool", "gains", max_pool.answer),
    ("rope", "errors", rope.error_conclusions),
    ("rope", "costs", rope.cost_conclusions),
    ("scatter", "costs", scatter.conclusions),
    ("scoreboard", "scoreboard", scoreboard.conclusions),
]


def comparisons(ratios, count=2):
    rows = [ratios[at % len(ratios)] for at in range(count)]
    frame = pd.DataFrame(rows, columns=["speedup", "speedup_low", "speedup_high"])
    return frame.assign(verdict=[Ratio(*each).verdict(0.02) for each in rows], margin=0.02, origin="live: X")


def numbers(text):
    """Those that stand alone, unlike the digits of a name such as "int8" or "64-wide"."""
    return set(re.findall(r"(?<![\w.,-])\d[\d.,]*(?<![.,])(?=x?(?![\w-]))", text))


def assert_cited(findings):
    assert findings.sentences and not re.search(r"\b(nan|inf)x?\b", findings.html)
    assert numbers(" ".join(findings)) <= numbers(findings.table.to_string(index=False))


@pytest.mark.parametrize("opening", RESULTS)
def test_an_answer_is_the_mean_with_its_interval_and_one_verdict(opening):
    frame = comparisons(RESULTS[opening])
    findings = wb.figures.answer(frame, advice={"faster": "Use b."})
    (sentence,) = findings
    assert sentence.startswith(opening)
    stated = re.search(r"speed-up ([\d.]+)x on average, 95 % interval ([\d.]+)x to ([\d.]+)x", sentence).groups()
    np.testing.assert_allclose(list(map(float, stated)), np.sqrt(np.prod(RESULTS[opening], axis=0)), atol=0.005)
    assert (findings.advice == "Use b.") == (opening == "Yes")
    assert ("quiet machine" in findings.advice) == (opening == "Too noisy to tell")
    assert_cited(findings)


@pytest.mark.parametrize(("name", "table", "conclude"), CONCLUSIONS, ids=lambda each: getattr(each, "__name__", ""))
def test_every_number_in_a_conclusion_is_in_its_table(name, table, conclude):
    recorded = wb.recorded(name)[table]
    assert_cited(conclude(recorded))
    for opening, ratios in RESULTS.items() if "speedup" in recorded else ():
        findings = conclude(recorded.assign(**comparisons(ratios, len(recorded))))
        assert_cited(findings)
        if opening == "Too noisy to tell":
            assert all(re.search("noisy|can't be told apart", sentence) for sentence in findings)
        if "slower" in opening:
            assert not any(re.search(r"Yes|(is|are) faster", sentence) for sentence in findings)


def test_one_clear_gain_among_equals_is_not_called_no_difference():
    frame = pd.concat([comparisons([(1.0, 0.999, 1.001)], 9), comparisons([(1.1, 1.09, 1.11)], 1)])
    assert "It depends" in wb.figures.answer(frame).sentences[0]


def test_each_device_has_its_own_failing_angle_in_both_title_and_sentence():
    recorded = wb.recorded("rope")["errors"]
    live = recorded[recorded["last_position"].isin([3, 4095])].assign(origin="live: X")
    both = wb.concat([live, recorded])
    for said in (rope.errors(both).finding.splitlines(), rope.error_conclusions(both).sentences):
        assert [re.search(r"f16 angle is right at 3 but wrong at ([\d,]*\d)", each)[1] for each in said] == [
            "4,095",
            "15",
        ]


@pytest.mark.parametrize(
    ("planted", "opening"), [("Yes", "Yes"), ("Too noisy to tell", "Too noisy"), ("It depends", "Not all")]
)
def test_known_answers_are_counted(planted, opening):
    frame = comparisons(RESULTS[planted]).assign(planted_percent=10)
    assert trust.verdicts(frame).sentences[0].startswith(opening)
    assert_cited(trust.verdicts(frame))


def test_each_case_of_a_board_keeps_the_driver_that_it_was_recorded_with(tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "REFERENCE_RESULTS", tmp_path)
    for operator, driver in (("softmax", "1"), ("rope", "2")):
        row = pd.DataFrame([{"operator": operator, "case": "long", "device": "A card"}])
        recordings.record_scoreboard(row, wb.Device("A card", "gpu", driver), tmp_path)
    (board,) = wb.recorded("scoreboard").values()
    assert board[["operator", "driver"]].to_numpy().tolist() == [["rope", "2"], ["softmax", "1"]]


def test_a_study_gives_each_recorded_run_its_driver_and_date():
    shown = wb.Study("softmax", "cpu")._repr_html_()
    assert re.search(r"recorded</td>\s*<td>NVIDIA.*</td>\s*<td>.*\d.*</td>\s*<td>\d{4}-\d\d-\d\d<", shown)
