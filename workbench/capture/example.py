"""A small pyopencl application for the notebook to capture: three steps of a transformer block, 20 times over.

python example.py DEVICE_NAME
"""

import sys
import warnings

import numpy as np
import pyopencl as cl

from workbench.backends.opencl.devices import platforms  # pyopencl's own list lacks the `cpu` extra's runtime

ROWS, COLS, STEPS = 64, 768, 20
SOURCE = """
__kernel void bias_gelu(__global float *y, __global const float *x, __global const float *bias) {
    const size_t at = get_global_id(1) * COLS + get_global_id(0);
    const float v = x[at] + bias[get_global_id(0)];
    y[at] = 0.5f * v * (1 + tanh(0.7978845608f * (v + 0.044715f * pow(v, 3.0f))));
}

// A work-group normalizes a row, and takes its own size to be GROUP.
__kernel void rms_norm(__global float *y, __global const float *x) {
    __local float sums[GROUP];
    const size_t row = get_group_id(0) * COLS, lane = get_local_id(0);
    float sum = 0;
    for (size_t col = lane; col < COLS; col += GROUP) sum += x[row + col] * x[row + col];
    sums[lane] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    sum = 0;
    for (int other = 0; other < GROUP; other++) sum += sums[other];
    for (size_t col = lane; col < COLS; col += GROUP) y[row + col] = x[row + col] * rsqrt(sum / COLS + 1e-6f);
}

__kernel void transpose(__global float *y, __global const float *x) {
    y[get_global_id(0) * ROWS + get_global_id(1)] = x[get_global_id(1) * COLS + get_global_id(0)];
}
"""


def main(name: str) -> None:
    warnings.simplefilter("ignore", cl.CompilerWarning)
    devices = (device for platform in platforms() for device in platform.get_devices())
    context = cl.Context([next(each for each in devices if name.startswith(f"{each.name.strip()} ("))])
    queue, program = (
        cl.CommandQueue(context),
        cl.Program(context, SOURCE).build(f"-DROWS={ROWS} -DCOLS={COLS} -DGROUP=64"),
    )
    bias_gelu, rms_norm, transpose = program.bias_gelu, program.rms_norm, program.transpose
    values = np.random.default_rng(0).standard_normal((ROWS, COLS), np.float32)
    x, bias = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each) for each in (values, values[0]))
    active, normal, y = (cl.Buffer(context, cl.mem_flags.READ_WRITE, values.nbytes) for _ in range(3))
    for _ in range(STEPS):
        bias_gelu(queue, (COLS, ROWS), (8, 8), active, x, bias)
        rms_norm(queue, (ROWS * 64,), (64,), normal, active)
        transpose(queue, (COLS, ROWS), (8, 8), y, normal)
    cl.enqueue_copy(queue, values, y)
    print(f"The mean is {values.mean():.4f}.")


if __name__ == "__main__":
    main(sys.argv[1])
