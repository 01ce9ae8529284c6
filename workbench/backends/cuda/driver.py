"""Builds, allocates and launches CUDA kernels. Only launching opens a context, so a process that compiles has none."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from cuda.bindings import driver as cu

from workbench.backends.cuda.compiler import compile_module, inspect_module
from workbench.backends.cuda.devices import open_context
from workbench.backends.cuda.entries import CudaBuilt, constant_slots, passed_slots
from workbench.backends.cuda.errors import checked
from workbench.backends.cuda.memory import CudaBuffer
from workbench.backends.cuda.module import DEFAULT_STREAM, Module
from workbench.backends.cuda.support import Support
from workbench.backends.driver import Buffer, Launcher
from workbench.kernel.device import Device
from workbench.kernel.inspection import Inspection
from workbench.kernel.plan import Build, Built, Plan, Role, Slot
from workbench.measuring.trial import Clock, Failure


class CudaDriver:
    can_repeat = False
    first_launch_grace_s = 0.0

    def __init__(self, device: Device) -> None:
        self._device = device
        major, minor = device.compute_capability
        self._architecture = f"sm_{major}{minor}" if device.is_gpu else device.name
        self._modules: dict[str, Module] = {}
        self._uses_shared_memory = False

    @cached_property
    def _support(self) -> Support:
        open_context(self._device)
        return Support(self._device, lambda build: Module(self.build(build), self._device))

    @cached_property
    def _events(self) -> tuple[Any, ...]:
        return tuple(checked(cu.cuEventCreate(0)) for _ in range(2))

    def prepare(self) -> None:
        self._support.delay(0)

    def build(self, build: Build) -> CudaBuilt:
        return compile_module(build, self._architecture)

    def load(self, build: Build, built: Built) -> None:
        _ = self._support
        self._modules[build.key] = Module(cast(CudaBuilt, built), self._device)

    def inspect(self, build: Build, entries: Sequence[str]) -> Inspection:
        return inspect_module(build, self._architecture)

    def allocate(self, slot: Slot, guard_bytes: int) -> Buffer:
        return CudaBuffer(self._support, slot.nbytes, guard_bytes)

    def bind(self, plan: Plan, buffers: Sequence[Buffer | None]) -> Launcher:
        module, own = self._modules[plan.build_key], cast(Sequence[CudaBuffer], buffers)
        uploads = [
            _upload(plan.slots[index], own[index], module.address_of(symbol))
            for index, symbol in constant_slots(plan, module.built).items()
        ]
        launches, self._uses_shared_memory = [], False
        for call in plan.calls:
            arguments = [_argument(plan.slots[index], index, own) for index in passed_slots(plan, call, module.built)]
            dynamic = sum(plan.slots[index].nbytes for index in call.slots if plan.slots[index].role is Role.LOCAL)
            launches.append(module.launcher(call, arguments, dynamic))
            self._uses_shared_memory |= bool(dynamic or module.function(call.entry).shared_bytes)
        return partial(self._launch, uploads, launches)

    def _launch(
        self, uploads: Sequence[Callable[[], Any]], launches: Sequence[Callable[[], None]], clock: Clock, repeats: int
    ) -> float:
        start, end = self._events
        # At every launch, since the checker puts other inputs in the buffers.
        for upload in uploads:
            checked(upload())
        if clock == "device":
            self._support.delay(len(launches))
            checked(cu.cuEventRecord(start, DEFAULT_STREAM))
        else:
            checked(cu.cuCtxSynchronize())
        start_ns = time.perf_counter_ns()
        try:
            for launch in list(launches) * repeats:
                launch()
        except Failure:
            checked(cu.cuCtxSynchronize())  # an earlier call's fault may be what refused this one
            raise
        if clock == "device":
            checked(cu.cuEventRecord(end, DEFAULT_STREAM))
        checked(cu.cuCtxSynchronize())
        host_ms = (time.perf_counter_ns() - start_ns) / 1e6
        if not launches:
            return 0.0
        return (checked(cu.cuEventElapsedTime(start, end)) if clock == "device" else host_ms) / repeats

    def poison_working_memory(self, byte: int) -> None:
        if self._uses_shared_memory:
            self._support.poison_shared_memory(byte)

    def evict_caches(self) -> None:
        self._support.evict_caches()


def _argument(slot: Slot, index: int, buffers: Sequence[CudaBuffer]) -> bytes:
    """Returns the bytes of a parameter."""
    if slot.role is Role.SCALAR:
        return slot.scalar
    if slot.place:
        return np.uint64(buffers[slot.place.index].address + slot.place.offset).tobytes()
    return np.uint64(0 if slot.role is Role.NULL else buffers[index].address).tobytes()


def _upload(slot: Slot, buffer: CudaBuffer, address: int) -> Callable[[], Any]:
    """Returns the driver call that fills a `__constant__` variable."""
    if slot.role is Role.SCALAR:
        return partial(cu.cuMemcpyHtoD, address, slot.scalar, slot.nbytes)
    return partial(cu.cuMemcpyDtoD, address, buffer.address, slot.nbytes)
