"""OpenCL kernels, through pyopencl."""

import os
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import pyopencl as cl
from pyopencl._cl import _Program as Program  # the public class adds a disk cache that loses argument types

from workbench.backends.build_log import build_failure
from workbench.backends.driver import Buffer, Launcher
from workbench.backends.opencl.devices import compiles_at_launch, driver_handle
from workbench.backends.opencl.errors import reported
from workbench.backends.opencl.eventless import enqueue_without_event
from workbench.backends.opencl.held_ptx import released
from workbench.backends.opencl.images import OpenCLImage, make_sampler
from workbench.backends.opencl.inspection import inspect_program, verbose_flags
from workbench.backends.opencl.memory import OpenCLBuffer
from workbench.backends.opencl.struct_sizes import with_struct_sizes
from workbench.backends.opencl.support import Support
from workbench.kernel.defines import split_defines, with_replaced_definitions
from workbench.kernel.device import Device
from workbench.kernel.inspection import Inspection
from workbench.kernel.plan import Build, Built, Call, Parameter, Plan, Role, Slot
from workbench.measuring.trial import Clock, Failure

_LAUNCH_GRACE_S = 5.0
# Several launches may be timed from the delay's end, so it has time to spare for a slow host.
_SPARE_DELAYS = 3
# NVIDIA's driver reports this much for a kernel that has no local memory.
_DRIVERS_OWN_LOCAL_BYTES = 1


