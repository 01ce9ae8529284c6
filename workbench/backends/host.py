"""What Linux offers this process: cores, memory, caches and in-memory files."""

import ctypes
import os
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from workbench.kernel.errors import WorkbenchError

_FEWEST_EVICTION_BYTES = 64 << 20
_MOST_EVICTION_BYTES = 1 << 30
_MFD_CLOEXEC = 1
_WATCH_S = 0.15
_IDLE_SHARE = 0.8


def require_linux() -> None:
    """Raises `WorkbenchError` on any other system."""
    if sys.platform != "linux":
        raise WorkbenchError(f"Running kernels needs Linux, not {sys.platform}: use a Linux machine, container or WSL.")


if os.name != "posix":  # there, the modules that start workers can't even be imported
    require_linux()


def cores() -> int:
    """Returns how many threads can run at once: the cores in the affinity mask, within any container's CPU quota."""
    require_linux()
    allowed = len(os.sched_getaffinity(0))
    return min(allowed, cpu_quota() or allowed)


@cache
def cpu_quota(membership: Path = Path("/proc/self/cgroup"), mount: Path = Path("/sys/fs/cgroup")) -> int | None:
    """Returns the tightest CPU quota of this process's cgroup (version 1 or 2) and its parents, if there is one.

    It is rounded down to whole cores, because a process that exceeds it is paused in the middle of a timing.
    """
    quotas = []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        for level in (Path(group), *Path(group).parents):
            folder = mount / ("cpu" if controllers else "") / level.relative_to("/")
            with suppress(OSError, ValueError):  # no such file, or the quota "max"
                quota, period = map(int, " ".join((folder / name).read_text() for name in files).split())
                quotas += [max(1, quota // period)] if quota > 0 else []
    return min(quotas, default=None)


def is_busy() -> bool:
    """Watches the CPU for a moment, and returns whether other work holds a notable part of the cores we may use."""
    allowed = {f"cpu{core}" for core in os.sched_getaffinity(0)}

    def ticks() -> np.ndarray:  # for each core: user, nice, system, idle, iowait, irq, softirq and steal
        rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
        return np.array([row[1:9] for row in rows if row[0] in allowed], float).reshape(-1, 8)

    before = ticks()
    time.sleep(_WATCH_S)
    spent = ticks() - before
    spent = spent[spent.sum(axis=1) > 0]  # some sandboxes count nothing
    idle_cores = (spent[:, 3:5].sum(axis=1) / spent.sum(axis=1)).sum()
    return bool(idle_cores < _IDLE_SHARE * min(cores(), len(spent)))


def memory_file(name: str) -> int:
    """Returns the descriptor of a new in-memory file. It calls libc, as conda-forge's Python lacks os.memfd_create."""
    require_linux()
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def max_buffer_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2


def last_level_cache_bytes() -> int:
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return max((int(size.read_text().strip().removesuffix("K")) << 10 for size in sizes), default=0)


def eviction_bytes() -> int:
    """How much to read to flush the caches: three times all the L3 caches, as they don't evict strictly by age."""
    caches = Path("/sys/devices/system/cpu").glob("cpu*/cache/index3/shared_cpu_list")
    count = len({sharers.read_text() for sharers in caches}) or 1
    return min(max(3 * count * last_level_cache_bytes(), _FEWEST_EVICTION_BYTES), _MOST_EVICTION_BYTES)
