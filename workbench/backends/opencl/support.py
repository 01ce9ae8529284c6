"""The workbench's own work on an OpenCL device: the kernels in support.cl, and reading a GPU's memory."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
import pyopencl as cl

from workbench.backends.host import eviction_bytes
from workbench.kernel.device import Device
from workbench.kernel.keys import digest_of
from workbench.kernel.plan import Build
from workbench.kernel.source import Source
from workbench.measuring.trial import GPU_EVICTION_BYTES

PIECE_BYTES = 16
# About 50 us on a large GPU: more than the host needs to queue one launch.
_DELAY_STEPS_PER_CALL = 20_000
# Enough to keep a large GPU's memory busy, and little to read back.
_FINGERPRINT_ITEMS = 1 << 15
_STATES_BYTES = _FINGERPRINT_ITEMS * PIECE_BYTES
# Drivers keep a few bytes of local memory for themselves.
_RESERVED_LOCAL_BYTES, _MOST_GPU_LOCAL_BYTES = 64, 1 << 16
_READ_WRITE = cl.mem_flags.READ_WRITE


class Support:
    def __init__(self, queue: cl.CommandQueue, device: Device, compile_: Callable[[Build], cl.Program]) -> None:
        self._queue = queue
        self._device = device
        self._compile = compile_
        self._pinned = np.empty(0, np.uint8)

    def delay(self, calls: int) -> cl.Event:
        return self._run("delay", 1, np.uint32(_DELAY_STEPS_PER_CALL * calls))

    def poison_local_memory(self, nbytes: int, byte: int) -> None:
        """Fills every compute unit's local memory: on a CPU the first `nbytes` and some more, and on a GPU all."""
        device = self._device
        nbytes = min(
            device.local_bytes - _RESERVED_LOCAL_BYTES, _MOST_GPU_LOCAL_BYTES if device.is_gpu else 2 * nbytes + 4096
        )
        group, waiting = (min(256, device.max_group_size), 0) if device.is_gpu else (1, device.compute_units)
        cl.enqueue_fill_buffer(self._queue, self._sink, np.uint32(0), 0, 4)
        scalars = map(np.uint32, (nbytes // 4, byte * 0x01010101, waiting))
        self._run("poison_local", 16 * device.compute_units * group, cl.LocalMemory(nbytes), *scalars, group=group)

    def evict_caches(self) -> None:
        self._run("evict", self._ballast.size // PIECE_BYTES, self._ballast)
        self._queue.finish()

    def fingerprint(self, buffer: cl.Buffer) -> str:
        """Hashes a buffer of whole pieces. A large one is folded on the device, which is far faster than reading it."""
        if buffer.size > _STATES_BYTES:
            self._run("fingerprint", _FINGERPRINT_ITEMS, buffer, np.uint32(buffer.size // PIECE_BYTES))
            buffer = self._sink
        return digest_of(self.read(buffer, buffer.size))

    def read(self, buffer: cl.Buffer, count: int) -> np.ndarray:
        """Copies bytes to pinned memory, which a GPU fills several times faster. They last until the next read."""
        if count > self._pinned.size:
            pinned = cl.Buffer(self._queue.context, _READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, count)
            access = cl.map_flags.READ | cl.map_flags.WRITE
            self._pinned = cl.enqueue_map_buffer(self._queue, pinned, access, 0, (count,), np.uint8)[0]
        if count:
            cl.enqueue_copy(self._queue, self._pinned[:count], buffer)
        return self._pinned[:count]

    def _run(self, entry: str, items: int, *arguments: object, group: int | None = None) -> cl.Event:
        kernel = self._kernels[entry]
        for number, argument in enumerate([self._sink, *arguments]):
            kernel.set_arg(number, argument)
        return cl.enqueue_nd_range_kernel(self._queue, kernel, (items,), (group,) if group else None)

    @cached_property
    def _kernels(self) -> dict[str, cl.Kernel]:
        program = self._compile(Build(Source.read(Path(__file__).with_name("support.cl")), (), ()))
        return {kernel.function_name: kernel for kernel in program.all_kernels()}

    @cached_property
    def _sink(self) -> cl.Buffer:
        return cl.Buffer(self._queue.context, _READ_WRITE, _STATES_BYTES)

    @cached_property
    def _ballast(self) -> cl.Buffer:
        wanted = GPU_EVICTION_BYTES if self._device.is_gpu else eviction_bytes()
        size = min(wanted, self._device.max_buffer_bytes) >> 20 << 20
        ballast = cl.Buffer(self._queue.context, _READ_WRITE, size)
        cl.enqueue_fill_buffer(self._queue, ballast, np.ones(4, np.uint32), 0, size)
        return ballast
