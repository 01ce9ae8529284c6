"""Reads and writes a capture's files. They may come from anywhere, so all that is read is checked.

capture.json            the format's version, and how the application was run
processes/PID.jsonl     a process's devices and distinct launches, and the chunks that hold their memory
processes/PID.times     for every launch, its id and its nanoseconds, as two little-endian 64-bit numbers
data/HASH               up to 1 MiB of memory, named by its XXH64
builds/HASH.json        a program as the application gave it, until it has become the two files below
programs/HASH.cl, .json its text with the headers pasted in; its options and its kernels' signatures
changes/*.json          what `apply` applies
"""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xxhash

from workbench.capture.records import (
    CHUNK_BYTES,
    FORMAT,
    VERSION,
    ChangedRecord,
    DeviceRecord,
    LaunchRecord,
    LeftOutRecord,
    Manifest,
    MemoryRecord,
)
from workbench.kernel.documents import MAX_DOCUMENT_BYTES, parse_json
from workbench.kernel.errors import WorkbenchError
from workbench.store.decoding import decode

MANIFEST = "capture.json"
_RECORDS = {
    "device": DeviceRecord,
    "launch": LaunchRecord,
    "memory": MemoryRecord,
    "left_out": LeftOutRecord,
    "changed": ChangedRecord,
}
_TIME = np.dtype([("id", "<u8"), ("ns", "<u8")])

_Record = TypeVar("_Record")


def damaged(file: Path, how: object) -> WorkbenchError:
    return WorkbenchError(f"The capture's file '{file}' is damaged: {how}. Copy it or capture again.")


def read_bytes(file: Path, most: int = MAX_DOCUMENT_BYTES) -> bytes:
    if not file.is_file():
        raise damaged(file, "it is missing, or not a plain file")
    if file.stat().st_size > most:
        raise damaged(file, f"it is larger than {most:,} bytes")
    return file.read_bytes()


def read_text(file: Path) -> str:
    """A source need not be UTF-8, so other bytes are kept."""
    return read_bytes(file).decode("utf-8-sig", "surrogateescape")


def read_record(kind: type[_Record], file: Path) -> _Record:
    try:
        return decode(kind, parse_json(read_text(file), file))
    except ValueError as error:
        raise damaged(file, error) from None


def write_record(record: Any, file: Path) -> None:
    """The file appears complete or not at all."""
    file.parent.mkdir(exist_ok=True)
    partial = file.with_name(f"{file.name}.{os.getpid()}.partial")
    partial.unlink(missing_ok=True)
    partial.write_text(json.dumps(asdict(record), indent=1), encoding="utf-8")
    partial.replace(file)


def is_capture(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def read_manifest(folder: Path) -> Manifest:
    if not is_capture(folder):
        raise WorkbenchError(f"'{folder}' is not a capture: it has no {MANIFEST}. Make one with `workbench capture`.")
    header = parse_json(read_text(folder / MANIFEST), folder / MANIFEST)
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise WorkbenchError(f"'{folder}' is not a capture: its {MANIFEST} is some other program's.")
    if header.get("version") != VERSION:
        raise WorkbenchError(
            f"'{folder}' is a capture of version {header.get('version')!r:.20}, and this workbench reads version "
            f"{VERSION}. Upgrade it."
        )
    return read_record(Manifest, folder / MANIFEST)


def read_memory(folder: Path, chunks: tuple[str, ...], nbytes: int) -> np.ndarray:
    """Joins chunks into a region's bytes."""
    if nbytes > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2:
        raise WorkbenchError(f"The launch has a buffer of {nbytes:,} bytes, over half of this machine's memory.")
    memory = np.empty(nbytes, np.uint8)
    for name, start in zip(chunks, range(0, nbytes, CHUNK_BYTES), strict=True):
        place, content = memory[start : start + CHUNK_BYTES], read_bytes(folder / "data" / name, CHUNK_BYTES)
        if len(content) != place.size or xxhash.xxh64_hexdigest(content) != name:
            raise damaged(folder / "data" / name, "its content is not what was captured")
        place[:] = np.frombuffer(content, np.uint8)
    return memory


@dataclass
class Log:
    """What all of an application's processes logged, by the id of each launch or device."""

    devices: dict[str, DeviceRecord] = field(default_factory=dict)
    launches: dict[str, LaunchRecord] = field(default_factory=dict)
    memory: dict[str, MemoryRecord] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    change_errors: dict[str, int] = field(default_factory=dict)
    """OpenCL's error code for each launch that had a change: 0 if the change was applied."""
    times: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The columns `launches`, `total_ms` and `median_ms`, with a row for each launch, the costliest first."""

    @classmethod
    def read(cls, folder: Path) -> "Log":
        log = cls()
        for file in sorted(folder.glob("processes/*.jsonl")):
            log._read_records(file)
        log._read_times(folder)
        return log

    def _read_records(self, file: Path) -> None:
        # A last line without its end is one that a crash or a full disk cut short.
        for number, line in enumerate(read_text(file).split("\n")[:-1], start=1):
            try:
                if line.strip():
                    values = json.loads(line)
                    if not isinstance(values, dict) or str(values.get("record")) not in _RECORDS:
                        raise ValueError("it is no known record")
                    self._add(decode(_RECORDS[values["record"]], values))
            except (ValueError, RecursionError) as error:
                raise damaged(file, f"in line {number}, {error}") from None

    def _add(self, record: Any) -> None:
        match record:
            case DeviceRecord():
                self.devices[record.id] = record
            case LaunchRecord():
                if record.device not in self.devices:
                    raise ValueError("it names a device that the log doesn't describe")
                if self.launches.setdefault(record.id, record) != record:
                    raise ValueError("it has the id of another launch")
            case MemoryRecord() if launch := self.launches.get(record.id):
                counts = [-(-launch.region_bytes(at) // CHUNK_BYTES) for at in range(len(launch.arguments))]
                if not counts == list(map(len, record.before)) == list(map(len, record.after)):
                    raise ValueError("its memory doesn't fit the launch's arguments")
                self.memory[record.id] = record
            case LeftOutRecord():
                self.left_out.setdefault(record.id, record.cause)
            case ChangedRecord():
                self.change_errors[record.id] = self.change_errors.get(record.id) or record.error

    def _read_times(self, folder: Path) -> None:
        contents = [read_bytes(file, 1 << 33) for file in folder.glob("processes/*.times")]
        times = np.concatenate([np.frombuffer(each, _TIME, len(each) // _TIME.itemsize) for each in [b"", *contents]])
        groups = pd.Series(times["ns"] / 1e6).groupby(times["id"])
        table = groups.agg(launches="size", total_ms="sum", median_ms="median").rename(index="{:016x}".format)
        table = table.reindex(list(self.launches)).fillna({"launches": 0, "total_ms": 0.0}).astype({"launches": int})
        self.times = table.sort_values("total_ms", ascending=False, kind="stable")
