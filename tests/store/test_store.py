import getpass
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import workbench as wb

SAMPLE = Path(__file__).parent.parent / "data" / "store-version-1.jsonl"
BODY = "y[i] = 2 * x[i] + 0 * A;"


def cached(kernel, **options):
    return wb.tune(kernel, **options).frame["cached"].tolist()


def test_a_repeat_asks_no_worker_for_anything(twice, each_backend, requests, monkeypatch):
    # On a busy machine the tie could stay unresolved, and would then be confirmed again.
    monkeypatch.setattr("workbench.measuring.confirmation.RESOLUTION", float("inf"))
    kernel = twice(BODY, language=each_backend.language, space=wb.Space(A=[0, 1]))
    first = wb.tune(kernel)
    stored = {file: file.read_bytes() for file in Path("results").iterdir()}
    requests.clear()
    second = wb.tune(kernel)
    assert requests == []
    assert (second.best, second.ties) == (first.best, first.ties)
    pd.testing.assert_frame_equal(second.frame, first.frame.assign(cached=True))
    pd.testing.assert_frame_equal(wb.load("results"), second.frame)
    assert {file: file.read_bytes() for file in Path("results").iterdir()} == stored


def test_a_wider_grid_reuses_rows_and_old_ones_compete_by_retiming(twice):
    wb.tune(twice(BODY, space=wb.Space(A=[0])))
    frame = wb.tune(twice(BODY, space=wb.Space(A=[0, 1]))).frame
    assert frame["cached"].tolist() == [True, False]
    assert frame["confirmed"].all()
    assert wb.load()["best"].tolist() == frame["best"].tolist()


def test_whatever_changes_the_work_is_measured_again(twice):
    x = np.ones(1003, np.float32)
    assert cached(twice(x=x)) == [False]
    assert cached(twice(x=x.copy())) == [True]
    assert cached(twice(x=x), fresh=True) == [False]
    assert cached(twice(x=x), timing="cold") == [False]
    assert cached(twice(x=x + 1)) == [False]
    assert cached(twice(x=x, flags="-O1")) == [False]
    assert cached(twice(x=x, y=wb.Out(2 * x, rtol=0.1))) == [False]
    assert cached(twice("y[i] = x[i] + x[i];", x=x)) == [False]
    assert wb.load()["timing"].value_counts().to_dict() == {"warm": 6, "cold": 1}


def test_an_edited_header_defeats_every_cache(twice, write, each_device):
    def run_with(factor):
        write("factor.h", f"#define FACTOR {factor}\n")
        kernel = twice('\n#include "factor.h"\ny[i] = FACTOR * x[i];', language=each_device.language)
        write("factor.h", "#error read too late\n")
        return wb.tune(kernel, device=each_device).frame["status"][0]

    assert [run_with(2), run_with(3)] == ["ok", "wrong"]


def test_a_changed_reference_is_checked_again_but_not_timed(twice, requests):
    x = np.ones(1003, np.float32)
    first = wb.tune(twice(x=x)).frame
    requests.clear()
    second = wb.tune(twice(x=x, y=wb.Out(np.nextafter(2 * x, 3)))).frame
    assert "check" in requests
    assert not {"screen", "sample"} & set(requests)
    assert (second["cached"][0], second["time_ms"][0]) == (True, first["time_ms"][0])
    assert wb.tune(twice(x=x, y=wb.Out(3 * x))).frame["status"][0] == "wrong"
    assert wb.tune(twice(x=x)).frame["status"][0] == "ok"


def test_a_timeout_is_tried_again_only_under_a_longer_limit(twice):
    kernel = twice("for (volatile int spin = 1; spin;) {}")
    assert [cached(kernel, timeout=limit) for limit in (0.1, 0.1, 0.05, 0.2)] == [[False], [True], [True], [False]]


