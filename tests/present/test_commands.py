import csv
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import workbench as wb
from workbench.devices import discovery
from workbench.operators import catalog
from workbench.operators.catalog import find_operator
from workbench.present.commands.options import parse_values
from workbench.scoreboard import board
from workbench.scoreboard.ceilings import Ceilings
from workbench.scoreboard.recordings import record_scoreboard


def test_devices_lists_what_the_library_finds(command):
    status, printed = command("devices")
    assert status == 0
    assert all(device.name in printed for device in wb.devices())


def test_a_fault_of_our_own_is_not_taken_for_a_regression(command, monkeypatch):
    monkeypatch.setattr(discovery, "_found", None)
    status, printed = command("devices")
    assert (status, "Traceback" in printed) == (2, True)


def test_with_no_device_the_message_says_what_to_install(command, monkeypatch):
    monkeypatch.setattr(discovery, "_found", {})
    monkeypatch.setattr(discovery, "call_in_worker", lambda function: ())
    for arguments in (["devices"], ["tune", "softmax"]):
        status, printed = command(*arguments)
        assert (status, "No OpenCL device was found" in printed, "`cpu` extra" in printed) == (2, True, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["tune", "softmin"], "no operator 'softmin'"),
        (["tune", "softmax", "--device", "abacus"], "No device matches 'abacus'"),
        (["tune", "softmax", "--shape", "depth=3"], "depth"),
        (["tune", "softmax", "--shape", "0x5"], "rows is 0"),
        (["tune", "softmax", "--shape", "4x4,f64"], "not float64"),
        (["tune", "softmax", "--shape", "1000000000x1000000000"], "past this device's limit"),
        (["tune", "absent.py"], "'absent.py' does not exist"),
        (["compare", "softmax"], "Say what differs"),
        (["compare", "softmax", "--a", "WG"], "write NAME=VALUE"),
        (["bench", "softmax", "--case", "huge"], "No case named like 'huge'"),
    ],
)
def test_bad_input_is_one_line_and_an_error_status(command, arguments, cause):
    status, printed = command(*arguments)
    assert (status, len(printed.splitlines())) == (2, 1), printed
    assert cause in printed


@pytest.mark.parametrize("text", ["4x8", "4 X 8", "4\N{MULTIPLICATION SIGN}8", "4,8", "rows=4, cols=8", "4,cols=8"])
def test_the_ways_to_write_a_shape(text):
    assert parse_values(text, ("rows", "cols", "dtype")) == {"rows": 4, "cols": 8}


def test_bench_writes_a_row_for_each_peer_and_reports_a_missing_one(command, monkeypatch):
    softmax = find_operator("softmax")

    def baselines(kernel, device):
        wrong = {"Wrong": lambda: wb.Function(lambda x: x)}
        return softmax.baselines(kernel, device) | wrong | {"Absent": lambda: __import__("absent_library")}

    small = replace(softmax, cases=(wb.Case("small", {"rows": 8, "cols": 100}),), baselines=baselines)
    monkeypatch.setattr(catalog, "find_operator", lambda name: small)
    monkeypatch.setattr(board, "ceilings", lambda device: Ceilings(10, 100))
    monkeypatch.setattr(board, "ceilings_after_a_lead", board.ceilings)
    status, printed = command(
        "bench", "softmax", "--device", "native", "--budget", 1, "--limit", 0.05, "--csv", "b.csv"
    )
    assert status == 0, printed
    rows = {row["peer"]: row for row in csv.DictReader(Path("b.csv").read_text().splitlines())}
    assert (rows.pop("Wrong")["verdict"], rows.pop("Absent")["verdict"]) == ("failed", "missing")
    assert list(rows) == ["ONNX Runtime", "OpenVINO", "NumPy"]
    for row in rows.values():
        assert 0 < float(row["speedup_low"]) <= float(row["speedup"]) <= float(row["speedup_high"]), row
        assert (row["operator"], row["case"], row["note"]) == ("softmax", "small", "")
        assert float(row["roofline_share"]) > 0


def test_recording_some_cases_keeps_the_rest_of_the_board():
    def record(*rows):
        board = pd.DataFrame(rows, columns=["operator", "case", "peer", "speedup"])
        return record_scoreboard(board, wb.Device("A card", "gpu", ""), "recorded")

    record(("rope", "long", "old", 1.0), ("rope", "short", "old", 2.0), ("softmax", "long", "old", 3.0))
    assert wb.load(record(("rope", "long", "new", 4.0)), table="scoreboard").values.tolist() == [
        ["rope", "short", "old", 2.0],
        ["rope", "long", "new", 4.0],
        ["softmax", "long", "old", 3.0],
    ]


@pytest.mark.parametrize("option", ["--csv", "--record"])
def test_bench_refuses_a_bad_path_before_it_measures(command, monkeypatch, write, option):
    monkeypatch.setattr(board, "ceilings", None)
    status, printed = command("bench", "softmax", option, write("a_file", "") / "board")
    assert (status, "Not a directory" in printed) == (2, True)
