"""Launches with every kind of argument. It saves what each one gave, by kernel, and prints a hash of that."""

import hashlib
import os
import threading
from pathlib import Path

import numpy as np
import pyopencl as cl
from common import buffer, context, kernels, queue, random, read

N = 1024
Path("headers").mkdir(exist_ok=True)
Path("headers/types.h").write_text("typedef PRECISION real;\ntypedef struct { char tag; real scale; int2 at; } Rule;\n")
k = kernels(
    r"""
    #include "types.h"
    #define EACH size_t i = get_global_id(0)
    kernel void typed(global real *y, const global real *in, Rule rule, float4 v, long big, global int *none) {
        EACH; y[i] = in[i] * rule.scale + rule.tag + rule.at.y + v.w + (big >> 40) + (none ? 1 : 0) + BIAS;
    }
    kernel void offset(global float *y) { y[get_global_id(1) * 32 + get_global_id(0)] = get_global_id(1); }
    kernel void in_place(global float *y) { EACH; y[i] = y[i] * y[i] + 1; }
    kernel void same_twice(global const float *x, global float *y) { EACH; y[i] = 3 * x[i]; }
    kernel void overlap(global float *y, global const float *x) { EACH; y[256 + i] = x[i] + y[i]; }
    kernel void padded(global float *y, global const float *x) { EACH; y[2 * i] = x[i]; }
    kernel void hidden(global float *y, global const float *x) { EACH; y[i] = -x[i]; }
    kernel void histogram(global int *y, global const float *x) { atomic_inc(y + (int)(x[get_global_id(0)] * 8)); }
    kernel void structs(global Rule *y, constant float *x) { EACH; y[i].scale = x[i]; y[i].at.x = i; }
    kernel void reverse(global float *y, global const float *x, local float *tile) {
        tile[get_local_id(0)] = x[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        y[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)];
    }
    kernel void resample(write_only image2d_t y, read_only image2d_t x, sampler_t s) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        write_imagef(y, at, read_imagef(x, s, at - 1) * (float4)(1, 2, 3, 4));
    }
    kernel void gated(global float *y, global const float *x) { EACH; y[i] = x[i] + 5; }
    kernel void chained(global float *y, global const float *x, float add) { EACH; y[i] = x[i] + add; }
    kernel void threaded(global float *y, int number) { EACH; y[i] += number; }
    """,
    "-I headers -D PRECISION=float -DBIAS=7 -cl-mad-enable",
)
x = random.random(N, np.float32)
got = {}


def launch(name, y, *arguments, sizes=((N,), (16,)), **options):
    k[name](queue, *sizes, y, *arguments, **options)
    got[name] = read(y, np.uint8)


rule = np.array([2, np.float32(1.5).view(np.int32), 3, 4], np.int32)
constants = np.float32([1, 2, 3, 4]), np.int64(1 << 41), None
source = buffer(x)
launch("typed", buffer(0 * x), source, rule, *constants, sizes=((N,), None))
launch("offset", buffer(x), sizes=((8, 6), (4, 2)), global_offset=(3, 5))
launch("in_place", buffer(x))
both = buffer(x)
launch("same_twice", both, both)
whole = buffer(np.tile(x, 2))
upper, lower = whole.get_sub_region(1024, 4096), whole.get_sub_region(0, 2048)
k["overlap"](queue, (256,), (16,), upper, lower)
got["overlap"] = read(whole, np.uint8)[:5120]
launch("padded", buffer(random.integers(0, 256, 8 * N, np.uint8)), source)  # the padding holds NaNs and huge numbers
launch("hidden", buffer(x), buffer(x, cl.mem_flags.HOST_NO_ACCESS))
launch("histogram", buffer(np.zeros(8, np.int32)), source)
launch("structs", buffer(np.zeros(16 * N, np.uint8)), source)
launch("reverse", buffer(0 * x), source, cl.LocalMemory(64))

pixels, result = random.integers(0, 256, (6, 10, 4), np.uint8), np.zeros((6, 10, 4), np.float32)
formats = [(cl.channel_order.BGRA, cl.channel_type.UNORM_INT8), (cl.channel_order.RGBA, cl.channel_type.FLOAT)]
images = [
    cl.create_image(context, cl.mem_flags.COPY_HOST_PTR, cl.ImageFormat(*form), (10, 6), hostbuf=array)
    for form, array in zip(formats, (pixels, result), strict=True)
]
sampler = cl.Sampler(context, False, cl.addressing_mode.CLAMP_TO_EDGE, cl.filter_mode.NEAREST)
k["resample"](queue, (10, 6), None, images[1], images[0], sampler)
cl.enqueue_copy(queue, result, images[1], origin=(0, 0), region=(10, 6))
got["resample"] = result.view(np.uint8).ravel()

# The input arrives only after the launch is enqueued, so a capture that waits there never ends.
gate, late, y = cl.UserEvent(context), buffer(0 * x), buffer(0 * x)
arrived = cl.enqueue_copy(queue, late, source, wait_for=[gate])
k["gated"](queue, (N,), (16,), y, late, wait_for=[arrived])
gate.set_status(cl.command_execution_status.COMPLETE)
got["gated"] = read(y, np.uint8)

unordered = cl.CommandQueue(context, properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
middle = buffer(0 * x)
first = k["chained"](unordered, (N,), (16,), middle, source, np.float32(1))
k["chained"](unordered, (N,), (16,), y, middle, np.float32(2), wait_for=[first]).wait()
assert np.array_equal(read(y), x + 1 + 2)


def count(number):
    own_queue, kernel = cl.CommandQueue(context), cl.Kernel(kernels.programs[0], "threaded")
    for _ in range(50):
        kernel(own_queue, (256,), (16,), quarters[number], np.int32(number + 1))
    own_queue.finish()


shared = buffer(np.arange(N, dtype=np.float32))
quarters = [shared.get_sub_region(1024 * number, 1024) for number in range(4)]
threads = [threading.Thread(target=count, args=(number,)) for number in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
assert np.array_equal(read(shared), np.arange(N) + np.repeat([50, 100, 150, 200], 256))

del got["structs"]  # a kernel may write anything to a struct's padding
np.savez("got.npz", **got)
print(queue.properties, hashlib.sha256(b"".join(got.values())).hexdigest(), flush=True)
os._exit(0)  # with or without a capture, NVIDIA's driver crashes as Python frees these objects
