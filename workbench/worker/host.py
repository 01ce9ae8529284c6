"""The processor that the worker runs on."""

import os
import platform
import re
from pathlib import Path

from workbench.model.device import Device
from workbench.worker.compiler import find_compiler

_FEWEST_EVICTION_BYTES = 64 << 20
_MOST_EVICTION_BYTES = 1 << 30


def native_devices() -> list[Device]:
    compiler = find_compiler()
    if compiler is None:
        return []
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    # Arm kernels give no model name.
    model = facts.get("model name") or f"{platform.machine()} part {facts.get('CPU part', 'unknown')}"
    device = Device(
        name=f"{model.strip()} (native)",
        kind="native",
        driver=compiler.version,
        vendor=facts.get("vendor_id", facts.get("CPU implementer", "")),
        compute_units=len(os.sched_getaffinity(0)),
        cache_bytes=last_level_cache_bytes(),
        max_buffer_bytes=max_buffer_bytes(),
        features=frozenset(facts.get("flags", facts.get("Features", "")).split()),
    )
    return [device]


def max_buffer_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2


def last_level_cache_bytes() -> int:
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return max((int(size.read_text().strip().removesuffix("K")) << 10 for size in sizes), default=0)


def eviction_bytes() -> int:
    """Enough to flush the caches, which don't simply drop their oldest lines. A few cores can have one each."""
    caches = Path("/sys/devices/system/cpu").glob("cpu*/cache/index3/shared_cpu_list")
    count = len({sharers.read_text() for sharers in caches}) or 1
    return min(max(3 * count * last_level_cache_bytes(), _FEWEST_EVICTION_BYTES), _MOST_EVICTION_BYTES)
