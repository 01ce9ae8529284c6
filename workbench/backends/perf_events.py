"""Counts what this process's threads do on the CPU, with Linux's `perf_event` counters and each thread's own clock."""

import ctypes
import errno
import os
import platform
import struct
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from workbench.kernel.errors import WorkbenchError

_HARDWARE, _SOFTWARE, _CACHE = 0, 1, 3
_READ_MISSES = 1 << 16
# Each column's type and number, as in linux/perf_event.h.
EVENTS = {
    "cycles": (_HARDWARE, 0),
    "instructions": (_HARDWARE, 1),
    "cache_references": (_HARDWARE, 2),
    "cache_misses": (_HARDWARE, 3),
    "branch_misses": (_HARDWARE, 5),
    "l1_load_misses": (_CACHE, 0 | _READ_MISSES),
    "tlb_load_misses": (_CACHE, 3 | _READ_MISSES),
    "cpu_time_ns": (_SOFTWARE, 1),
    "page_faults": (_SOFTWARE, 2),
}

_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
_ATTRIBUTES = struct.Struct("IIQ16xQQ16x")  # perf_event_attr: type, size, config, read_format and flags
_WITH_TIMES = 1 | 2
_DISABLED, _INHERITED, _USER_CODE_ONLY = 1, 2, 32 | 64
_CLOSE_ON_EXEC = 8
_PRCTL_DISABLE, _PRCTL_ENABLE = 31, 32
_libc = ctypes.CDLL(None, use_errno=True)


class Counter:
    """One event, on every thread. It counts only inside `counting()`. Raises `WorkbenchError` if Linux refuses it."""

    def __init__(self, event: str, closing: ExitStack) -> None:
        kind, number = EVENTS[event]
        attributes = _ATTRIBUTES.pack(
            kind, _ATTRIBUTES.size, number, _WITH_TIMES, _DISABLED | _INHERITED | _USER_CODE_ONLY
        )
        self._descriptors = []
        for thread in _threads():
            arguments = map(ctypes.c_long, (thread, -1, -1, _CLOSE_ON_EXEC))
            descriptor = _libc.syscall(_PERF_EVENT_OPEN.get(platform.machine(), -1), attributes, *arguments)
            if descriptor >= 0:
                closing.callback(os.close, descriptor)
                self._descriptors.append(descriptor)
            elif (code := ctypes.get_errno()) != errno.ESRCH:  # that thread has just ended
                raise WorkbenchError(_refusal(code))

    def total(self) -> int:
        readings = (struct.unpack("QQQ", os.read(descriptor, 24)) for descriptor in self._descriptors)
        count, enabled_ns, running_ns = map(sum, zip(*readings, strict=True))
        if running_ns < enabled_ns:
            raise WorkbenchError("Linux counted only part of the run, as other programs or cores hold the counters.")
        return count


@contextmanager
def counting() -> Iterator[None]:
    _libc.prctl(_PRCTL_ENABLE, 0, 0, 0, 0)
    try:
        yield
    finally:
        _libc.prctl(_PRCTL_DISABLE, 0, 0, 0, 0)


def thread_times_ns() -> dict[int, int]:
    """The CPU time that each thread has used."""
    times = {}
    for thread in _threads():
        with suppress(OSError):
            times[thread] = time.clock_gettime_ns(~thread << 3 | 6)  # Linux's id for a thread's CPU clock
    return times


def _threads() -> list[int]:
    return [int(folder.name) for folder in Path("/proc/self/task").iterdir()]


def _refusal(code: int) -> str:
    if code in (errno.EACCES, errno.EPERM):
        return "perf_event is not allowed here: kernel.perf_event_paranoid is above 2, or a container forbids it."
    if code in (errno.ENOENT, errno.EOPNOTSUPP, errno.EINVAL):
        return "perf_event has no such counter on this CPU. Most virtual machines have no hardware counters."
    return f"perf_event can't be opened: {os.strerror(code)}."
