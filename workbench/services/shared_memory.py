"""Arrays on their way to a worker: nameless files in memory, which vanish with the last process to hold them."""

import mmap
import os
import weakref
from collections import OrderedDict
from collections.abc import Collection

import numpy as np

from workbench.model.errors import WorkbenchError
from workbench.model.keys import bytes_of

# Arrays that the current job doesn't use are dropped beyond these, and cross again if they are needed.
IDLE_BYTES = 1 << 30
IDLE_FILES = 128


class MemoryFile:
    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.descriptor = os.memfd_create("workbench-array")
        weakref.finalize(self, os.close, self.descriptor)
        os.ftruncate(self.descriptor, nbytes)

    def write(self, array: np.ndarray) -> None:
        try:
            with os.fdopen(self.descriptor, "wb", closefd=False) as file:
                file.write(bytes_of(array).data)
        except OSError as error:
            raise WorkbenchError(f"Can't share {self.nbytes:,} bytes with the worker: {error.strerror}.") from None

    def mapped(self) -> np.ndarray:
        return np.frombuffer(mmap.mmap(self.descriptor, self.nbytes), np.uint8)


class SharedArrays:
    """By digest. They outlive a worker, so a restart copies nothing."""

    def __init__(self) -> None:
        self.files: OrderedDict[str, MemoryFile] = OrderedDict()

    def share(self, digest: str, array: np.ndarray) -> MemoryFile:
        if digest not in self.files:
            file = MemoryFile(array.nbytes)
            file.write(array)
            self.files[digest] = file
        self.files.move_to_end(digest)
        return self.files[digest]

    def drop_idle(self, in_use: Collection[str]) -> None:
        idle = [digest for digest in self.files if digest not in in_use]
        idle_bytes = sum(self.files[digest].nbytes for digest in idle)
        for dropped, digest in enumerate(idle):
            if idle_bytes <= IDLE_BYTES and len(idle) - dropped <= IDLE_FILES:
                break
            idle_bytes -= self.files.pop(digest).nbytes
