// How the tensor-core kernels store a warp's totals. A lane has four neighbouring channels of each of its rows.
#pragma once

#include "fragments.h"

// Fetches the bias into the cache early, so that the final stores need not wait for memory.
INLINE void prefetch_bias(Output output, uint first_channel) {
    prefetch_to_cache(output.bias + min(first_channel + OCTET * LANE_CHANNELS, output.n - 1));
}

// `at` counts halves or floats. With `aligned` all four channels exist, and go out as one.
INLINE void store_quad(__global void *to, size_t at, const float *sums, uint channels, bool halves, bool aligned) {
    __global half *to_halves = (__global half *)to + at;
    __global float *to_floats = (__global float *)to + at;
    if (!aligned) {
        UNROLL for (int i = 0; i < 4; i++) {
            if (i < channels && halves) vstore_half(sums[i], i, to_halves);
            if (i < channels && !halves) to_floats[i] = sums[i];
        }
    } else if (halves) {
        *(__global uint2 *)to_halves = (uint2)(pack_halves(sums[0], sums[1]), pack_halves(sums[2], sums[3]));
    } else {
        *(__global float4 *)to_floats = (float4)(sums[0], sums[1], sums[2], sums[3]);
    }
}

// From the lane's first row on. A `partial` sum is of floats, and gets its bias later.
INLINE void store_rows(Output output, const Totals *totals, int quad, uint row, uint channel, bool partial,
                       bool aligned) {
    float bias[4];
    UNROLL for (int i = 0; i < 4; i++) bias[i] = partial ? 0 : output.bias[min(channel + i, output.n - 1)];
    __global void *to = partial ? (__global void *)output.partials : (__global void *)output.y;
    size_t first = ((partial ? get_group_id(1) * output.m : 0) + row) * output.n + channel;
    UNROLL for (int i = 0; i < 2 * ROW_TILES; i++) {
        uint down = i / 2 * 8 + i % 2;
        float sums[4];
        UNROLL for (int j = 0; j < 4; j++) sums[j] = totals[i / 2].sums[i % 2][4 * quad + j] + bias[j];
        if (row + down < output.m)
            store_quad(to, first + (size_t)down * output.n, sums, output.n - channel, HALF && !partial, aligned);
    }
}

// The constants give each way of storing a loop of its own, so that the usual one is short.
INLINE void store_totals(Output output, const Totals *totals, uint first_row, uint first_channel) {
    bool partial = get_num_groups(1) > 1, aligned = output.n % 4 == 0;
    UNROLL for (int quad = 0; quad < QUADS; quad++) {
        uint row = first_row + 2 * QUARTER, channel = first_channel + quad_channel(quad);
        if (row >= output.m || channel >= output.n) continue;
        if (!partial && aligned) store_rows(output, totals, quad, row, channel, false, true);
        else if (!partial) store_rows(output, totals, quad, row, channel, false, false);
        else if (aligned) store_rows(output, totals, quad, row, channel, true, true);
        else store_rows(output, totals, quad, row, channel, true, false);
    }
}
