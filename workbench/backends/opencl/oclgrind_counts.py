"""Oclgrind as a profiler: its counts of instructions, and the addresses that work-items access."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from workbench.backends.nvidia.occupancy import WARP
from workbench.backends.opencl.oclgrind import Oclgrind
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.plan import Job, Role, Slot

# While it is set, only the first and the last work-group of a launch run.
QUICK_VARIABLE = "OCLGRIND_QUICK"
SECTOR_BYTES = 32
_TRACED_ACCESSES = 10_000
_MOST_LOCAL_BYTES = 4 << 20  # CPU runtimes allow far more than GPUs
_COUNT = re.compile(r"^ +(\d[\d,.' \xa0\u202f]*) - (.*)", re.MULTILINE)
# The accesses inside built-in functions aren't among the loads and stores.
_COUNTED = {
    "vload_calls": r"call _Z\d+vload",
    "vstore_calls": r"call _Z\d+vstore",
    "atomic_calls": r"call _Z\d+atom",
    "barriers": r"call _Z\d+(work_group_)?barrier",
    "float_operations": r"f(add|sub|mul|div|neg)|call (llvm\.fmuladd|_Z3(mad|fma))",
    "other_calls": r"call _Z(?!\d+get_)",
}
_STRAY = re.compile(
    r"^Invalid (read|write) of size (\d+) at global memory address 0x(\w+)\n\tKernel: (\S+)\n"
    r"\tEntity: Global\S+ Local\((\d+),(\d+),(\d+)\) Group\(0,0,0\)\n\t(.*)\n\t(?:At line (\d+))?",
    re.MULTILINE,
)
_Access = tuple[int, int]
"""An address and a size."""


class OclgrindCounts(Oclgrind):
    """Counts the instructions of LLVM's intermediate code, among which are the loads and stores."""

    _check = "OCLGRIND_INST_COUNTS"

    def environment(self, log: Path) -> dict[str, str]:
        own = {QUICK_VARIABLE: "1", "OCLGRIND_NUM_THREADS": "1", "OCLGRIND_MAX_ERRORS": str(_TRACED_ACCESSES)}
        return super().environment(log) | own | {"OCLGRIND_LOCAL_MEM_SIZE": str(_MOST_LOCAL_BYTES)}

    def adapt_job(self, job: Job) -> Job:
        flags = tuple(flag for flag in job.build.flags if not flag.startswith("-cl-std="))
        build = replace(job.build, flags=flags, defines=tuple((dict(job.build.defines) | dict(self._defines)).items()))
        # Left to itself, Oclgrind would choose work-groups of one item.
        calls = (replace(call, local_size=call.local_size or _a_warp(call.global_size)) for call in job.plan.calls)
        return replace(job, build=build, plan=replace(job.plan, build_key=build.key, calls=tuple(calls)))

    def counts(self, printed: str) -> dict[str, float]:
        """Adds up the tables that Oclgrind prints after each launch. Raises `WorkbenchError` if there are none."""
        counts: Counter[str] = Counter()
        for count, what in _COUNT.findall(printed):
            times = int(re.sub(r"\D", "", count))
            counts["instructions"] += times
            if access := re.match(r"(load|store) (\w+) \((.*) bytes", what):
                counts[f"{access[2]}_{access[1]}s"] += times
                counts[f"{access[2]}_{access[1]}_bytes"] += int(re.sub(r"\D", "", access[3]))
            elif name := next((name for name, pattern in _COUNTED.items() if re.match(pattern, what)), None):
                counts[name] += times
        if not counts:
            raise WorkbenchError("Oclgrind can't simulate this kernel: it ran no instruction.")
        return dict(counts)


def _a_warp(global_size: tuple[int, ...]) -> tuple[int, ...]:
    return max(size for size in range(1, WARP + 1) if global_size[0] % size == 0), *(1 for _ in global_size[1:])


def for_tracing(job: Job) -> Job:
    """Shrinks the buffers to a byte, so that Oclgrind logs every access as a stray one, with its address.

    What is loaded is then meaningless. So inputs that may hold indices stay as they are, and go untraced.
    """

    def shrunk(slot: Slot) -> Slot:
        may_index = slot.content and slot.dtype.kind in "iu" and slot.dtype.itemsize >= 4
        if slot.image or may_index or not (slot.in_buffer or slot.place):
            return slot
        return Slot(slot.name, Role.SCRATCH, np.dtype(np.uint8), (1,))

    return replace(job, plan=replace(job.plan, slots=tuple(map(shrunk, job.plan.slots))))


def coalescing(log: str, job: Job) -> dict[str, float]:
    """Reads a traced job's log, and says how the first 32 work-items of each launch use memory.

    For loads and for stores: `efficiency_pct` is the share of the bytes that they use in the 32-byte sectors that they
    touch together, and `own_efficiency_pct` that in the sectors that each touches over time. `sectors` are those
    touched together, in `requests`, and `line` is the source line that wastes the most.
    """
    sizes = {call.entry: (*(call.local_size or ()), 1, 1) for call in job.plan.calls}
    together: dict[tuple[str, ...], dict[tuple[object, ...], list[_Access]]] = defaultdict(lambda: defaultdict(list))
    alone: dict[str, dict[tuple[str, int], list[_Access]]] = defaultdict(lambda: defaultdict(list))
    turns: Counter[tuple[object, ...]] = Counter()
    for kind, size, address, entry, x, y, z, instruction, line in _STRAY.findall(log):
        item = int(x) + sizes[entry][0] * (int(y) + sizes[entry][1] * int(z))
        if item < WARP:
            turns[entry, instruction, item] += 1
            access, kind = (int(address, 16), int(size)), "load" if kind == "read" else "store"
            together[kind, line][entry, instruction, turns[entry, instruction, item]].append(access)
            alone[kind][entry, item].append(access)
    values: dict[str, float] = {}
    for kind in alone:
        # A request of one work-item says nothing about its neighbours, whose turn may have come after the log ended.
        by_line = {
            line: [each for each in own.values() if len(each) > 1] for (of, line), own in together.items() if of == kind
        }
        if requests := [each for own in by_line.values() for each in own]:
            sectors, used = _use(requests)
            worst = max(by_line, key=lambda line: np.subtract(*_use(by_line[line])))
            values |= {f"{kind}_requests": len(requests), f"{kind}_sectors": sectors}
            values |= {f"{kind}_efficiency_pct": 100 * used / sectors} | ({f"{kind}_line": int(worst)} if worst else {})
            values[f"{kind}_own_efficiency_pct"] = 100 / np.divide(*_use(alone[kind].values())).item()
    return values


def _use(groups: Iterable[list[_Access]]) -> tuple[int, float]:
    """The sectors that each group of accesses touches, and how many sectors their distinct bytes would fill."""
    sectors, used = 0, 0
    for accesses in groups:
        touched = {byte for address, size in accesses for byte in range(address, address + size)}
        sectors, used = sectors + len({byte // SECTOR_BYTES for byte in touched}), used + len(touched)
    return sectors, used / SECTOR_BYTES
