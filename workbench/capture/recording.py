"""Fills a capture's folder by running an application, without losing an earlier capture to a run that fails."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from workbench.capture import running
from workbench.capture.folder import MANIFEST, Log, is_capture, read_manifest, write_record
from workbench.capture.programs import complete_programs
from workbench.capture.records import Manifest
from workbench.capture.summary import NO_LAUNCHES
from workbench.kernel.errors import WorkbenchError

# All that a new capture replaces. Changes stay: each applies only to a launch that is the same as before.
_REPLACED = (MANIFEST, "stored", "processes", "data", "builds", "programs")
_EARLIER = "earlier"
_COUNTER_BYTES = 16  # `stored` in the interposer's folder.h
_DISK_LEFT_FREE = 1 << 30


class NothingCaptured(WorkbenchError):
    """The application launched nothing, so an earlier capture was not replaced."""

    def __init__(self, folder: Path, exit_status: int) -> None:
        super().__init__(f"{NO_LAUNCHES} Its exit status was {exit_status}. '{folder}' keeps its earlier capture.")
        self.exit_status = exit_status


def record(command: list[str], variables: Mapping[str, str], folder: Path, manifest: Manifest) -> running.Ending:
    with _claimed(folder):
        earlier = folder / _EARLIER
        if had_capture := is_capture(folder):
            _remove(earlier)
            _move(folder, earlier)
        free_bytes = shutil.disk_usage(folder).free
        manifest = replace(
            manifest, max_bytes=min(manifest.max_bytes, max(free_bytes // 2, free_bytes - _DISK_LEFT_FREE))
        )
        with ExitStack() as undo:
            if had_capture:
                undo.callback(_remove, earlier)
                undo.callback(_move, earlier, folder)
            for name in ("data", "builds"):
                (folder / name).mkdir()
            (folder / "stored").write_bytes(bytes(_COUNTER_BYTES))
            write_record(manifest, folder / MANIFEST)
            settings = {"kernels": manifest.kernel, "max_bytes": manifest.max_bytes}
            ending = running.run(command, variables, folder, quiet=False, **settings)
            log = Log.read(folder)
            if had_capture and not log.launches and any(earlier.glob("processes/*")):
                raise NothingCaptured(folder, ending.exit_status)
            undo.pop_all()
        _remove(earlier)
        complete_programs(folder, log)
        write_record(replace(manifest, exit_status=ending.exit_status), folder / MANIFEST)
        return ending


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """Makes the folder, private since it will hold the application's data, and keeps other captures out of it."""
    if folder.exists() and not (folder.is_dir() and (is_capture(folder) or not any(folder.iterdir()))):
        raise WorkbenchError(f"'{folder}' exists and is not a capture. Name a new or an empty folder.")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise WorkbenchError(f"Another capture is being written to '{folder}'.") from None
        if is_capture(folder):
            read_manifest(folder)
        else:
            (folder / ".gitignore").write_text("*\n")
        yield
    finally:
        os.close(descriptor)


def _move(source: Path, target: Path) -> None:
    target.mkdir(exist_ok=True)
    for name in _REPLACED:
        _remove(target / name)
        if os.path.lexists(source / name):
            (source / name).rename(target / name)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
