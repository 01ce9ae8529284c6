// Dynamic quantization as a launch of its own. rounding.h has the arithmetic.
//
// A work-item takes 8 activations, so a group takes a team of 2 to 16 work-items.

#ifndef DYNAMIC_GROUP
#define DYNAMIC_GROUP 128
#endif

#include "../shared/team.h"
#include "rounding.h"

#define QUANTIZE_WG 128
#define TEAM (DYNAMIC_GROUP / 8)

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

__kernel __attribute__((reqd_work_group_size(QUANTIZE_WG, 1, 1))) void quantize(
    __global activation *restrict quantized, __global float *restrict x_scales, __global const element *restrict x,
    int m, int k) {
    __local float shared[QUANTIZE_WG];
    size_t start = 8 * get_global_id(0);
    bool inside = start < (size_t)m * k;
    float values[8], largest = 0;
    load_vector(values, x + (inside ? start : 0));
    UNROLL for (int i = 0; i < 8; i++) largest = isnan(values[i]) ? INFINITY : fmax(largest, fabs(values[i]));
    largest = team_max(largest, shared);
    if (!inside) return;

    float scale = scale_for(largest);
#if INT8
    uint words[2] = {0, 0};
    UNROLL for (int byte = 0; byte < 8; byte++)
        words[byte / 4] |= (quantized_bits(values[K_OF_BYTE(byte)], scale) & 0xFF) << byte % 4 * 8;
    if (WARPGROUPS) {  // wgmma takes the low nibbles of four words, then the high ones
        __global uint *to = (__global uint *)quantized + start / 32 * 8 + start / 8 % 4;
        to[0] = words[0], to[4] = words[1];
    } else {
        *(__global uint2 *)(quantized + start) = (uint2)(words[0], words[1]);
    }
    if (start % DYNAMIC_GROUP) return;
    uint row = start / (uint)k;
    size_t group = (uint)(start - (size_t)row * k) / DYNAMIC_GROUP;
    x_scales[WARPGROUPS ? group * SCALED_ROWS(m) + scale_place(row) : group * m + row] = scale;
#else
    UNROLL for (int i = 0; i < 8; i++) values[i] = rint(exact_quotient(values[i], scale)) * scale;
    vstore8(vload8(0, values), 0, quantized + start);
#endif
}
