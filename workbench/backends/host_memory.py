"""Buffers in the worker's own memory."""

import ctypes
import mmap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

import numpy as np

_FENCE_BYTES = 2 << 20
_PROT_NONE = 0

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def fenced_bytes(count: int) -> np.ndarray:
    """Page-aligned memory between pages that fault: an overrun past a guard zone can't damage anything else."""
    pages = count + -count % mmap.PAGESIZE
    region = mmap.mmap(-1, pages + 3 * _FENCE_BYTES, flags=mmap.MAP_PRIVATE)
    with suppress(OSError):
        region.madvise(mmap.MADV_HUGEPAGE)  # as NumPy asks for, so that peers have no edge
    everything = np.frombuffer(region, np.uint8)
    address = everything.ctypes.data
    start = _FENCE_BYTES + -address % _FENCE_BYTES
    _mprotect(address, start, _PROT_NONE)
    _mprotect(address + start + pages, len(region) - start - pages, _PROT_NONE)
    return everything[start : start + count]


class HostBuffer:
    def __init__(self, nbytes: int, guard_bytes: int) -> None:
        self.whole = fenced_bytes(nbytes + 2 * guard_bytes)
        self.inner = self.whole[guard_bytes : guard_bytes + nbytes]
        self.address = self.whole.ctypes.data + guard_bytes

    def write(self, offset: int, data: np.ndarray) -> None:
        self.whole[offset : offset + data.size] = data

    def read(self, offset: int, into: np.ndarray) -> None:
        into[:] = self.whole[offset : offset + into.size]

    def fill(self, byte: int) -> None:
        self.inner.fill(byte)

    def copy(self, other: Self) -> None:
        self.inner[:] = other.inner

    def fingerprint(self) -> None:
        return None

    @contextmanager
    def view(self) -> Iterator[np.ndarray]:
        yield self.whole
