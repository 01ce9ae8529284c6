import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import workbench as wb

DATA = Path(__file__).parents[1] / "data"
TEXT = (DATA / "store-version-1.jsonl").read_text()


@pytest.mark.parametrize(
    ("old", "new", "cause", "kept"),
    [
        ('"trial"', '"trial', "Line 2 .* not JSON", [1, 2, 3]),
        ('"status":"wrong"', '"status":"odd"', "Line 3 .* 'status' has 'odd'", [0, 2, 3]),
        ('"trial"', '"Trial"', "Line 2 .* looks like a trial", [1, 2, 3]),
        ('"status":"wrong",', "", "Line 3 .* lacks 'status'", [0, 2, 3]),
        ('"max_error":0.0', '"max_error":"n/a"', "Line 2 .* 'max_error' has 'n/a'", [1, 2, 3]),
        ('"samples_ms":[', '"samples_ms":[NaN,', "Line 2 .* not finite", [1, 2, 3]),
        ('"config":{"A":0}', '"config":{"A":[]}', "Line 2 .* 'config'", [1, 2, 3]),
        ('"best":"', '"best":"x', "'best' has no samples", [0, 1, 2, 3]),
        ("{", "<<<<<<< HEAD\n{", "Line 1 .* not JSON", [0, 1, 2, 3]),
    ],
)
def test_a_damaged_line_is_named_and_the_rest_loads(write, old, new, cause, kept):
    write("results/run.jsonl", TEXT.replace(old, new, 1))
    with pytest.warns(UserWarning, match=cause):
        assert wb.load()["A"].tolist() == kept


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("log.jsonl", b'{"loss": 1}\n' * 50, r"^Line 1 of \S+log.jsonl' is not a workbench record: [^:]*$"),
        ("new.jsonl", TEXT.replace('"version":1', '"version":3').encode(), "newer kernel-workbench.*Upgrade"),
        ("cut.jsonl.gz", gzip.compress(b"", mtime=0)[:5], "Can't read .*cut.jsonl.gz"),
    ],
)
def test_an_unreadable_file_is_an_error_alone_and_a_warning_among_others(write, name, content, cause):
    write(f"results/{name}", "").write_bytes(content)
    with pytest.raises(wb.WorkbenchError, match=cause):
        wb.load()
    write("results/run.jsonl", TEXT)
    with pytest.warns(UserWarning, match=cause):
        assert len(wb.load()) == 4


def test_the_records_of_a_damaged_header_join_no_other_run(write):
    second = TEXT.replace('"A":', '"B":').replace('"key":"', '"key":"b').replace('"problem":{', '"problem":{{')
    write("results/runs.jsonl", TEXT + second)
    with pytest.warns(UserWarning, match="run that it starts is left out"):
        assert wb.load().attrs["parameters"] == ["A"]


def test_tuning_measures_again_only_what_was_damaged(scripted):
    kernel = scripted(wb.Space(A=[1, 2, 3]), lambda A: A)
    wb.tune(kernel)
    (file,) = Path("results").iterdir()
    file.write_text(file.read_text().replace('"config":{"A":2}', '"config":{"A":2'))
    with pytest.warns(UserWarning, match="not JSON"):
        assert wb.tune(kernel).frame.sort_values("A")["cached"].tolist() == [True, False, True]
    assert wb.tune(kernel, fresh=True).best == {"A": 1}


def test_unknown_fields_and_types_are_ignored(write):
    records = [json.loads(line) | {"later": [1]} for line in TEXT.splitlines()]
    records[0]["problem"]["later"] = 1
    write("results/run.jsonl", "".join(json.dumps(each) + "\n" for each in [*records, {"type": "later"}]))
    pd.testing.assert_frame_equal(wb.load(), wb.load(DATA / "store-version-1.jsonl"))


def test_the_version_2_sample_loads_whole():
    sample = DATA / "store-version-2.jsonl"
    frame = wb.load(sample)
    assert frame["status"].tolist() == ["ok", "wrong", "build_error", "ok"]
    assert frame["best"].sum() == 1
    table = wb.load(sample, table="notes")
    assert table.values.tolist() == [["a", np.inf, (2, 3)], ["b", 1.2345678901234567e-300, None]]


def test_a_saved_table_comes_back_exactly():
    frame = pd.DataFrame(
        {
            "f64": [np.inf, -np.inf, 5e-324, np.nan],
            "f32": np.float32([0.1, 1e-40, np.inf, np.nan]),
            "u64": np.uint64([2**64 - 1, 0, 1, 2]),
            "gaps": pd.array([2**53 + 1, None, 1, 2], "Int64"),
            "text": ["inf", "1", None, "é\n"],
            "flag": [True, False, True, True],
            "objects": [(1, (np.inf,)), [0.1], {"$float": "1", 2: b"x"}, 1j],
            "complex": [1j, 2, np.inf, 0],
            "when": pd.date_range("2024-01-01 00:00:00.000000001", periods=4, tz="UTC"),
            "long": pd.to_timedelta([1, None, 3, 4], unit="ns"),
            "level": pd.Categorical(["b", "a", None, "b"], ["b", "a", "c"], ordered=True),
            64: [1.0, 2.0, 3.0, 4.0],
        }
    )
    frame.attrs = {"keys": ["a"], "limit": np.inf, "by": {"x": (1, 2)}}
    for rows in (frame, frame[:0]):
        wb.save_table(rows, "t")
        pd.testing.assert_frame_equal(wb.load(table="t"), rows, check_exact=True)
        assert wb.load(table="t").attrs == frame.attrs
    for file in Path("results").iterdir():
        [json.loads(line, parse_constant=pytest.fail) for line in file.read_text().splitlines()]


def test_a_named_index_is_saved_and_repeated_columns_are_refused():
    wb.save_table(pd.DataFrame({"k": ["a", "a"], "v": [1, 2]}).groupby("k").sum(), "sums")
    assert wb.load(table="sums").values.tolist() == [["a", 3]]
    with pytest.raises(wb.WorkbenchError, match="two columns called 'v'"):
        wb.save_table(pd.DataFrame([[1, 2]], columns=["v", "v"]), "t")
