"""The store's file format, which docs/store.md describes: JSON Lines, each run starting with a header."""

import gzip
import json
import zlib
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any

from workbench.kernel.errors import WorkbenchError
from workbench.measuring.problem import Problem, plain_labels
from workbench.measuring.trial import Confirmation, Trial

FORMAT = "kernel-workbench"
VERSION = 1


@dataclass(frozen=True)
class Table:
    """Rows of any kind, such as a study's comparisons. They are kept to be shown, never reused."""

    name: str
    rows: list[dict[str, Any]]
    attrs: dict[str, Any]


@dataclass(eq=False)
class StoredRun:
    problem: Problem
    started: str
    environment: dict[str, Any]
    trials: list[Trial] = field(default_factory=list)
    confirmations: list[Confirmation] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)


Record = Trial | Confirmation | Table


def header_line(run: StoredRun) -> bytes:
    header = {"type": "run", "format": FORMAT, "version": VERSION, "started": run.started}
    return _line(header | {"problem": _fields(run.problem), "environment": run.environment})


def record_line(record: Record) -> bytes:
    return _line({"type": type(record).__name__.lower(), **_fields(record)})


def _fields(record: Record | Problem) -> dict[str, Any]:
    values = ((each, getattr(record, each.name)) for each in fields(record))
    return {each.name: value for each, value in values if each.default is MISSING or value != each.default}


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"


def read_runs(path: Path) -> list[StoredRun]:
    """A last line that was cut short is passed over. Damage anywhere else is an error."""
    runs: list[StoredRun] = []
    torn_at = None
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig", errors="replace") as lines:
            for number, line in enumerate(lines, start=1):
                if not line.strip():
                    continue
                if torn_at:
                    raise WorkbenchError(_not_json(torn_at, path))
                try:
                    _add(json.loads(line), runs, path)
                except json.JSONDecodeError:
                    if not _may_be_torn(line, first=not runs):
                        raise WorkbenchError(_not_json(number, path)) from None
                    torn_at = number
                except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
                    raise WorkbenchError(f"Line {number} of '{path}' is not a workbench record ({error!r}).") from None
    except (OSError, EOFError, zlib.error) as error:
        raise WorkbenchError(f"Can't read '{path}': {getattr(error, 'strerror', None) or error}.") from None
    return runs


def _may_be_torn(line: str, *, first: bool) -> bool:
    """An editor may have added a newline to a torn line, but not the braces that close it."""
    if first:
        return line.startswith(('{"type":'[: len(line.rstrip())], "\0"))
    return not line.endswith("\n") or line.count("{") > line.count("}")


def _not_json(number: int, path: Path) -> str:
    return f"Line {number} of '{path}' is not JSON, so it is not a workbench record. Mend or delete that line."


def _add(record: dict[str, Any], runs: list[StoredRun], path: Path) -> None:
    if record.get("format") == FORMAT and record["version"] > VERSION:
        raise WorkbenchError(
            f"'{path}' was written by a newer kernel-workbench, in format version {record['version']}; "
            f"this one reads up to version {VERSION}. Upgrade to open it."
        )
    match record.pop("type"):
        case "run":
            problem = record["problem"] | {"shape": plain_labels(record["problem"]["shape"])}
            runs.append(StoredRun(Problem(**problem), record["started"], record["environment"]))
        case "trial":
            record["samples_ms"] = tuple(map(float, record.get("samples_ms", ())))
            runs[-1].trials.append(Trial(**record))
        case "confirmation":
            record["samples_ms"] = {trial: tuple(times) for trial, times in record["samples_ms"].items()}
            record["ties"], record["unresolved"] = tuple(record["ties"]), tuple(record.get("unresolved", ()))
            runs[-1].confirmations.append(Confirmation(**record))
        case "table":
            runs[-1].tables.append(Table(**record))
        case other:
            raise ValueError(f"unknown type {other}")
