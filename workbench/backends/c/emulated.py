"""C kernels, compiled for Arm and run under QEMU in a process that maps this one's buffers."""

import mmap
import os
import signal
import socket
import subprocess
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, cast

import numpy as np

from workbench.backends.c.caller import MAX_STRUCT_BYTES
from workbench.backends.c.emulator import cross_compiler, emulator_command, link_program, target_options
from workbench.backends.c.selection import for_language
from workbench.backends.driver import Buffer, Launcher
from workbench.backends.host import memory_file
from workbench.backends.host_memory import HostBuffer
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.inspection import Inspection
from workbench.kernel.plan import Build, Built, Plan, Slot
from workbench.measuring.trial import Clock

# runner.c's Argument. A scalar has the descriptor -1.
_ARGUMENT = np.dtype([("descriptor", "<i8"), ("nbytes", "<i8"), ("offset", "<i8"), ("scalar", f"S{MAX_STRUCT_BYTES}")])


class SharedBuffer(HostBuffer):
    def __init__(self, nbytes: int, guard_bytes: int) -> None:
        self.guard_bytes = guard_bytes
        self.descriptor = memory_file("buffer")
        weakref.finalize(self, os.close, self.descriptor)
        self.file_bytes = max(1, nbytes + 2 * guard_bytes)
        os.ftruncate(self.descriptor, self.file_bytes)
        self.whole = np.frombuffer(mmap.mmap(self.descriptor, self.file_bytes), np.uint8)[: nbytes + 2 * guard_bytes]
        self.inner = self.whole[guard_bytes : guard_bytes + nbytes]


class EmulatedDriver:
    can_repeat = False
    first_launch_grace_s = 1.0  # the emulator starts then

    def __init__(self, device: Device) -> None:
        compiler = cross_compiler()
        if compiler is None:
            raise WorkbenchError(f"The C compiler for {device.name} has gone.")
        self._compiler = compiler
        self._device = device
        self._folder = Path(tempfile.mkdtemp())  # goes with the worker's own
        self._runner: _Runner | None = None

    def prepare(self) -> None:
        pass

    def build(self, build: Build) -> Built:
        return link_program(self._compiler, self._device, build)

    def load(self, build: Build, built: Built) -> None:
        program = self._folder / build.key
        program.write_bytes(built.binary)
        program.chmod(0o700)

    def inspect(self, build: Build, entries: Sequence[str]) -> Inspection:
        return for_language(self._compiler, build.source.language).assembly(build, target_options(self._device))

    def allocate(self, slot: Slot, guard_bytes: int) -> Buffer:
        return SharedBuffer(slot.nbytes, guard_bytes)

    def bind(self, plan: Plan, buffers: Sequence[Buffer | None]) -> Launcher:
        # One process serves a build's launches in a row, so a kernel's static variables last as they do natively.
        program = self._folder / plan.build_key
        if self._runner and self._runner.program != program:
            self._runner.stop()
            self._runner = None
        runner = self._runner = self._runner or _Runner(self._device, program)
        shared = cast(Sequence[SharedBuffer | None], buffers)
        arguments = [
            (buffer.descriptor, buffer.file_bytes, buffer.guard_bytes, b"") if buffer else (-1, 0, 0, slot.scalar)
            for slot, buffer in zip(plan.slots, shared, strict=True)
        ]
        request = np.int64(len(arguments)).tobytes() + np.array(arguments, _ARGUMENT).tobytes()

        def launch(clock: Clock, repeats: int) -> float:
            runner.call(request)
            return 0.0  # emulated time means nothing

        return launch

    def poison_working_memory(self, byte: int) -> None:
        pass  # each build has a process of its own

    def evict_caches(self) -> None:
        pass


class _Runner:
    """The emulated program. It is in the worker's process group, so it ends with the worker."""

    def __init__(self, device: Device, program: Path) -> None:
        self.program = program
        self._channel, theirs = socket.socketpair()
        with theirs:
            command = [*emulator_command(device), str(program), str(os.getpid()), str(theirs.fileno())]
            try:
                self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()])
            except OSError as error:
                raise WorkbenchError(f"Can't start {command[0]}: {error.strerror}.") from None

    def call(self, request: bytes) -> None:
        with suppress(ConnectionError):
            self._channel.sendall(request)
            if self._channel.recv(1):
                return
        _end_as(self._process.wait())

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._channel.close()


def _end_as(returncode: int) -> NoReturn:
    """Ends the worker with the emulated program's signal or status, so that a crash is reported as a native one is."""
    if returncode < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-returncode, signal.SIG_DFL)
        signal.raise_signal(-returncode)
    os._exit(returncode)
