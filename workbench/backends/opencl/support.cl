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

// Each work-item folds its share of the pieces into a state. A round is one-to-one, so one changed piece always shows.
__kernel void fingerprint(__global uint4 *states, __global const uint4 *pieces, uint count) {
    uint4 state = 0;
    _Pragma("unroll 4") for (size_t at = get_global_id(0); at < count; at += get_global_size(0)) {
        state = (state ^ pieces[at]) * 0x9E3779B1u;
        state = ((state ^ state >> 15) + 0x165667B1u) * 0x85EBCA77u;
        state = (state ^ state >> 13).yzwx;
    }
    states[get_global_id(0)] = state;
}

// Fills local memory, which keeps what the last kernel left there. Each group first waits a little for `units` groups
// to have begun, so that on a CPU no thread takes them all and leaves another thread's memory as it was.
__kernel void poison_local(volatile __global uint *arrived, volatile __local uint *words, uint count, uint word,
                           uint units) {
    if (get_local_id(0) == 0) {
        atomic_inc(arrived);
        for (uint turn = 0; turn < 1u << 20 && atomic_or(arrived, 0) < units; turn++) {}
    }
    for (uint at = get_local_id(0); at < count; at += get_local_size(0)) words[at] = word;
}
