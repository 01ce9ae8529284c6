import csv
import gzip
import json
from importlib.metadata import distribution

import jsonschema
import pandas as pd
import pytest

import workbench as wb
from workbench.kernel import documents

HEADER = {
    "device_name": "",
    "kernel_name": "=add()",
    "problem_size": 8,
    "tune_params_keys": ["block", "type"],
    "tune_params": {"block": [32, 64, 128], "type": ["float", "half"]},
    "objective": "time",
}
ENTRIES = [
    {"block": 32, "type": "float", "time": 2.0, "times": [1.5, 2.5], "GB/s": 4.0, "joules": 1.0},
    {"block": 32, "type": "half", "time": "CompilationFailedConfig"},
    {"block": 64, "type": "float", "__error__": "RuntimeFailedConfig"},
    {"block": 64, "type": "half", "time": "InvalidConfig"},
    {"block": 128, "type": "half", "time": 1.0, "times": [1.0], "GB/s": 8.0, "joules": 3.0, "compile_time": 9},
]
STATUSES = ["ok", "build_error", "launch_error", "unsupported", "ok"]


def open_cache(entries=ENTRIES):
    """As Kernel Tuner leaves it while it runs."""
    lines = (f'\n"{number}": {json.dumps(entry)},' for number, entry in enumerate(entries))
    return json.dumps(HEADER | {"cache": {}}, indent="")[:-3] + "".join(lines)


def t4(*results, **metadata):
    plain = {"configuration": {"block": 1}, "times": {}, "invalidity": "correct", "correctness": 1}
    return json.dumps({"metadata": metadata, "results": [plain | result for result in results]})


CACHE = open_cache()[:-1] + "}\n}"


@pytest.mark.parametrize(
    "content",
    [
        CACHE.encode(),
        gzip.compress(CACHE.encode()),
        CACHE.replace("\n", "\r\n").encode("utf-8-sig"),
        CACHE.encode("utf-16"),
        open_cache().encode(),
        gzip.compress(open_cache().encode() + b'\n"5": {"block": 12'),
    ],
    ids=["plain", "gzip", "windows", "utf-16", "interrupted", "torn"],
)
def test_a_kernel_tuner_cache(tmp_path, content):
    (tmp_path / "cache.json").write_bytes(content)
    frame = wb.load("cache.json")
    assert frame.attrs["parameters"] == ["block", "type"]
    assert list(frame["status"]) == STATUSES
    timed = frame.dropna(subset="time_ms")[["time_ms", "samples_ms", "gb_per_s", "joules", "best"]]
    assert timed.to_numpy().tolist() == [[2.0, (1.5, 2.5), 4.0, 1.0, False], [1.0, (1.0,), 8.0, 3.0, True]]


def test_one_unusable_time_does_not_lose_the_file(write):
    frame = wb.load(write("cache.json", CACHE.replace('"time": 2.0', '"time": NaN')))
    assert list(frame["status"]) == ["launch_error", *STATUSES[1:]]


def test_a_cache_interrupted_before_its_first_result(write):
    assert wb.load(write("cache.json", open_cache([]))).empty


def test_t4_as_it_is_found_in_the_wild(write):
    text = t4(
        {"measurements": [{"name": "time", "value": 2, "unit": ""}], "times": {"compilation": 1, "runtimes": [1, 3]}},
        {"measurements": [{"name": "time", "value": 500, "unit": "us"}]},
        {"times": {"runtimes": [3, 5]}, "configuration": {"block": 2, "status": [1, 2]}},
        {"measurements": [{"name": "time", "value": "RuntimeFailedConfig"}], "invalidity": "runtime"},
        {"correctness": 0, "times": {"runtimes": [1e-9]}},
        timeunit="seconds",
    )
    frame = wb.load(write("t4.json", text))
    assert list(frame["status"]) == ["ok", "ok", "ok", "launch_error", "wrong"]
    assert list(frame["time_ms"].dropna()) == [2000, 0.5, 4000]
    assert frame["status_"][2] == "[1, 2]"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"block,time\n1,2\n", "not valid JSON"),
        (b"\x89PNG\r\n\x1a\n", "UTF-8"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[1]", "neither a Kernel Tuner cache"),
        (b'{"ConfigurationSpace": {}}', "Space.from_t1"),
        (gzip.compress(CACHE.encode())[:-20], "damaged gzip"),
        (gzip.compress(b" " * (3 << 20)), "limit of 1 MiB"),
        (CACHE.replace('"block": 32, ', "", 1).encode(), "entry '0' has no value for 'block'"),
        (CACHE.replace('"time": 2.0', '"time": "2,0"').encode(), "'2,0' for a time"),
        (CACHE.replace('"1": {', '"1": {{').encode(), "line"),
        (t4({"invalidity": "fine"}).encode(), "'invalidity' of result 1"),
        (t4({}, timeunit="cycles").encode(), "'cycles'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_get_the_cause(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(documents, "MAX_DOCUMENT_BYTES", 1 << 20)
    (tmp_path / "other.json").write_bytes(content)
    with pytest.raises(wb.WorkbenchError, match=cause):
        wb.load("other.json")


def test_a_sweep_exports_and_comes_back(scripted, tmp_path):
    def make(n):
        space = wb.Space(WG=[1, 2], MODE=["-1+1", 7], FAST=True)
        return scripted(space, lambda WG, **_: WG * n, error=lambda WG, **_: WG - 1, flops=n, name="@SUM(A1)")

    sweep = wb.sweep(make, [{"n": 1}, {"n": 3}])
    results = json.loads(sweep.export("out/t4.json").read_text())
    schema = distribution("kernel_tuner").locate_file("kernel_tuner/schema/T4/1.0.0/results-schema.json")
    jsonschema.validate(results, json.loads(schema.read_text()))
    assert [result["invalidity"] for result in results["results"][1:3]] == ["correct", "correctness"]

    kept = ["n", "WG", "MODE", "FAST", "status", "time_ms", "samples_ms", "gflop_per_s", "best", "message", "kernel"]
    loaded = wb.load(sweep.export("t4.json.gz"))
    pd.testing.assert_frame_equal(loaded[kept], sweep.frame[kept])
    assert loaded.attrs == sweep.frame.attrs

    table = pd.read_parquet(sweep.export("rows.parquet"))
    pd.testing.assert_series_equal(table["time_ms"], sweep.frame["time_ms"])
    assert list(table["MODE"][:2]) == ["-1+1", "7"]

    with sweep.export("rows.csv").open(newline="") as file:
        first = next(csv.DictReader(file))
    assert (first["MODE"], first["kernel"], first["time_ms"]) == ("'-1+1", "'@SUM(A1)", "1.0")

    with pytest.raises(wb.WorkbenchError, match="must end in"):
        sweep.export("rows.xlsx")
    with pytest.raises(wb.WorkbenchError, match="2 problems"):
        wb.replay("t4.json.gz")
    assert wb.replay(loaded[loaded["n"] == 3]).time_ms == 3


def test_replay_searches_the_recorded_configurations(write):
    path = write("cache.json", CACHE)
    whole = wb.replay(path, budget=99)
    assert whole.best == {"block": 128, "type": "half"}
    assert sorted(whole.frame["status"]) == sorted(STATUSES)
    assert wb.replay(path, objective="joules").best == {"block": 32, "type": "float"}
    orders = [wb.replay(path, budget=4, seed=seed).configs for seed in (1, 1, 2)]
    assert len(orders[0]) == 4 and orders[0] == orders[1] != orders[2]