def test_a_sweep_labels_rows_that_an_earlier_tune_measured(twice):
    wb.tune(twice(n=5))
    sweep = wb.sweep(lambda n: twice(n=n), shapes=[{"n": 5}, {"n": np.int64(9)}])
    assert sweep.frame[["n", "cached", "best"]].values.tolist() == [[5, True, True], [9, False, True]]
    assert wb.load()["n"].dropna().tolist() == [5, 9]


def test_two_runs_share_a_store(twice):
    kernels = [twice(BODY, space=wb.Space(A=values)) for values in ([0, 1], [2, 3])]
    with ThreadPoolExecutor() as threads:
        list(threads.map(wb.tune, kernels))
    assert sorted(wb.load()["A"]) == [0, 1, 2, 3]


def test_the_store_names_no_path_user_or_host(twice, each_device, tmp_path):
    body = "#if A\n#include <absent.h>\n#endif\n#warning look\ny[i] = 2 * x[i];"
    wb.tune(twice("\n" + body, language=each_device.language, space=wb.Space(A=[0, 1])), device=each_device)
    text = "".join(file.read_text() for file in Path("results").iterdir())
    assert "absent.h" in text
    for private in (tmp_path, "/tmp/", Path.home(), f'"{socket.gethostname()}"', f'"{getpass.getuser()}"'):
        assert str(private) not in text


def test_a_store_that_cannot_be_written_is_a_clear_error(twice, write, monkeypatch):
    with pytest.raises(wb.WorkbenchError, match=r"store.*Not a directory"):
        wb.tune(twice(), store=write("file", "") / "results")
    with pytest.raises(wb.WorkbenchError, match="Can't write to the store '/proc"):
        wb.tune(twice(), store="/proc/results")
    monkeypatch.setattr("workbench.store.store.Journal._file_name", lambda self: "/dev/full")
    with pytest.raises(wb.WorkbenchError, match="No space left"):
        wb.tune(twice())


def test_the_version_1_sample_loads_whole():
    frame = wb.load(SAMPLE)
    lines = [json.loads(line) for line in SAMPLE.read_text().splitlines()]
    trials = [line for line in lines if line["type"] == "trial"]
    assert frame["A"].tolist() == [0, 1, 2, 3]
    assert frame["status"].tolist() == ["ok", "wrong", "build_error", "ok"]
    assert frame["message"].tolist() == [trial.get("message", "") for trial in trials]
    assert frame["screen_ms"][0] == np.median(trials[0]["samples_ms"])
    assert frame[["n", "kernel", "timing"]].drop_duplicates().values.tolist() == [[1003, "twice", "warm"]]
    final = next(line for line in lines if line["type"] == "confirmation")
    assert frame.query("best")["time_ms"].item() == np.median(final["samples_ms"][final["best"]])
    assert wb.load(SAMPLE, table="notes").values.tolist() == [["a", 1.5]]


def test_a_file_cut_at_any_byte_keeps_its_whole_lines(write):
    content, file = SAMPLE.read_bytes(), write("results/cut.jsonl", "")
    for size in [*range(12), *range(12, len(content), 61)]:
        file.write_bytes(content[:size])
        whole_lines = content[: size + 1].split(b"\n")[:-1]
        assert len(wb.load("results")) == sum(line.startswith(b'{"type":"trial"') for line in whole_lines)


def test_a_file_saved_on_windows_reads_the_same(write):
    file = write("windows.jsonl", "")
    file.write_bytes(b"\xef\xbb\xbf" + SAMPLE.read_bytes().replace(b"\n", b"\r\n"))
    pd.testing.assert_frame_equal(wb.load(file), wb.load(SAMPLE))


def test_builds_with_other_flags_are_other_problems(twice):
    for flags in ("-O1", "-O2"):
        wb.tune(twice(flags=flags))
    assert [(text[-3:], best) for text, best in wb.load()[["arguments", "best"]].values] == [
        ("-O1", True),
        ("-O2", True),
    ]
