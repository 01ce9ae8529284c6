"""The memory and caches of the CPU that the worker runs on."""

import os
from pathlib import Path

_FEWEST_EVICTION_BYTES = 64 << 20
_MOST_EVICTION_BYTES = 1 << 30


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
