"""Shares arrays with a worker through in-memory files, which vanish when the last process closes them."""

import mmap
import os
import weakref
from collections import OrderedDict
from collections.abc import Collection

import numpy as np

from workbench.backends.host import memory_file
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.idle import surplus
from workbench.kernel.keys import bytes_of


class MemoryFile:
    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.descriptor = memory_file("workbench-array")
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
    """The arrays that a session shares, by digest. They outlive a worker, so a restart copies nothing."""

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
        for digest in surplus({digest: file.nbytes for digest, file in self.files.items() if digest not in in_use}):
            del self.files[digest]
