// A kernel whose time is known up to a factor, to test the workbench's own verdicts with: it is proportional
// to `steps`. Each work-item repeats y = y / 2 + x, which settles at 2 * x.

#ifndef COPY
#define COPY 0  // changes the build but not the work, to make configurations that are truly alike
#endif

__kernel void steady(__global float4 *y, __global const float4 *x, int steps) {
    float4 input = x[get_global_id(0)], value = COPY + 1;
    for (int step = 0; step < steps; step++) value = value * 0.5f + input;
    y[get_global_id(0)] = value;
}
