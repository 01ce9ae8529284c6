import json

import pytest

import workbench as wb


@pytest.fixture
def load(write):
    return lambda document: wb.load(write("file.json", json.dumps(document)))


def t4_result(config, name, unit, invalidity="correct"):
    return {
        "configuration": config,
        "objectives": [name],
        "times": {"runtimes": [80.0], "validation": 3.0},
        "invalidity": invalidity,
        "correctness": 1,
        "measurements": [{"name": name, "value": 80.0, "unit": unit}, {"name": "warps", "value": 7, "unit": ""}],
    }


@pytest.mark.parametrize(
    ("metadata", "name", "unit"),
    [
        ({}, "TotalDuration", "Microseconds"),
        ({}, "latency", "µs"),
        ({"timeunit": "microseconds"}, "time", ""),
        ({"timeunit": "milliseconds"}, "time", "us"),
    ],
)
def test_t4_times_are_in_the_unit_that_the_file_states(load, metadata, name, unit):
    row = load({"metadata": metadata, "results": [t4_result({"WG": 1}, name, unit)]}).iloc[0]
    assert (row["time_ms"], *row["samples_ms"], row["warps"]) == pytest.approx((0.08, 0.08, 7))


def test_t4_from_ktt_has_its_device_and_numbers_for_parameters(load):
    config = {"WG": "32", "SHIFT": "-1", "RATE": "0.500000", "TYPE": "half", "CODE": "007"}
    metadata = {"autotuner": "KTT", "device": "Card A", "timeunit": "nanoseconds"}
    frame = load(
        {"metadata": metadata, "results": [t4_result(config, "time", "", each) for each in ("correct", "compile")]}
    )
    assert frame[[*config, "device"]].iloc[0].tolist() == [32, -1, 0.5, "half", "007", "Card A"]
    assert frame["status"].tolist() == ["ok", "build_error"]
    wb.export(frame.assign(WG="32"), "ours.json")
    assert wb.load("ours.json")["WG"][0] == "32"


def test_ktt(load):
    def result(size, status, duration):
        launch = {"ProfilingData": {"Counters": [{"Name": "reads", "Value": 9}]}}
        return {
            "KernelName": "scale",
            "Status": status,
            "TotalDuration": duration,
            "Configuration": [{"Name": "WG", "Value": size, "ValueType": "UnsignedInt"}],
            "ComputationResults": [launch] if duration else [],
        }

    results = [result(32, "Ok", 250.0), result(64, "ValidationFailed", 1.0), result(128, "DeviceLimitsExceeded", 0)]
    frame = load({"Metadata": {"Device": "Card A", "TimeUnit": "Microseconds"}, "Results": results})
    assert frame["status"].tolist() == ["ok", "wrong", "launch_error"]
    best = frame.query("best")[["WG", "time_ms", "kernel", "device", "reads"]]
    assert best.values.tolist() == [[32, 0.25, "scale", "Card A", 9]]
    with pytest.raises(wb.WorkbenchError, match=r"KTT file, but .*'TimeUnit'"):
        load({"Results": results})


def test_clblast(load):
    results = [{"kernel": "Xaxpy", "time": time, "parameters": {"WGS": size}} for size, time in [(64, 0.5), (32, 0.25)]]
    document = {"kernel_family": "xaxpy", "arg_n": "4096", "arg_alpha": "2.00", "device": "Card A", "results": results}
    best = load(document).query("best")[["n", "alpha", "WGS", "time_ms", "kernel", "device"]]
    assert best.values.tolist() == [[4096, 2.0, 32, 0.25, "Xaxpy", "Card A"]]
    with pytest.raises(wb.WorkbenchError, match="CLBlast tuner file, but result 1 has 'fast' for a time"):
        load(document | {"results": [results[0] | {"time": "fast"}]})


def test_a_cache_with_another_objective_has_that_column_and_names_no_winner(load):
    cache = {"1": {"P": 1, "score": 0.5}, "2": {"P": 2, "score": "RuntimeFailedConfig"}}
    frame = load({"tune_params_keys": ["P"], "objective": "score", "cache": cache})
    assert (frame["score"][0], frame["status"].tolist()) == (0.5, ["ok", "launch_error"])
    assert frame["time_ms"].isna().all()
    assert not frame["best"].any()
    with pytest.raises(wb.WorkbenchError, match="neither a time nor its objective"):
        load({"tune_params_keys": ["P"], "objective": "other", "cache": cache})
