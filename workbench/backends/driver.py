"""The half of a back end that lives in the worker. Checking and timing are written once, on top of this."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol, Self

import numpy as np

from workbench.kernel.inspection import Inspection
from workbench.kernel.plan import Build, Built, Plan, Slot
from workbench.measuring.trial import Clock


class Buffer(Protocol):
    """A guard zone, the bytes that a kernel is given, and another guard zone. Offsets count from the first."""

    def write(self, offset: int, data: np.ndarray) -> None: ...

    def read(self, offset: int, into: np.ndarray) -> None: ...

    def fill(self, byte: int) -> None:
        """Sets the kernel's bytes."""

    def copy(self, other: Self) -> None:
        """Sets the kernel's bytes to those of a buffer of the same size."""

    def fingerprint(self) -> str | None:
        """A hash of all the bytes, taken on the device. None if reading them costs no more than that."""

    def view(self) -> AbstractContextManager[np.ndarray]:
        """All the bytes, to read. One view is open at a time."""


class Launcher(Protocol):
    def __call__(self, clock: Clock, repeats: int, /) -> float:
        """Runs the plan's calls `repeats` times, waits, and returns the milliseconds for each time."""


class Driver(Protocol):
    """Builds, allocates and launches on one device."""

    can_repeat: bool
    """Whether a very short call is timed with `repeats` above 1. Energy and counters are measured so in any case."""
    first_launch_grace_s: float
    """Added to the first launch's time limit, where that launch finishes the compiling."""

    def prepare(self) -> None:
        """Builds any kernels of the back end's own."""

    def build(self, build: Build) -> Built: ...

    def load(self, build: Build, built: Built) -> None:
        """Makes a build, perhaps another process's, ready for `bind`."""

    def inspect(self, build: Build, entries: Sequence[str]) -> Inspection: ...

    def allocate(self, slot: Slot, guard_bytes: int) -> Buffer: ...

    def bind(self, plan: Plan, buffers: Sequence[Buffer | None]) -> Launcher:
        """`buffers` has an entry for each slot. The launcher is valid until the next `bind`."""

    def poison_working_memory(self, byte: int) -> None:
        """Fills what the last bound plan may find left over at its next launch: local memory, the stack, the heap."""

    def evict_caches(self) -> None: ...
