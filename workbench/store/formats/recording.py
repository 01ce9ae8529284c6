"""One result from another tuner's file, and the conversions that every reader of such files needs."""

import json
import math
import re
from dataclasses import dataclass, field
from typing import Any

from workbench.kernel.columns import COLUMNS
from workbench.measuring.trial import Status

# Kernel Tuner writes these names in place of a time, in its caches and in its T4 files.
STATUS_OF_ERROR: dict[str, Status] = {
    "InvalidConfig": "unsupported",
    "CompilationFailedConfig": "build_error",
    "RuntimeFailedConfig": "launch_error",
}
_OUR_METRICS = {"GB/s": "gb_per_s", "GFLOP/s": "gflop_per_s"}
_UNITS_MS = {
    **dict.fromkeys(["s", "sec", "second", "seconds"], 1e3),
    **dict.fromkeys(["ms", "millisecond", "milliseconds", "miliseconds"], 1.0),  # Published T4 files have one "l".
    **dict.fromkeys(["us", "\N{GREEK SMALL LETTER MU}s", "microsecond", "microseconds"], 1e-3),
    **dict.fromkeys(["ns", "nanosecond", "nanoseconds"], 1e-6),
}


class Malformed(Exception):
    """A file of a known format with something wrong inside. The reader adds the file's name."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """One configuration's result. `details` holds further columns: the kernel, the device, the file's own metrics."""

    config: dict[str, Any]
    status: Status
    time_ms: float | None
    samples_ms: tuple[float, ...]
    shape: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)


def labels(values: dict[str, Any]) -> dict[str, Any]:
    """Adapts a configuration or a shape to a frame: renames what clashes with a column, and turns lists into text."""
    return {
        _own_name(name): value if isinstance(value, int | float | str) else json.dumps(value)
        for name, value in values.items()
    }


def metrics(values: dict[str, Any]) -> dict[str, float]:
    return {_OUR_METRICS.get(name) or _own_name(name): value for name, value in values.items() if is_number(value)}


def times(values: Any, owner: str, *, unit_ms: float = 1.0) -> tuple[float, ...]:
    if not isinstance(values, list):
        raise Malformed(f"the times of {owner} are not a list")
    for value in values:
        if not is_number(value) or value < 0:
            raise Malformed(f"{owner} has {repr(value)[:40]} for a time")
    return tuple(value * unit_ms for value in values)


def is_time_unit(unit: Any) -> bool:
    return str(unit).strip().casefold() in _UNITS_MS


def unit_in_ms(unit: Any) -> float:
    """Returns the milliseconds in one `unit`."""
    if not is_time_unit(unit):
        raise Malformed(f"the time unit {unit!r} is not seconds, milliseconds, microseconds or nanoseconds")
    return _UNITS_MS[str(unit).strip().casefold()]


def part(parent: Any, key: str, kind: type, owner: str) -> Any:
    """Returns the list or dict under `key`, which is empty if there is none."""
    if not isinstance(parent, dict):
        raise Malformed(f"{owner} is not an object")
    value = parent.get(key) or kind()
    if not isinstance(value, kind):
        raise Malformed(f"the '{key}' of {owner} is not {'a list' if kind is list else 'an object'}")
    return value


def number_in(value: Any) -> Any:
    """Returns the number that a string spells, as KTT and CLBlast write numbers. Any other value is unchanged."""
    if isinstance(value, str) and re.fullmatch(r"-?(0|[1-9]\d{0,18})(\.\d+)?", value, re.ASCII):
        return float(value) if "." in value else int(value)
    return value


def is_number(value: Any) -> bool:
    return (type(value) is float and math.isfinite(value)) or (type(value) is int and abs(value) < 1 << 63)


def _own_name(name: str) -> str:
    return f"{name}_" if name in COLUMNS else name
