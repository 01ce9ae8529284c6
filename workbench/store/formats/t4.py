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
    labels,
    metrics,
    times,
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
_UNITS_MS = {
    **dict.fromkeys(["s", "seconds"], 1e3),
    **dict.fromkeys(["ms", "milliseconds", "miliseconds"], 1.0),  # The published files have one "l".
    **dict.fromkeys(["us", "microseconds"], 1e-3),
    **dict.fromkeys(["ns", "nanoseconds"], 1e-6),
}
_OUR_TEXTS = ("kernel", "source", "device", "driver", "timing", "phase", "message")
_OUR_FLAGS = ("checked", "emulated", "best", "tie", "unresolved", "confirmed")
_OUR_NUMBERS = ("gb_per_s", "gflop_per_s", "max_error", "rms_error", "timing_noise")


def read_t4(document: dict[str, Any]) -> list[Result]:
    if not isinstance(document["results"], list):
        raise Malformed("'results' is not a list")
    unit = _part(document, "metadata", dict, "the file").get("timeunit") or "ms"
    return [_result(f"result {number}", entry, unit) for number, entry in enumerate(document["results"], 1)]


def _result(owner: str, entry: Any, unit: str) -> Result:
    if not isinstance(entry, dict) or not isinstance(entry.get("configuration"), dict):
        raise Malformed(f"{owner} has no 'configuration'")
    status = _STATUS.get(str(entry.get("invalidity")))
    if status is None:
        raise Malformed(f"the 'invalidity' of {owner} is not one of {', '.join(sorted(_STATUS))}")
    listed = _part(entry, "measurements", list, owner)
    measured = {str(each.get("name")): each for each in listed if isinstance(each, dict)}
    time, phases = measured.pop("time", {}), _part(entry, "times", dict, owner)
    error = time["value"] if str(time.get("value")).endswith("Config") else ""
    if status == "ok" and error:
        status = STATUS_OF_ERROR.get(error, "launch_error")
    elif status == "ok" and entry.get("correctness") == 0:
        status = "wrong"

    time_ms, samples_ms = None, tuple[float, ...]()
    if status == "ok":
        samples_ms = times(phases.get("runtimes") or [], owner, unit_ms=_unit_ms(unit))
        if time:
            (time_ms,) = times([time.get("value")], owner, unit_ms=_unit_ms(time.get("unit") or unit))
        elif samples_ms:
            time_ms = statistics.fmean(samples_ms)

    ours = _part(entry, "workbench", dict, owner)
    return Result(
        config=labels(entry["configuration"]),
        status="crashed" if status == "launch_error" and ours.get("status") == "crashed" else status,
        time_ms=time_ms,
        samples_ms=samples_ms,
        shape=labels(_part(ours, "shape", dict, owner)),
        details={
            **metrics({name: each.get("value") for name, each in measured.items() if name not in _OUR_NUMBERS}),
            **{
                name: measured[name]["value"] for name in _OUR_NUMBERS if is_number(measured.get(name, {}).get("value"))
            },
            "message": error,
            "checked": status == "ok" and bool(phases.get("validation")),
            "measured_at": str(entry.get("timestamp") or ""),
            **{name: str(ours[name]) for name in _OUR_TEXTS if name in ours},
            **{name: bool(ours[name]) for name in _OUR_FLAGS if name in ours},
        },
    )


def _part(parent: dict[str, Any], key: str, kind: type, owner: str) -> Any:
    value = parent.get(key) or kind()
    if not isinstance(value, kind):
        raise Malformed(f"the '{key}' of {owner} is not {'a list' if kind is list else 'an object'}")
    return value


def _unit_ms(unit: Any) -> float:
    try:
        return _UNITS_MS[str(unit).strip().lower()]
    except KeyError:
        raise Malformed(f"the time unit {unit!r} is not one of {', '.join(_UNITS_MS)}") from None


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
