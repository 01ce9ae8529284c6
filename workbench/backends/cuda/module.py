"""A build that is loaded on the card, and launches of its entry points."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from cuda.bindings import driver as cu

from workbench.backends.cuda.entries import CudaBuilt, Symbol
from workbench.backends.cuda.errors import checked
from workbench.backends.cuda.geometry import grid_and_block
from workbench.kernel.device import Device
from workbench.kernel.plan import Call
from workbench.measuring.trial import Failure

_ATTRIBUTE = cu.CUfunction_attribute
DEFAULT_STREAM = 0


@dataclass(frozen=True)
class Function:
    handle: Any
    most_threads: int
    shared_bytes: int
    """What its `__shared__` variables of fixed size take."""


class Module:
    def __init__(self, built: CudaBuilt, device: Device) -> None:
        self.built = built
        self._device = device
        self._functions: dict[str, Function] = {}
        loaded = cu.cuModuleLoadData(built.binary)
        if loaded[0] == cu.CUresult.CUDA_ERROR_NO_BINARY_FOR_GPU:
            major, minor = device.compute_capability
            raise Failure("unsupported", f"It is built for another architecture than this card's sm_{major}{minor}.")
        self._handle = checked(loaded, "build_error")

    def function(self, entry: str) -> Function:
        if entry not in self._functions:
            handle = checked(cu.cuModuleGetFunction(self._handle, self.built.mangled[entry].encode()), "build_error")
            most_threads, shared_bytes = (
                checked(cu.cuFuncGetAttribute(each, handle))
                for each in (
                    _ATTRIBUTE.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                    _ATTRIBUTE.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                )
            )
            # Without this, a launch may have only 48 KB.
            dynamic = _ATTRIBUTE.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            checked(cu.cuFuncSetAttribute(handle, dynamic, self._device.local_bytes - shared_bytes), "launch_error")
            self._functions[entry] = Function(handle, most_threads, shared_bytes)
        return self._functions[entry]

    def address_of(self, symbol: Symbol) -> int:
        return int(checked(cu.cuModuleGetGlobal(self._handle, symbol.name.encode()), "launch_error"))

    def launcher(self, call: Call, arguments: Sequence[bytes], dynamic_bytes: int) -> Callable[[], None]:
        """Returns a function that queues the call, with the bytes of each parameter and some dynamic shared memory."""
        function = self.function(call.entry)
        grid, block = grid_and_block(call, function.most_threads)
        if (needed := function.shared_bytes + dynamic_bytes) > self._device.local_bytes:
            raise Failure(
                "launch_error",
                f"{call.entry} needs {needed:,} bytes of shared memory; the device has {self._device.local_bytes:,}.",
            )
        # A ctypes array keeps the byte strings that it points to alive.
        pointers = (ctypes.c_char_p * len(arguments))(*arguments)
        settings = (function.handle, *grid, *block, dynamic_bytes, DEFAULT_STREAM)
        cooperative = call.entry in self.built.cooperative

        def launch() -> None:
            if cooperative:
                checked(cu.cuLaunchCooperativeKernel(*settings, ctypes.addressof(pointers)), "launch_error")
            else:
                checked(cu.cuLaunchKernel(*settings, ctypes.addressof(pointers), 0), "launch_error")

        return launch
