"""Gets its programs from a cache of its own and from linking, and uses unified memory where the device has it."""

from pathlib import Path

import numpy as np
import pyopencl as cl
from common import DEVICE, buffer, context, kernels, queue, read

CACHE = Path("cached.bin")
SOURCE = "kernel void cached(global float *y) { y[get_global_id(0)] += STEP; }"
if not CACHE.exists():
    CACHE.write_bytes(cl.Program(context, SOURCE).build("-DSTEP=2").binaries[0])
try:
    program = cl.Program(context, [DEVICE], [CACHE.read_bytes()]).build()
except cl.Error:
    program = cl.Program(context, SOURCE).build("-DSTEP=2")
y = buffer(np.arange(64, dtype=np.float32))
cl.Kernel(program, "cached")(queue, (64,), None, y)

header = cl.Program(context, "float times(float x);")
parts = [
    cl.Program(context, "float times(float x) { return x * K; }").compile("-DK=3"),
    cl.Program(
        context, '#include "times.h"\nkernel void linked(global float *y) { y[get_global_id(0)] += times(K); }'
    ).compile("-DK=5", headers=[("times.h", header)]),
]
linked = cl.link_program(context, parts)
cl.Kernel(linked, "linked")(queue, (64,), None, y)

unified = cl.SVMAllocation(context, 256, 0, cl.svm_mem_flags.READ_WRITE)
kernels("kernel void unified(global float *y) { y[get_global_id(0)] = 1; }")["unified"](queue, (64,), None, unified)
print(read(y)[:2])
