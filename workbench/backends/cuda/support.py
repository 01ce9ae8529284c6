"""The workbench's own work on a CUDA device: the kernels in support.cu, and pinned memory to read into."""

import ctypes
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
from cuda.bindings import driver as cu

from workbench.backends.cuda.entries import entry_list
from workbench.backends.cuda.errors import checked
from workbench.backends.cuda.memory import PIECE_BYTES, DeviceMemory
from workbench.backends.cuda.module import Module
from workbench.kernel.device import Device
from workbench.kernel.plan import Build, Call
from workbench.kernel.source import Source
from workbench.measuring.trial import GPU_EVICTION_BYTES

_ENTRIES = ("delay", "evict", "fingerprint", "poison_shared")
# About 50 us: more than the host needs to queue one launch.
_DELAY_CYCLES_PER_CALL = 100_000
_BLOCK = 256
_BLOCKS_PER_MULTIPROCESSOR = 8


class Support:
    def __init__(self, device: Device, load: Callable[[Build], Module]) -> None:
        self._device = device
        self._load = load
        self._threads = device.compute_units * _BLOCKS_PER_MULTIPROCESSOR * _BLOCK
        self._pinned = np.empty(0, np.uint8)

    def delay(self, calls: int) -> None:
        self._run("delay", 1, np.uint32(_DELAY_CYCLES_PER_CALL * (calls + 1)))

    def poison_shared_memory(self, byte: int) -> None:
        nbytes = self._device.local_bytes
        scalars = map(np.uint32, (nbytes // 4, byte * 0x01010101))
        self._run("poison_shared", self._threads, *scalars, shared_bytes=nbytes)

    def evict_caches(self) -> None:
        self._run("evict", self._ballast.nbytes // PIECE_BYTES, np.uint64(self._ballast.address))
        checked(cu.cuCtxSynchronize())

    def fingerprint(self, memory: DeviceMemory) -> str:
        """Hashes memory of whole pieces on the device, which is far faster than reading it."""
        total, pieces = ctypes.c_uint64(), memory.nbytes // PIECE_BYTES
        checked(cu.cuMemsetD8(self._total.address, 0, self._total.nbytes))
        self._run("fingerprint", self._threads, *map(np.uint64, (self._total.address, memory.address, pieces)))
        checked(cu.cuMemcpyDtoH(ctypes.addressof(total), self._total.address, self._total.nbytes))
        return f"{total.value:016x}"

    def pinned(self, nbytes: int) -> np.ndarray:
        """Returns host memory that a GPU fills several times faster than other. It lasts until the next call."""
        if nbytes > self._pinned.size:
            if self._pinned.size:
                checked(cu.cuMemFreeHost(self._pinned.ctypes.data))
                self._pinned = np.empty(0, np.uint8)
            address = int(checked(cu.cuMemAllocHost(nbytes), "launch_error", "allocate"))
            self._pinned = np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address))
        return self._pinned[:nbytes]

    def _run(self, entry: str, threads: int, *arguments: np.generic, shared_bytes: int = 0) -> None:
        call = Call(entry, (), (threads,), (min(threads, _BLOCK),))
        self._module.launcher(call, [each.tobytes() for each in arguments], shared_bytes)()

    @cached_property
    def _module(self) -> Module:
        entries = entry_list([Call(entry, ()) for entry in _ENTRIES])
        return self._load(Build(Source.read(Path(__file__).with_name("support.cu")), (), (), entries))

    @cached_property
    def _total(self) -> DeviceMemory:
        return DeviceMemory(8)

    @cached_property
    def _ballast(self) -> DeviceMemory:
        ballast = DeviceMemory(GPU_EVICTION_BYTES)
        checked(cu.cuMemsetD8(ballast.address, 1, ballast.nbytes))
        return ballast
