"""Queues an OpenCL launch without an event, which pyopencl can't.

On NVIDIA's GPUs an event holds up the next launch for about 2.6 µs, twice the launch's own cost.
"""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

import pyopencl as cl

from workbench.kernel.plan import Call
from workbench.measuring.trial import Failure


def enqueue_without_event(queue: cl.CommandQueue, kernel: cl.Kernel, call: Call) -> None:
    handles = map(ctypes.c_void_p, (queue.int_ptr, kernel.int_ptr))
    sizes = map(_sizes, (call.global_offset, call.global_size, call.local_size))
    if status := _loader().clEnqueueNDRangeKernel(*handles, len(call.global_size), *sizes, 0, None, None):
        reason = cl.status_code.to_string(status, "error %d")
        raise Failure("launch_error", f"clEnqueueNDRangeKernel failed: {reason}", damaging=True)


def _sizes(sizes: Sequence[int] | None) -> Any:
    return (ctypes.c_size_t * len(sizes))(*sizes) if sizes else None


@cache
def _loader() -> ctypes.CDLL:
    """Symbols are found through pyopencl's extension, so they are those of the OpenCL loader that it uses."""
    return ctypes.CDLL(cl._cl.__file__)
