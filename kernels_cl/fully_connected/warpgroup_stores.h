// How warpgroup_prefill.cl adds up its layers' totals, and stores them. wgmma.h says which totals a lane has.
#pragma once

#include "wgmma.h"

#ifndef ODD_N
#define ODD_N 1  // 0: N is even. Testing that at run time would make large tiles spill
#endif

INLINE void meet_multipliers(void) { asm volatile("bar.sync 1, %0;" : : "n"(WG) : "memory"); }

// Returns true in the first layer, whose totals are then those of all. The others' come through the ring, so such a
// group makes only one tile.
INLINE bool join_layers(float *totals, uint ring) {
    const uint layer_bytes = 4 * LANE_SUMS * LAYER_ITEMS;
    uint own = ring + (uint)get_local_id(0) % LAYER_ITEMS * 16;
    meet_multipliers();
    UNROLL for (int i = 0; i < LANE_SUMS; i += 4)
        if (LAYER)
            store_to_local(own + (LAYER - 1) * layer_bytes + 4 * i * LAYER_ITEMS,
                           as_uint4((float4)(totals[i], totals[i + 1], totals[i + 2], totals[i + 3])));
    meet_multipliers();
    if (LAYER) return false;
    UNROLL for (int other = 0; other < LAYERS - 1; other++)
        UNROLL for (int i = 0; i < LANE_SUMS; i += 4) {
            float4 more = as_float4(load_local_quad(own + other * layer_bytes + 4 * i * LAYER_ITEMS));
            totals[i] += more.x, totals[i + 1] += more.y, totals[i + 2] += more.z, totals[i + 3] += more.w;
        }
    return true;
}

// From the lane's first row on. Unless rows have an odd length, its two channels go out as one.
INLINE void store_rows(Output output, const float *totals, float2 bias, uint first_row, uint channel) {
    __global element *first = output.y + (size_t)first_row * output.n + channel;
    int rows = channel < output.n ? output.m - first_row : 0, second_rows = channel + 1 < output.n ? rows : 0;
    UNROLL for (int j = 0; j < LANE_SUMS / 2; j++) {
        int i = j / 2 * 4 + j % 2, down = j / 2 * 8 + j % 2;
        __global element *to = first + (size_t)down * output.n;
        float2 pair = (float2)(totals[i], totals[i + 2]) + bias;
        uint halves = round_pair(pair);
        if (down < rows) {
            if (ODD_N && HALF) *(__global ushort *)to = halves;
            else if (ODD_N) *(__global float *)to = pair.x;
            else if (HALF) *(__global uint *)to = halves;
            else *(__global float2 *)to = pair;
        }
        if (ODD_N && down < second_rows) {
            if (HALF) *(__global ushort *)(to + 1) = halves >> 16;
            else *(__global float *)(to + 1) = pair.y;
        }
    }
}
