"""Kernels that do and that don't depend on their work-group size. It prints a hash of their results."""

import hashlib
import sys

import numpy as np
import pyopencl as cl
from common import buffer, kernels, queue, random, read

N = 64
k = kernels(
    """
    #define UNROLL 1
    kernel void relu(global float *y, global const float *x, float floor) {
        for (int k = 0; k < UNROLL; k++) y[get_global_id(0)] = max(x[get_global_id(0)], floor) * SCALE;
    }
    kernel void group_sums(global float *y, global const float *x, local float *tile) {
        tile[get_local_id(0)] = x[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        float sum = 0;
        for (int k = 0; k < get_local_size(0); k++) sum += tile[k];
        y[get_global_id(0)] = sum;
    }
    kernel void first_of_group(global int *y, global const int *x) {
        y[get_global_id(0)] = x[get_group_id(0) * get_local_size(0)];
    }
    kernel void fixed_tile(global float *y, global const float *x) {
        local float tile[8];
        tile[get_local_id(0)] = x[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        y[get_global_id(0)] = tile[get_local_id(0)];
    }
    kernel void small(global float *y, global const float *x) { y[get_global_id(0)] = x[get_global_id(0)] * 1e-9f; }
    kernel void warmed_up(global float *y, global const float *x) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }
    """,
    "-DSCALE=1",
)
x = buffer(random.standard_normal(N, np.float32))
zeros = np.zeros(N, np.float32)
outputs = {name: buffer(zeros) for name in k} | {"small": buffer(random.random(16 * N, np.float32))}
floor = np.float32(sys.argv[2] if len(sys.argv) > 2 else 0)
for _ in range(3):
    k["relu"](queue, (N,), (8,), outputs["relu"], x, floor)
k["group_sums"](queue, (N,), (8,), outputs["group_sums"], x, cl.LocalMemory(32))
k["first_of_group"](queue, (N,), (8,), outputs["first_of_group"], buffer(np.ones(N, np.int32)))
for name in ("fixed_tile", "small"):
    k[name](queue, (N,), (8,), outputs[name], x)
for given in (buffer(zeros), x):
    k["warmed_up"](queue, (N,), (8,), outputs["warmed_up"], given)
print(hashlib.sha256(b"".join(map(read, outputs.values()))).hexdigest())
