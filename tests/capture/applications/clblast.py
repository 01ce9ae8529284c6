"""BLAS calls on CLBlast, which links the system's loader and caches its binaries."""

import ctypes
from ctypes import byref, c_float, c_size_t, c_void_p

import numpy as np
import pyopencl as cl

ROW_MAJOR, PLAIN = 101, 111
library = ctypes.CDLL("libclblast.so.1")
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
m, n = 67, 129
a, x, y = (np.random.default_rng(0).random(size, np.float32) for size in (m * n, n, m))
buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each) for each in (a, x, y)]
A, X, Y = ((c_void_p(each.int_ptr), c_size_t(0)) for each in buffers)
one, tail = c_size_t(1), (byref(c_void_p(queue.int_ptr)), None)
sizes = c_size_t(m), c_size_t(n)
assert not library.CLBlastSgemv(ROW_MAJOR, PLAIN, *sizes, c_float(2), *A, sizes[1], *X, one, c_float(3), *Y, one, *tail)
assert not library.CLBlastSdot(sizes[0], *X, *Y, one, *Y, one, *tail)
total = np.empty(1, np.float32)
cl.enqueue_copy(queue, total, buffers[1])
assert np.allclose(total, np.square(2 * a.reshape(m, n) @ x + 3 * y).sum())
print(total)
