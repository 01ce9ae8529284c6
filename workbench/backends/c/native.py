"""C kernels, compiled for this CPU and called in this process."""

import ctypes
import os
import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from workbench.backends.c.caller import CALLER_NAME
from workbench.backends.c.compiler import find_compiler
from workbench.backends.c.selection import CPP, native_compiler
from workbench.backends.driver import Buffer, Launcher
from workbench.backends.host import cores, eviction_bytes, last_level_cache_bytes, max_buffer_bytes, memory_file
from workbench.backends.host_memory import HostBuffer
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.inspection import Inspection
from workbench.kernel.plan import Build, Built, Plan, Slot
from workbench.kernel.source import Source
from workbench.measuring.trial import Clock, Failure

_FLOAT_MODE_BYTES = 64  # room for a fenv_t


def native_devices() -> list[Device]:
    compiler = find_compiler()
    if compiler is None:
        return []
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    # Linux gives no model name on Arm.
    model = facts.get("model name") or f"{platform.machine()} part {facts.get('CPU part', 'unknown')}"
    device = Device(
        name=f"{model.strip()} (native)",
        kind="native",
        driver=compiler.version,
        language="c",
        vendor=facts.get("vendor_id", facts.get("CPU implementer", "")),
        compute_units=cores(),
        cache_bytes=last_level_cache_bytes(),
        max_buffer_bytes=max_buffer_bytes(),
        features=frozenset(facts.get("flags", facts.get("Features", "")).split()),
    )
    return [device]


class NativeDriver:
    can_repeat = True
    first_launch_grace_s = 0.0

    def __init__(self) -> None:
        self._libraries: dict[str, tuple[ctypes.CDLL, Any]] = {}
        self._last_launched = ""
        self._poison = 0

    def prepare(self) -> None:
        pass

    def build(self, build: Build) -> Built:
        return native_compiler(build.source.language, build.flags).shared_library(build)

    def load(self, build: Build, built: Built) -> None:
        runtime = self._runtime  # kernels link against it as they load
        if build.source.language == CPP:
            with suppress(OSError):
                ctypes.CDLL("libstdc++.so.6", os.RTLD_GLOBAL)
        mode = ctypes.create_string_buffer(_FLOAT_MODE_BYTES)
        self._libraries[build.key] = _open_library(built.binary, os.RTLD_LOCAL), mode
        runtime.wb_take_mode(mode)

    def inspect(self, build: Build, entries: Sequence[str]) -> Inspection:
        compiler = native_compiler(build.source.language, build.flags)
        return compiler.assembly(build, compiler.native_options(build))

    def allocate(self, slot: Slot, guard_bytes: int) -> Buffer:
        return HostBuffer(slot.nbytes, guard_bytes)

    def bind(self, plan: Plan, buffers: Sequence[Buffer | None]) -> Launcher:
        library, mode = self._libraries[plan.build_key]
        caller, on_openmp_threads = getattr(library, CALLER_NAME), getattr(library, "GOMP_parallel", None)
        # A ctypes array keeps the byte strings that it points to alive.
        arguments: Any = (ctypes.c_char_p * len(buffers))()
        for index, (slot, buffer) in enumerate(zip(plan.slots, buffers, strict=True)):
            arguments[index] = cast(HostBuffer, buffer).address if buffer else slot.scalar

        def launch(clock: Clock, repeats: int) -> float:
            poison, self._poison = self._poison, 0
            # OpenMP's threads are woken only when there is something to reset, since that warms them up.
            reset = on_openmp_threads if poison or self._last_launched != plan.build_key else None
            self._last_launched = plan.build_key
            return self._runtime.wb_time_calls(caller, arguments, repeats, mode, poison, reset) / repeats / 1e6

        return launch

    def poison_working_memory(self, byte: int) -> None:
        self._poison = byte

    def evict_caches(self) -> None:
        self._runtime.wb_evict(self._ballast.ctypes.data, self._ballast.size)

    @cached_property
    def _ballast(self) -> np.ndarray:
        return np.ones(eviction_bytes(), np.uint8)

    @cached_property
    def _runtime(self) -> ctypes.CDLL:
        # Kernels are linked against nothing, and find the maths and arithmetic helpers here.
        for library in ("libm.so.6", "libgcc_s.so.1"):
            with suppress(OSError):
                ctypes.CDLL(library, os.RTLD_GLOBAL)
        try:
            source = Source.read(Path(__file__).with_name("runtime.c"))
            built = self.build(Build(source, ("-pthread",), (("WB_CORES", str(cores())),)))
        except Failure as failure:
            raise WorkbenchError(f"The C compiler can't build the thread pool: {failure.message}") from None
        runtime = _open_library(built.binary, os.RTLD_GLOBAL)
        pointer = ctypes.c_void_p
        runtime.wb_time_calls.argtypes = [pointer, pointer, ctypes.c_int64, pointer, ctypes.c_int, pointer]
        runtime.wb_time_calls.restype = ctypes.c_int64
        runtime.wb_evict.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
        return runtime


def _open_library(binary: bytes, mode: int) -> ctypes.CDLL:
    # The descriptor stays open: the loader would take a later library of the same path for this one.
    path = Path(f"/proc/self/fd/{memory_file('kernel')}")
    path.write_bytes(binary)
    try:
        return ctypes.CDLL(str(path), mode)
    except OSError as error:
        raise Failure("build_error", str(error).removeprefix(f"{path}: ")) from None
