"""What a back end must offer. Checking and timing are written once, on top of this."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol, Self

import numpy as np

from workbench.model.device import Device
from workbench.model.inspection import Inspection
from workbench.model.plan import Build, Built, Plan
from workbench.model.trial import Clock


class Buffer(Protocol):
    """A guard zone, the bytes that a kernel is given, and another guard zone. Offsets count from the first."""

    def write(self, offset: int, data: np.ndarray) -> None: ...

    def read(self, offset: int, into: np.ndarray) -> None: ...

    def fill(self, byte: int) -> None:
        """Sets the kernel's bytes."""

    def copy(self, other: Self) -> None:
        """Sets the kernel's bytes to those of a buffer of the same size."""

    def fingerprint(self) -> str | None:
        """Changes with any of the bytes. None where a view costs no more."""

    def view(self) -> AbstractContextManager[np.ndarray]:
        """All the bytes, to read. One view is open at a time."""


class Launcher(Protocol):
    def __call__(self, clock: Clock, repeats: int, /) -> float:
        """Runs the plan's calls `repeats` times, waits, and returns the milliseconds for each time."""


class Backend(Protocol):
    can_repeat: bool
    """Whether a launcher takes `repeats` above 1, to lift short calls clear of the clock's own cost."""
    first_launch_grace_s: float
    """Added to the first launch's time limit, where that launch finishes the compiling."""

    def prepare(self) -> None:
        """Builds any kernels of the back end's own."""

    def build(self, build: Build) -> Built: ...

    def load(self, build: Build, built: Built) -> None:
        """Makes a build, perhaps another process's, ready for `bind`."""

    def inspect(self, build: Build, entries: Sequence[str]) -> Inspection: ...

    def allocate(self, nbytes: int, guard_bytes: int) -> Buffer: ...

    def bind(self, plan: Plan, buffers: Sequence[Buffer | None]) -> Launcher:
        """`buffers` has an entry for each slot. The launcher is valid until the next `bind`."""

    def evict_caches(self) -> None: ...


def preload(language: str) -> None:
    """Loads what the back end and the checks will need, on any device."""
    if language:
        import numpy.random  # noqa: F401
    if language == "opencl":
        from workbench.worker.opencl import platforms

        platforms()


def open_backend(device: Device) -> Backend:
    # Imported late, so that C kernels need no OpenCL driver.
    if device.language == "opencl":
        from workbench.worker.opencl import OpenCLBackend

        return OpenCLBackend(device)
    if device.emulated:
        from workbench.worker.emulated import EmulatedBackend

        return EmulatedBackend(device)
    from workbench.worker.native import NativeBackend

    return NativeBackend(device)


def list_devices(language: str) -> list[Device]:
    if language == "opencl":
        from workbench.worker.opencl_devices import opencl_devices

        return opencl_devices()
    from workbench.worker.emulator import emulated_devices
    from workbench.worker.host import native_devices

    return [*native_devices(), *emulated_devices()]
