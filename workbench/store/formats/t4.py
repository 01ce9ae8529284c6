"""T4, the tuning community's format for results, at schema 1.0.0.

What T4 has no place for, such as the shape and the message, goes under each result's `workbench` key.
"""

import statistics
from collections.abc import Iterable
from typing import Any

from workbench.measuring.trial import Status
from workbench.store.formats.recording import (
    STATUS_OF_ERROR,
    Malformed,
    Result,
    is_number,
    is_time_unit,
    labels,
    metrics,
    number_in,
    part,
    times,
    unit_in_ms,
)

_INVALIDITY: dict[Status, str] = {
    "ok": "correct",
    "wrong": "correctness",
    "build_error": "compile",
    "launch_error": "runtime",
    "crashed": "runtime",
    "unsupported": "constraints",
    "timeout": "timeout",
}
_STATUS = {invalidity: status for status, invalidity in reversed(_INVALIDITY.items())}
_TIME_NAMES = ("time", "totalduration", "duration", "runtime")
_OUR_TEXTS = ("kernel", "source", "device", "driver", "timing", "phase", "message")
_OUR_FLAGS = ("checked", "emulated", "best", "tie", "unresolved", "confirmed")
_OUR_NUMBERS = ("gb_per_s", "gflop_per_s", "max_error", "rms_error", "timing_noise")


def read_t4(document: dict[str, Any]) -> list[Result]:
    """Returns the results of a parsed T4 file."""
    if not isinstance(document["results"], list):
        raise Malformed("'results' is not a list")
    metadata = part(document, "metadata", dict, "the file")
    return [_result(f"result {number}", entry, metadata) for number, entry in enumerate(document["results"], 1)]


def _result(owner: str, entry: Any, metadata: dict[str, Any]) -> Result:
    if not isinstance(entry, dict) or not isinstance(entry.get("configuration"), dict):
        raise Malformed(f"{owner} has no 'configuration'")
    status = _STATUS.get(str(entry.get("invalidity")))
    if status is None:
        raise Malformed(f"the 'invalidity' of {owner} is not one of {', '.join(sorted(_STATUS))}")
    listed = part(entry, "measurements", list, owner)
    measured = {str(each.get("name")): each for each in listed if isinstance(each, dict)}
    phases = part(entry, "times", dict, owner)
    time = measured.pop(_time_name(measured, part(entry, "objectives", list, owner), phases), {})
    # KTT states the unit in the metadata, or only on the measurement. Kernel Tuner may not, and means milliseconds.
    unit = metadata.get("timeunit") or time.get("unit") or "ms"
    values = (each.get("value") for each in (time, *measured.values()))
    error = next((value for value in values if isinstance(value, str) and value.endswith("Config")), "")
    if status == "ok" and error:
        status = STATUS_OF_ERROR.get(error, "launch_error")
    elif status == "ok" and entry.get("correctness") == 0:
        status = "wrong"

    time_ms, samples_ms = None, tuple[float, ...]()
    if status == "ok":
        samples_ms = times(phases.get("runtimes") or [], owner, unit_ms=unit_in_ms(unit))
        if time:
            (time_ms,) = times([time.get("value")], owner, unit_ms=unit_in_ms(time.get("unit") or unit))
            if len(samples_ms) == 1 and phases["runtimes"][0] == time["value"]:  # then its own unit holds for both
                samples_ms = (time_ms,)
        elif samples_ms:
            time_ms = statistics.fmean(samples_ms)

    ours = part(entry, "workbench", dict, owner)
    config = entry["configuration"]
    if not ours:  # KTT writes every value as a string
        config = {name: number_in(value) for name, value in config.items()}
    return Result(
        config=labels(config),
        status="crashed" if status == "launch_error" and ours.get("status") == "crashed" else status,
        time_ms=time_ms,
        samples_ms=samples_ms,
        shape=labels(part(ours, "shape", dict, owner)),
        details={
            **metrics({name: each.get("value") for name, each in measured.items() if name not in _OUR_NUMBERS}),
            **{
                name: measured[name]["value"] for name in _OUR_NUMBERS if is_number(measured.get(name, {}).get("value"))
            },
            "message": error,
            **_origin(metadata),
            "checked": status == "ok" and bool(phases.get("validation")),
            "measured_at": str(entry.get("timestamp") or ""),
            **{name: str(ours[name]) for name in _OUR_TEXTS if name in ours},
            **{name: bool(ours[name]) for name in _OUR_FLAGS if name in ours},
        },
    )


def _origin(metadata: dict[str, Any]) -> dict[str, str]:
    """The device and the kernel, under the names that KTT and Kernel Tuner give them."""
    environment = metadata.get("environment")
    facts = (environment if isinstance(environment, dict) else {}) | metadata
    names = {"device": ("device", "device_name"), "driver": ("platform",), "kernel": ("kernel", "kernel_name")}
    return {ours: facts[key] for ours, keys in names.items() for key in keys if isinstance(facts.get(key), str)}


def _time_name(measured: dict[str, Any], objectives: list[Any], phases: dict[str, Any]) -> str:
    """The measurement that is the kernel's time: by its name, or else an objective or a runtime with a unit of time."""
    usual = (name for wanted in _TIME_NAMES for name in measured if name.casefold() == wanted)
    timed = (name for name in measured if is_time_unit(measured[name].get("unit")))
    timed = (name for name in timed if name in objectives or [measured[name].get("value")] == phases.get("runtimes"))
    return next(usual, None) or next(timed, "")


def t4_document(results: Iterable[Result]) -> dict[str, Any]:
    return {
        "schema_version": "1.0.0",
        "metadata": {"timeunit": "milliseconds"},
        "results": [_entry(result) for result in results],
    }


def _entry(result: Result) -> dict[str, Any]:
    details = result.details
    time = [] if result.time_ms is None else [{"name": "time", "value": result.time_ms, "unit": "ms"}]
    others = [{"name": name, "value": value, "unit": ""} for name, value in details.items() if is_number(value)]
    return {
        **({"timestamp": str(details["measured_at"])} if details.get("measured_at") else {}),
        "configuration": result.config,
        "times": {"runtimes": list(result.samples_ms)},
        "invalidity": _INVALIDITY[result.status],
        "correctness": int(result.status == "ok"),
        "objectives": ["time"],
        "measurements": time + others,
        "workbench": {
            "status": result.status,
            "shape": result.shape,
            **{name: details[name] for name in (*_OUR_TEXTS, *_OUR_FLAGS) if name in details},
        },
    }
