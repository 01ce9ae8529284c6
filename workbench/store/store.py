"""A folder of results. Each run appends to a file of its own, so there is nothing to lock or to merge."""

import os
import re
import secrets
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from workbench.devices.environment import environment
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.source import FilePath
from workbench.measuring.problem import Problem
from workbench.measuring.trial import Confirmation, Trial
from workbench.store.records import Record, StoredRun, header_line, read_runs, record_line

DEFAULT_STORE = "results"
"""The results folder that is used unless `store=` names another. It is relative to the working folder."""
SUFFIXES = (".jsonl", ".jsonl.gz")
_SETTLED_NS = 50_000_000
_MOST_NAMED = 10
_LATEST_FILES = 200  # Bounds the time that a search spends reading a large store.


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def store_folder(given: FilePath | None) -> Path | None:
    if given is None:
        return None
    if not isinstance(given, str | os.PathLike):
        raise WorkbenchError(f"store is {given!r}; it must be a folder's path, or None to keep nothing.")
    return Path(given).expanduser().absolute()


class Store:
    """Reads a results folder, parsing each file once. With no folder, it is always empty."""

    def __init__(self, folder: FilePath | None) -> None:
        self.folder = store_folder(folder)
        self._parsed: dict[str, tuple[tuple[int, int], list[StoredRun]]] = {}

    def state(self) -> int | None:
        """Returns a number that changes with the results, or None if they changed too recently to tell."""
        try:
            changed_ns = self.folder.stat().st_mtime_ns if self.folder else 0
        except OSError:
            return 0
        return changed_ns if time.time_ns() - changed_ns > _SETTLED_NS else None

    def family(self, family: str) -> list[StoredRun]:
        """Returns the runs of one source on one device, oldest first. A file is read again only if it changed."""
        return self._runs(lambda names: [name for name in names if family in name])

    def of_kernel(self, kernel: str, *, before: str | None) -> list[StoredRun]:
        """Returns the latest runs of a kernel's name that started `before` a time, under any source and device."""
        pattern = re.compile(rf"{_file_stem(kernel)}-\w+-(\d{{14}})-")
        last = _file_moment(before or "9")

        def latest(names: list[str]) -> list[str]:
            dated = sorted((found[1], name) for name in names if (found := pattern.match(name)) and found[1] <= last)
            return [name for _, name in dated[-_LATEST_FILES:]]

        runs = self._runs(latest)
        return [run for run in runs if run.problem.kernel == kernel and (before is None or run.started < before)]

    def _runs(self, choose: Callable[[list[str]], list[str]]) -> list[StoredRun]:
        if self.folder is None:
            return []
        try:
            names = choose([name for name in os.listdir(self.folder) if name.endswith(SUFFIXES)])  # noqa: PTH208
            names = [name for name in names if name[0] != "." and (self.folder / name).is_file()]
            for name in names:
                status = (self.folder / name).stat()
                stamp = (status.st_size, status.st_mtime_ns)
                if name not in self._parsed or self._parsed[name][0] != stamp:
                    damage: list[str] = []
                    self._parsed[name] = (stamp, read_runs(self.folder / name, damage))
                    _warn(damage)
        except FileNotFoundError:
            return []
        except OSError as error:
            raise WorkbenchError(f"Can't read the store '{self.folder}': {error.strerror}.") from None
        return sorted((run for name in names for run in self._parsed[name][1]), key=lambda run: run.started)


def _file_stem(kernel: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "_", kernel)[:60]


def _file_moment(started: str) -> str:
    return re.sub(r"\D", "", started)[:14]


def open_store(folder: FilePath | None) -> Store:
    """Returns the same `Store` for the same folder, so that its files aren't parsed again."""
    return _kept_store(store_folder(folder))


_kept_store = lru_cache(maxsize=8)(Store)


def read_all(path: Path) -> list[StoredRun]:
    """Returns the runs in a file or under a folder, oldest first. Damage warns, or raises if nothing is left."""
    if not path.exists():
        raise WorkbenchError(f"There are no results at '{path}': it does not exist.")
    files = [path]
    if path.is_dir():
        # Hidden names are editors' checkpoints and macOS's resource forks.
        found = (file for suffix in SUFFIXES for file in path.rglob(f"*{suffix}"))
        files = sorted(file for file in found if not any(part[0] == "." for part in file.relative_to(path).parts))
    damage: list[str] = []
    runs = [run for file in files if not file.is_dir() for run in read_runs(file, damage)]
    if damage and not any(run.trials or run.tables for run in runs):
        raise WorkbenchError(_summary(damage))
    _warn(damage)
    return sorted(runs, key=lambda run: run.started)


def _warn(damage: list[str]) -> None:
    if damage:
        warnings.warn(f"{_summary(damage)} The rest of the store is used.", stacklevel=4)


def _summary(damage: list[str]) -> str:
    more = len(damage) - _MOST_NAMED
    return " ".join([*damage[:_MOST_NAMED], *([f"{more} more parts are damaged."] if more > 0 else [])])


class Journal:
    """Looks up what earlier runs stored for a problem, and appends this run's records to a file of its own."""

    def __init__(self, store: Store, problem: Problem, measured_in: dict[str, Any] | None = None) -> None:
        self.run = StoredRun(problem, timestamp(), measured_in or environment())
        self.run_id = secrets.token_hex(4)
        self.trials: dict[str, Trial] = {}
        self.confirmations: dict[str, Confirmation] = {}
        self.environments: dict[str, dict[str, Any]] = {self.run_id: self.run.environment}
        self._folder = store.folder
        self._file: Path | None = None
        self._recorded: dict[str, Record] = {}
        for run in store.family(problem.family) if problem.family else ():
            for trial in run.trials:
                self.trials[trial.key] = trial
                self.environments.setdefault(trial.run_id, run.environment)
            self.confirmations |= {each.key: each for each in run.confirmations}
            if run.problem.key == problem.key:
                self._recorded |= {each.key: each for each in run.trials}
                self._recorded |= {each.key: each for each in run.confirmations}

    def configs_tried(self) -> list[dict[str, Any]]:
        return [record.config for record in self._recorded.values() if isinstance(record, Trial)]

    def keep(self, record: Trial | Confirmation) -> None:
        """Appends what the store doesn't yet hold under this problem's labels."""
        if self._recorded.get(record.key) != record:
            self.append(record)
            self._recorded[record.key] = record

    def append(self, record: Record) -> None:
        if self._folder is None:
            return
        line = record_line(record)
        try:
            if self._file is None:
                self._folder.mkdir(parents=True, exist_ok=True)
                self._file = self._folder / self._file_name()
                line = header_line(self.run) + line
            with self._file.open("ab") as file:
                file.write(line)
            with suppress(PermissionError):
                os.utime(self._folder)  # for `Store.state`
        except OSError as error:
            raise WorkbenchError(
                f"Can't write to the store '{self._folder}': {error.strerror}. What it already holds is safe. "
                "Make room there, or choose another folder with store=."
            ) from None

    def _file_name(self) -> str:
        name, moment = _file_stem(self.run.problem.kernel), _file_moment(self.run.started)
        return "-".join(filter(None, [name, self.run.problem.family, moment, self.run_id])) + ".jsonl"
