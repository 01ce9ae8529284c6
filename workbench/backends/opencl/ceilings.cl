// The most that a device can do, for rooflines: a plain copy, and multiply-adds that touch no memory.

#ifndef WIDTH
#define WIDTH 4  // floats in a vector: 2, 4, 8 or 16
#endif
#ifndef PER_ITEM
#define PER_ITEM 1  // vectors that a work-item copies
#endif
#ifndef STREAM
#define STREAM 0  // 1: store past a CPU's caches, which saves reading y first. It needs clang
#endif

#define CHAINS 8  // independent sums, to cover the latency of a multiply-add
#define PASTE(type, width) type##width
#define VECTOR_OF(type, width) PASTE(type, width)
typedef VECTOR_OF(float, WIDTH) vector;

// The work-items cover the arrays exactly.
__kernel void copy(__global vector *restrict y, __global const vector *restrict x) {
    size_t group = get_local_size(0), first = get_group_id(0) * group * PER_ITEM + get_local_id(0);
    for (int k = 0; k < PER_ITEM; k++) {
#if STREAM
        __builtin_nontemporal_store(x[first + k * group], y + first + k * group);
#else
        y[first + k * group] = x[first + k * group];
#endif
    }
}

// Each chain of sum = sum * factor + 1 settles at 1 / (1 - factor), wherever it starts.
__kernel void multiply_add(__global vector *restrict y, __global const vector *restrict x, float factor, int steps) {
    vector sums[CHAINS], total = 0;
    _Pragma("unroll") for (int chain = 0; chain < CHAINS; chain++) sums[chain] = x[get_global_id(0)] + chain;
    _Pragma("unroll 8") for (int step = 0; step < steps; step++) {
        _Pragma("unroll") for (int chain = 0; chain < CHAINS; chain++) sums[chain] = sums[chain] * factor + 1;
    }
    _Pragma("unroll") for (int chain = 0; chain < CHAINS; chain++) total += sums[chain];
    y[get_global_id(0)] = total / CHAINS;
}
