"""OpenCL buffers with guard zones."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Self

import numpy as np
import pyopencl as cl

from workbench.backends.host_memory import fenced_bytes
from workbench.backends.opencl.errors import reported
from workbench.backends.opencl.support import PIECE_BYTES, Support

_READ_WRITE = cl.mem_flags.READ_WRITE


class OpenCLBuffer:
    """A buffer with guard zones. `gpu` is None on a CPU, where it is host memory between pages that fault."""

    def __init__(self, queue: cl.CommandQueue, gpu: Support | None, nbytes: int, guard_bytes: int) -> None:
        self._queue = queue
        self._gpu = gpu
        self._nbytes = nbytes
        self._guard_bytes = guard_bytes
        self._total = nbytes + 2 * guard_bytes
        size = max(self._total, 1)
        # Only a sanitizer does without guard zones, and it would take the host's memory for initialized.
        if gpu or not guard_bytes:
            self._whole = cl.Buffer(queue.context, _READ_WRITE, size + -size % (PIECE_BYTES if gpu else 1))
        else:
            self._whole = cl.Buffer(queue.context, _READ_WRITE | cl.mem_flags.USE_HOST_PTR, hostbuf=fenced_bytes(size))
        self.handle = self._whole.get_sub_region(guard_bytes, max(nbytes, 1)) if guard_bytes else self._whole

    def starting_at(self, offset: int) -> cl.Buffer:
        """Returns a handle for the kernel's bytes from `offset` on."""
        return self._whole.get_sub_region(self._guard_bytes + offset, self._nbytes - offset)

    def write(self, offset: int, data: np.ndarray) -> None:
        if data.size:
            # Drivers allocate at the first use, so this and `fill` are where memory runs out.
            with reported("launch_error", phase="allocate"):
                cl.enqueue_copy(self._queue, self._whole, data, dst_offset=offset)

    def read(self, offset: int, into: np.ndarray) -> None:
        if into.size:
            cl.enqueue_copy(self._queue, into, self._whole, src_offset=offset)

    def fill(self, byte: int) -> None:
        if not self._nbytes:
            return
        with reported("launch_error", phase="allocate"):
            if self._gpu:  # Drivers fill much faster with a wide pattern.
                pattern = np.full(math.gcd(self._nbytes, 16), byte, np.uint8)
                cl.enqueue_fill_buffer(self._queue, self._whole, pattern, self._guard_bytes, self._nbytes)
            else:  # Intel's own fill takes 20 times as long.
                with self._mapped(cl.map_flags.WRITE) as whole:
                    whole[self._guard_bytes :][: self._nbytes] = byte

    def copy(self, other: Self) -> None:
        if self._nbytes:
            offsets = {"src_offset": self._guard_bytes, "dst_offset": self._guard_bytes}
            cl.enqueue_copy(self._queue, self._whole, other._whole, byte_count=self._nbytes, **offsets)

    def fingerprint(self) -> str | None:
        return self._gpu.fingerprint(self._whole) if self._gpu else None

    def view(self) -> AbstractContextManager[np.ndarray]:
        return nullcontext(self._gpu.read(self._whole, self._total)) if self._gpu else self._mapped(cl.map_flags.READ)

    @contextmanager
    def _mapped(self, access: int) -> Iterator[np.ndarray]:
        mapped, _ = cl.enqueue_map_buffer(self._queue, self._whole, access, 0, (self._total,), np.uint8)
        try:
            yield mapped
        finally:
            mapped.base.release(self._queue)
