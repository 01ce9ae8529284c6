"""What the test applications share. Their first argument is the name of the device to use."""

import sys
import warnings

import numpy as np
import pyopencl as cl

warnings.simplefilter("ignore", cl.CompilerWarning)
DEVICE = next(each for p in cl.get_platforms() for each in p.get_devices() if sys.argv[1].startswith(each.name.strip()))
context = cl.Context([DEVICE])
queue = cl.CommandQueue(context)
random = np.random.default_rng(0)


def buffer(array, flags=0):
    return cl.Buffer(context, flags | cl.mem_flags.COPY_HOST_PTR, hostbuf=np.ascontiguousarray(array))


def read(memory, dtype=np.float32):
    array = np.empty(memory.size // np.dtype(dtype).itemsize, dtype)
    cl.enqueue_copy(queue, array, memory)
    return array


def kernels(source, options=""):
    program = cl.Program(context, source).build(options)
    kernels.programs.append(program)
    return {each.function_name: each for each in program.all_kernels()}


kernels.programs = []  # Intel's runtime needs them alive
