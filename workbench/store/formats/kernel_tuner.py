"""Reads Kernel Tuner's cache files."""

import json
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

from workbench.store.formats.recording import (
    STATUS_OF_ERROR,
    Malformed,
    Result,
    is_number,
    labels,
    metrics,
    times,
)

_BOOKKEEPING = {
    "time",
    "compile_time",
    "verification_time",
    "benchmark_time",
    "strategy_time",
    "framework_time",
}


def parse_interrupted(text: str) -> Any:
    """Parses a cache that was never closed, without a last line that was cut short. Returns None for other text."""
    if '"tune_params_keys"' in text:
        whole_lines = text.rstrip().rpartition("\n")[0]
        for body, closing in ((text, "}}"), (text, "}"), (whole_lines, "}}")):
            with suppress(ValueError, RecursionError):
                return json.loads(body.rstrip().removesuffix(",") + closing)
    return None


def read_cache(document: dict[str, Any]) -> list[Result]:
    names, entries = document["tune_params_keys"], document.get("cache")
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise Malformed("'tune_params_keys' is not a list of names")
    if not isinstance(entries, dict):
        raise Malformed("it has no 'cache' of entries")
    origin = {
        "kernel": str(document.get("kernel_name") or ""),
        "device": str(document.get("device_name") or ""),
    }
    objective = str(document.get("objective") or "time")
    results = [_result(f"the entry '{key}'", entry, names, origin, objective) for key, entry in entries.items()]
    if objective == "time":
        return results
    # The cache doesn't say whether its objective is to be raised or lowered, so no winner is named.
    return [replace(each, details=each.details | {"best": False}) for each in results]


def _result(owner: str, entry: Any, names: list[str], origin: dict[str, str], objective: str) -> Result:
    for name in names:
        if not isinstance(entry, dict) or name not in entry:
            raise Malformed(f"{owner} has no value for '{name}'")
    others = {name: value for name, value in entry.items() if name not in names}
    # Older files put the error's name under the objective, which need not be the time.
    named = [value for value in others.values() if isinstance(value, str) and value.endswith("Config")]
    error = str(others.get("__error__") or next(iter(named), ""))
    if not error and isinstance(time := others.get("time"), float) and not math.isfinite(time):
        error = f"The recorded time is {time}."
    if not error and objective != "time" and "time" not in others and not is_number(others.get(objective)):
        if objective not in others:
            raise Malformed(f"{owner} has neither a time nor its objective, '{objective}'")
        error = f"The recorded {objective} is {others.get(objective)}."
    untimed = bool(error) or (objective != "time" and others.get("time") is None)
    verified = others.get("verification_time")
    return Result(
        config=labels({name: entry[name] for name in names}),
        status=STATUS_OF_ERROR.get(error, "launch_error") if error else "ok",
        time_ms=None if untimed else times([others.get("time")], owner)[0],
        samples_ms=() if error else times(others.get("times") or [], owner),
        details={
            **metrics({name: value for name, value in others.items() if name not in _BOOKKEEPING}),
            **origin,
            "message": error,
            "checked": not error and is_number(verified) and verified != 0,
            "measured_at": str(others.get("timestamp") or ""),
        },
    )
