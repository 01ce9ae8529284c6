// The kernels that the workbench itself runs round a timed launch.

// Keeps the device busy while the host queues the launches to be timed, so that none waits for the host.
__kernel void delay(__global uint *sink, uint steps) {
    uint state = steps;
    for (uint step = 0; step < steps; step++) state = state * state + step;
    sink[0] = state;
}

// Reads the ballast, which pushes all else out of the caches. Writing it would leave dirty lines for the
// timed kernel to write back. The ballast holds no zero, so nothing is stored.
__kernel void evict(__global uint *sink, __global const uint4 *ballast) {
    uint4 words = ballast[get_global_id(0)];
    if ((words.x & words.y & words.z & words.w) == 0) sink[0] = 0;
}
