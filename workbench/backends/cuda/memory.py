"""CUDA buffers with guard zones. All work goes to the default stream, so it runs in order."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

import numpy as np
from cuda.bindings import driver as cu

from workbench.backends.cuda.errors import checked

if TYPE_CHECKING:
    from workbench.backends.cuda.support import Support

PIECE_BYTES = 16


class DeviceMemory:
    """An allocation that is freed with this object."""

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.address = int(checked(cu.cuMemAlloc(max(nbytes, 1)), "launch_error", "allocate"))
        weakref.finalize(self, cu.cuMemFree, self.address).atexit = False


class CudaBuffer:
    def __init__(self, support: "Support", nbytes: int, guard_bytes: int) -> None:
        self._support = support
        self._nbytes = nbytes
        self._total = nbytes + 2 * guard_bytes
        # Only a sanitizer does without guard zones, and it must see where the bytes end.
        self._whole = DeviceMemory(self._total + (-self._total % PIECE_BYTES if guard_bytes else 0))
        self.address = self._whole.address + guard_bytes

    def write(self, offset: int, data: np.ndarray) -> None:
        if data.size:
            checked(cu.cuMemcpyHtoD(self._whole.address + offset, data.ctypes.data, data.nbytes))

    def read(self, offset: int, into: np.ndarray) -> None:
        if into.size:
            checked(cu.cuMemcpyDtoH(into.ctypes.data, self._whole.address + offset, into.nbytes))

    def fill(self, byte: int) -> None:
        if self._nbytes:
            checked(cu.cuMemsetD8(self.address, byte, self._nbytes))

    def copy(self, other: Self) -> None:
        if self._nbytes:
            checked(cu.cuMemcpyDtoD(self.address, other.address, self._nbytes))

    def fingerprint(self) -> str | None:
        return self._support.fingerprint(self._whole)

    @contextmanager
    def view(self) -> Iterator[np.ndarray]:
        pinned = self._support.pinned(self._total)
        self.read(0, pinned)
        yield pinned
