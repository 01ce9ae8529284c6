"""The store's file format, which docs/store.md describes: JSON Lines, each run starting with a header."""

import gzip
import json
import math
import zlib
from collections.abc import Iterable
from dataclasses import MISSING, Field, asdict, dataclass, field, fields, replace
from itertools import chain
from pathlib import Path
from typing import Any

from workbench.measuring.problem import Problem, plain_labels
from workbench.measuring.trial import Confirmation, Trial
from workbench.store.decoding import decode

FORMAT = "kernel-workbench"
VERSION = 2


@dataclass(frozen=True)
class Table:
    """Rows of any kind, such as a study's comparisons. They are kept to be shown, never reused."""

    name: str
    rows: list[dict[str, Any]]
    attrs: dict[str, Any]
    columns: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The type of each column, in order."""


@dataclass(eq=False)
class StoredRun:
    """One run as a file holds it: its header, and the records that follow."""

    problem: Problem
    started: str
    environment: dict[str, Any]
    trials: list[Trial] = field(default_factory=list)
    confirmations: list[Confirmation] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)

    def add(self, record: "Record") -> None:
        getattr(self, f"{type(record).__name__.lower()}s").append(record)


@dataclass(frozen=True)
class _Version:
    format: str
    version: int


Record = Trial | Confirmation | Table
_RECORD_TYPES: dict[str, Any] = {"trial": Trial, "confirmation": Confirmation, "table": Table}


def header_line(run: StoredRun) -> bytes:
    header = {"type": "run", "format": FORMAT, "version": VERSION, "started": run.started}
    return _line(header | {"problem": _fields(run.problem), "environment": run.environment})


def record_line(record: Record) -> bytes:
    return _line({"type": type(record).__name__.lower(), **_fields(record)})


def _fields(record: Record | Problem) -> dict[str, Any]:
    values = ((each, getattr(record, each.name)) for each in fields(record))
    return {each.name: value for each, value in values if value != _default(each)}


def _default(described: Field[Any]) -> object:
    return described.default if described.default_factory is MISSING else described.default_factory()


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record, separators=(",", ":"), default=asdict).encode() + b"\n"


def read_runs(path: Path, damage: list[str]) -> list[StoredRun]:
    """Returns all that can be read of a file, and adds a sentence to `damage` for each part that can't.

    A last line that was cut short, as by a killed process, is skipped without one.
    """
    runs: list[StoredRun] = []
    current: StoredRun | None = None
    torn = ""
    orphaned = False  # whether these lines follow a header that couldn't be read
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig", errors="replace") as lines:
            for number, line in enumerate(lines, start=1):
                if not line.strip():
                    continue
                damage += [torn] if torn else []
                torn = ""
                try:
                    record = _parsed(line)
                    if isinstance(record, StoredRun):
                        runs.append(current := record)
                        orphaned = False
                    elif current and record:
                        current.add(record)
                    elif not current and not orphaned:
                        raise ValueError("no header comes before it")
                except ValueError as error:
                    is_header = '"type":"run"' in line.replace(" ", "") or '"problem"' in line
                    lost = " The run that it starts is left out." if is_header else ""
                    sentence = f"Line {number} of '{path}' is not a workbench record: {error}.{lost}"
                    if isinstance(error, _NotJson) and _may_be_torn(line, first=not runs):
                        torn = sentence
                    elif not orphaned or FORMAT in line:
                        damage.append(sentence)
                    if is_header or not current:
                        current, orphaned = None, True
                    else:  # the line may have overruled an earlier one, such as by finding a trial wrong
                        current.trials = [each for each in current.trials if f'"{each.key}"' not in line[:80]]
    except (OSError, EOFError, zlib.error) as error:
        damage.append(f"Can't read '{path}': {getattr(error, 'strerror', None) or error}.")
    return runs


class _NotJson(ValueError):
    pass


def _may_be_torn(line: str, *, first: bool) -> bool:
    """Whether a line looks cut short. An editor may have added its newline, but not its closing braces."""
    if first:
        return line.startswith(('{"type":'[: len(line.rstrip())], "\0"))
    return not line.endswith("\n") or line.count("{") > line.count("}")


def _parsed(line: str) -> StoredRun | Record | None:
    """Returns what a line holds, or None for a type that a later release added. Raises `ValueError`."""
    try:
        values = json.loads(line)
    except (ValueError, RecursionError):
        raise _NotJson("it is not JSON") from None
    if not isinstance(values, dict) or not isinstance(values.get("type"), str):
        raise ValueError("it has no 'type'")
    if values["type"] == "run":
        header = decode(_Version, values)
        if header.format != FORMAT:
            raise ValueError(f"its format is not {FORMAT}")
        if header.version > VERSION:
            raise ValueError(
                f"a newer kernel-workbench wrote it, in format version {header.version}, and this one reads up to "
                f"version {VERSION}. Upgrade to open it"
            )
        run = decode(StoredRun, {name: values[name] for name in ("problem", "started", "environment") & values.keys()})
        run.problem = replace(run.problem, shape=plain_labels(run.problem.shape))
        return run
    if values["type"] not in _RECORD_TYPES and "config" in values and "status" in values:
        raise ValueError(f"it looks like a trial, but its type is {values['type']!r}")
    record = decode(_RECORD_TYPES[values["type"]], values) if values["type"] in _RECORD_TYPES else None
    if isinstance(record, Trial):
        _require_times(record.samples_ms)
        if any(isinstance(value, list | dict) for value in record.config.values()):
            raise ValueError("a value in its 'config' is not a number or text")
    elif isinstance(record, Confirmation):
        _require_times(chain.from_iterable(record.samples_ms.values()))
        if record.samples_ms and record.best not in record.samples_ms:
            raise ValueError("its 'best' has no samples")
    return record


def _require_times(times_ms: Iterable[float]) -> None:
    if not all(0 <= each < math.inf for each in times_ms):
        raise ValueError("one of its times is negative or not finite")
