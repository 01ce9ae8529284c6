"""CLBlast's f32 matrix product as it is shipped, timed by device events."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.comparing.function import Function
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.measuring.trial import Timing

_LIBRARY = "libclblast.so.1"
_ROW_MAJOR, _TRANSPOSES = 101, {False: 111, True: 112}


def clblast_baseline(
    x: np.ndarray, y: np.ndarray, device: Device, *, trans_x: bool = False, trans_y: bool = False
) -> Function:
    """Makes a baseline that runs CLBlast's f32 matrix product, in the caller's process.

    Args:
        x: [batch, m, k].
        y: [batch, k, n].
        device: An OpenCL device.
        trans_x: x is [batch, k, m].
        trans_y: y is [batch, n, k].
    """
    try:
        library = ctypes.CDLL(_LIBRARY)
    except OSError:
        raise ImportError(f"{_LIBRARY} was not found: install the system package libclblast1") from None
    import pyopencl as cl
    from pyopencl import array

    from workbench.backends.opencl.devices import driver_handle

    context = cl.Context([driver_handle(device)])
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    out = np.zeros((len(x), x.shape[1 + trans_x], y.shape[2 - trans_y]), np.float32)
    operands = [array.to_device(queue, each) for each in (x, y, out)]
    enqueue = _gemm(library, queue, operands, trans_x, trans_y)

    def timer(_call: Callable[[], Any], timing: Timing) -> float:
        if timing != "warm":
            raise WorkbenchError("CLBlast is timed with warm caches only.")
        # A call is several launches, and its event is the last. So the clock starts as the call before it ends.
        events = [cl.Event.from_int_ptr(enqueue(), retain=False) for _ in range(3)]
        queue.finish()
        return (events[-1].profile.end - events[-2].profile.end) / 1e6

    def call() -> None:
        cl.Event.from_int_ptr(enqueue(), retain=False).wait()

    return Function(call, name="CLBlast", read=lambda _: operands[-1].get(), timer=timer)


def _gemm(library: ctypes.CDLL, queue: Any, operands: list[Any], trans_x: bool, trans_y: bool) -> Callable[[], int]:
    """Returns a function that enqueues the product and returns its event's handle."""
    import pyopencl as cl

    size, handle = ctypes.c_size_t, ctypes.c_void_p
    (batch, m, n), k = operands[2].shape, operands[0].shape[2 - trans_x]
    queue_handle = ctypes.byref(handle(queue.int_ptr))
    problem = (_ROW_MAJOR, _TRANSPOSES[trans_x], _TRANSPOSES[trans_y], size(m), size(n), size(k))
    places = [(size(0), size(each.shape[2])) for each in operands]
    strides = [(size(each.size // batch),) * (batch > 1) for each in operands]
    a, b, c = (
        (handle(each.data.int_ptr), *place, *stride)
        for each, place, stride in zip(operands, places, strides, strict=True)
    )
    arguments = (*problem, ctypes.c_float(1), *a, *b, ctypes.c_float(0), *c)
    # Given room for its padded copies, a single product allocates nothing.
    needed = size()
    _require(library.CLBlastSGemmTempBufferSize(*problem, *sum(places, ()), queue_handle, ctypes.byref(needed)))
    room = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, max(1, needed.value))

    def enqueue() -> int:
        event = handle()
        ending = (queue_handle, ctypes.byref(event))
        if batch > 1:
            _require(library.CLBlastSgemmStridedBatched(*arguments, size(batch), *ending))
        else:
            _require(library.CLBlastSgemmWithTempBuffer(*arguments, *ending, handle(room.int_ptr)))
        return event.value or 0

    return enqueue


def _require(status: int) -> None:
    if status:
        raise WorkbenchError(f"CLBlast failed with status {status}.")
