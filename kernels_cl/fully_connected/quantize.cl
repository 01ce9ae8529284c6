// Dynamic quantization as a launch of its own. rounding.h has the arithmetic.
//
// A work-item takes 16 activations, so a group takes a team of 1 to 8 work-items.

#ifndef DYNAMIC_GROUP
#define DYNAMIC_GROUP 128
#endif

#include "../shared/team.h"
#include "rounding.h"

#define QUANTIZE_WG 128
#define ITEM_K 16
#define TEAM (DYNAMIC_GROUP / ITEM_K)

INLINE float team_max(float value, __local float *shared) {
#if __OPENCL_C_VERSION__ >= 300 && defined(__opencl_c_subgroups) && defined(cl_khr_subgroup_shuffle)
    if (get_max_sub_group_size() % TEAM == 0) {
        UNROLL for (uint distance = 1; distance < TEAM; distance *= 2)
            value = fmax(value, sub_group_shuffle_xor(value, distance));
        return value;
    }
#endif
    return team_reduce(TEAM_MAX, value, TEAM, shared);
}

// Returns inf if there is a NaN. Without their signs, floats are in the order of their bits, and NaN is last.
INLINE float largest_of(const float *values) {
    uint largest = 0;
    UNROLL for (int i = 0; i < ITEM_K; i++) largest = max(largest, as_uint(fabs(values[i])));
    return as_float(min(largest, as_uint(INFINITY)));
}

// Of eight activations, the four that meet a word's low nibbles, or its high ones. Adding 1.5 * 2^23 rounds a small
// float, and leaves the whole number in its low bits.
INLINE uint quantized_word(const float *eight, float scale, bool high) {
    uint bits[4];
    UNROLL for (int i = 0; i < 4; i++)
        bits[i] = as_uint(exact_quotient(eight[K_OF_BYTE(4 * high + i)], scale) + 0x1.8p23f);
    return as_uint((uchar4)(bits[0], bits[1], bits[2], bits[3]));
}

__kernel __attribute__((reqd_work_group_size(QUANTIZE_WG, 1, 1))) void quantize(
    __global activation *restrict quantized, __global float *restrict x_scales, __global const element *restrict x,
    int m, int k) {
    __local float shared[QUANTIZE_WG];
    size_t start = ITEM_K * get_global_id(0);
    bool inside = start < (size_t)m * k;
    float values[ITEM_K];
    UNROLL for (int i = 0; i < ITEM_K; i += 8) load_vector(values + i, x + (inside ? start : 0) + i);
    float largest = team_max(largest_of(values), shared);
    if (!inside) return;

    float scale = scale_for(largest);
#if INT8
    // wgmma takes the low nibbles of four words, then the high ones.
    const uint next_word = WARPGROUPS ? 1 : 2, next_half = WARPGROUPS ? 4 : 1;
    __global uint *to = (__global uint *)quantized + start / 32 * 8 + start / 8 % 4 * next_word;
    UNROLL for (int word = 0; word < ITEM_K / 8; word++)
        UNROLL for (int high = 0; high < 2; high++)
            to[word * next_word + high * next_half] = quantized_word(values + 8 * word, scale, high);
    if (start % DYNAMIC_GROUP) return;
    uint row = start / (uint)k;
    size_t group = (uint)(start - (size_t)row * k) / DYNAMIC_GROUP;
    x_scales[WARPGROUPS ? group * SCALED_ROWS(m) + scale_place(row) : group * m + row] = scale;
#else
    UNROLL for (int i = 0; i < ITEM_K; i++) quantized[start + i] = rint(exact_quotient(values[i], scale)) * scale;
#endif
}