class OpenCLDriver:
    can_repeat = False

    def __init__(self, device: Device) -> None:
        # Some drivers look for includes in the working folder, where they would escape the source's key.
        os.chdir(tempfile.gettempdir())
        self._device = device
        self._handle = driver_handle(device)
        self.first_launch_grace_s = _LAUNCH_GRACE_S if compiles_at_launch(self._handle) else 0.0
        self._context = cl.Context([self._handle])
        self._programs: dict[str, Program] = {}
        self._kernels: dict[tuple[str, int, str], cl.Kernel] = {}

    @cached_property
    def _queue(self) -> cl.CommandQueue:
        return cl.CommandQueue(self._context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    @cached_property
    def _support(self) -> Support:
        return Support(self._queue, self._device, self._compile)

    def prepare(self) -> None:
        self._support.delay(0)

    def build(self, build: Build) -> Built:
        program = self._programs[build.key] = self._compile(build)
        # Asking such a driver for a binary would compile once more, for nothing.
        binary = b"" if compiles_at_launch(self._handle) else _binary(program)
        signatures = {kernel.function_name: _signature(kernel) for kernel in program.all_kernels()}
        if build.epilogue:
            signatures = with_struct_sizes(signatures, partial(self._errors_of, build))
        return Built(binary, self._log(program), signatures)

    def _errors_of(self, build: Build, more_code: str) -> str:
        try:
            self._compile(replace(build, epilogue=build.epilogue + more_code))
        except Failure as failure:
            return failure.build_log
        return ""

    def load(self, build: Build, built: Built) -> None:
        if build.key in self._programs:
            return
        if not built.binary:
            self._programs[build.key] = self._compile(build)
            return
        with reported("build_error"):
            program = Program(self._context, [self._handle], [built.binary])
            program._build(options=_options(build))
        self._programs[build.key] = program

    def inspect(self, build: Build, entries: Sequence[str]) -> Inspection:
        program = self._compile(replace(build, flags=(*build.flags, *verbose_flags(self._handle))))
        return inspect_program(program, self._handle, self._log(program), entries)

    def _compile(self, build: Build) -> Program:
        # As text, not as -D options: drivers disagree about quoting a value with spaces.
        defines = "".join(
            f"#define {name} {value}\n" for name, value in (*build.defines, *split_defines(build.flags)[0])
        )
        text = build.source.text
        text = with_replaced_definitions(text, text.split("\n"), build.replacing) if build.replacing else text
        program = self._built(Program(self._context, defines + text + build.epilogue), build)
        if self._device.compute_capability[0] and (ptx := released(_binary(program))):
            return self._built(Program(self._context, [self._handle], [ptx]), build)
        return program

    def _built(self, program: Program, build: Build) -> Program:
        try:
            program._build(options=_options(build))
        except cl.Error as error:
            raise build_failure(self._log(program) or str(error)) from None
        return program

    def _log(self, program: Program) -> str:
        return str(program.get_build_info(self._handle, cl.program_build_info.LOG)).strip()

    def allocate(self, slot: Slot, guard_bytes: int) -> Buffer:
        with reported("launch_error", phase="allocate"):
            if slot.image:
                return OpenCLImage(self._queue, slot, slot.image, guard_bytes)
            return OpenCLBuffer(self._queue, self._support if self._device.is_gpu else None, slot.nbytes, guard_bytes)

    def bind(self, plan: Plan, buffers: Sequence[Buffer | None]) -> Launcher:
        self._local_bytes = 0
        with reported("launch_error"):
            # A kernel doesn't keep its samplers and sub-buffers alive.
            self._arguments = [self._argument(slot, index, buffers) for index, slot in enumerate(plan.slots)]
            bound = [(self._bound_kernel(plan, position), call) for position, call in enumerate(plan.calls)]

        def launch(clock: Clock, repeats: int) -> float:
            launches = bound * repeats
            if not launches:
                return 0.0
            with reported("launch_error"):
                if clock == "device" and self._device.is_gpu:
                    delay = self._support.delay(len(bound) + _SPARE_DELAYS * (len(bound) > 1))
                else:
                    self._queue.finish()
                start_ns = time.perf_counter_ns()
                events = self._enqueue(launches)
                after = cl.enqueue_marker(self._queue) if clock == "device" and not events else None
            with reported("crashed"):
                self._queue.finish()
                elapsed_ns = time.perf_counter_ns() - start_ns
                if events:
                    cl.wait_for_events(events)  # raises for a launch that ended in a fault
                if after:
                    elapsed_ns = after.profile.start - delay.profile.end
                elif clock == "device":
                    elapsed_ns = events[-1].profile.end - events[0].profile.start
                return elapsed_ns / repeats / 1e6

        return launch

    def _argument(self, slot: Slot, index: int, buffers: Sequence[Buffer | None]) -> Any:
        """Returns what `set_arg` takes for a slot."""
        if slot.role is Role.LOCAL:
            return cl.LocalMemory(max(slot.nbytes, 1))
        if slot.sampler:
            return make_sampler(self._context, slot.sampler)
        if slot.role in (Role.SCALAR, Role.NULL):
            return slot.scalar or None
        buffer = cast(OpenCLBuffer, buffers[slot.place.index if slot.place else index])
        if not slot.place or not slot.place.offset:
            return buffer.handle
        if slot.place.offset % (alignment := self._handle.mem_base_addr_align // 8):
            raise Failure(
                "unsupported",
                f"The alias '{slot.name}' starts at byte {slot.place.offset:,}, but this device needs a multiple of "
                f"{alignment}. Use such an offset, or pass the offset as a scalar and add it in the kernel.",
            )
        return buffer.starting_at(slot.place.offset)

    def _bound_kernel(self, plan: Plan, position: int) -> cl.Kernel:
        call = plan.calls[position]
        key = (plan.build_key, position, call.entry)
        if key not in self._kernels:
            self._kernels[key] = cl.Kernel(self._programs[plan.build_key], call.entry)
        kernel = self._kernels[key]
        for number, index in enumerate(call.slots):
            kernel.set_arg(number, self._arguments[index])
        local_bytes = sum(plan.slots[index].nbytes for index in call.slots if plan.slots[index].role is Role.LOCAL)
        reported = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, self._handle)
        # NVIDIA's compiler limits a kernel's own arrays itself, and on Hopper allows more than the device reports.
        self._refuse_oversized(call, local_bytes if self._device.compute_capability[0] else max(local_bytes, reported))
        self._local_bytes = max(self._local_bytes, local_bytes, reported)
        return kernel

    def _refuse_oversized(self, call: Call, local_bytes: int) -> None:
        """Some drivers abort on these. The kernel's own group limit is not asked: NVIDIA's understates it."""
        device = self._device
        if local_bytes > device.local_bytes:
            raise Failure(
                "launch_error",
                f"{call.entry} needs {local_bytes:,} bytes of local memory; the device has {device.local_bytes:,}.",
            )
        if call.local_size and not 1 <= np.prod(call.local_size, dtype=float) <= device.max_group_size:
            raise Failure(
                "launch_error",
                f"The work-group size {call.local_size} is illegal: the limit is {device.max_group_size} items.",
            )

    def _enqueue(self, launches: Sequence[tuple[cl.Kernel, Call]]) -> list[cl.Event]:
        """Returns the launches' events. On NVIDIA's GPUs several get none, since those would hold them apart."""
        if self._device.compute_capability[0] and len(launches) > 1:
            for kernel, call in launches:
                enqueue_without_event(self._queue, kernel, call)
            return []
        return [
            cl.enqueue_nd_range_kernel(self._queue, kernel, call.global_size, call.local_size, call.global_offset)
            for kernel, call in launches
        ]

    def poison_working_memory(self, byte: int) -> None:
        if self._local_bytes > _DRIVERS_OWN_LOCAL_BYTES * self._device.is_gpu:
            with reported("launch_error"):
                self._support.poison_local_memory(self._local_bytes, byte)

    def evict_caches(self) -> None:
        self._support.evict_caches()


def _binary(program: Program) -> bytes:
    return bytes(program.get_info(cl.program_info.BINARIES)[0])


def _options(build: Build) -> bytes:
    return " ".join(["-cl-kernel-arg-info", *split_defines(build.flags)[1]]).encode()


def _signature(kernel: cl.Kernel) -> tuple[Parameter, ...] | None:
    info = cl.kernel_arg_info
    try:
        return tuple(
            Parameter(
                kernel.get_arg_info(number, info.NAME),
                kernel.get_arg_info(number, info.TYPE_NAME).replace(" *", "*"),
                kernel.get_arg_info(number, info.ADDRESS_QUALIFIER) == cl.kernel_arg_address_qualifier.LOCAL,
                cl.kernel_arg_access_qualifier.to_string(kernel.get_arg_info(number, info.ACCESS_QUALIFIER)).lower(),
            )
            for number in range(kernel.num_args)
        )
    except cl.Error:
        return None
