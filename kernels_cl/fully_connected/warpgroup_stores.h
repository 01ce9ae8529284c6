// How warpgroup_prefill.cl adds up its layers' totals, and stores them. wgmma.h says which totals a lane has.
#pragma once

#include "wgmma.h"

#ifndef ODD_N
#define ODD_N 1  // 0: N is even. Testing that at run time would make large tiles spill
#endif

INLINE void meet_multipliers(void) { asm volatile("bar.sync 1, %0;" : : "n"(WG) : "memory"); }

// Returns true in the first layer, whose totals are then those of all. The others' come through the ring, so such a
// group does only one job.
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

// A quad is a lane's four totals in eight rows.
#define QUADS (LANE_SUMS / 4)
INLINE float4 quad_of(const float *totals, int quad) {
    return (float4)(totals[4 * quad], totals[4 * quad + 1], totals[4 * quad + 2], totals[4 * quad + 3]);
}

// Where a lane's next quad goes. `rows` counts those of y from there on, and is 0 past its last channel.
typedef struct {
    __global element *to;
    int rows;
    bool has_second_channel;
} Target;

INLINE Target target_of(Output output, Origin lane) {
    return (Target){output.y + (size_t)lane.row * output.n + lane.channel,
                    lane.channel < output.n ? output.m - lane.row : 0, lane.channel + 1 < output.n};
}

INLINE void skip_quads(Output output, Target *target, uint count) {
    target->to += (size_t)output.n * (8 * count), target->rows -= 8 * count;
    asm volatile("" : "+l"(target->to));  // or the compiler keeps a pointer for each row
}

// Unless rows have an odd length, the lane's two channels go out as one.
INLINE void store_quad(Output output, Target target, float4 four, float2 bias) {
    UNROLL for (int down = 0; down < 2; down++) {
        __global element *to = target.to + down * output.n;
        float2 pair = (down ? four.yw : four.xz) + bias;
        uint halves = round_pair(pair);
        if (down < target.rows) {
            if (ODD_N && HALF) *(__global ushort *)to = halves;
            else if (ODD_N) *(__global float *)to = pair.x;
            else if (HALF) *(__global uint *)to = halves;
            else *(__global float2 *)to = pair;
        }
        if (ODD_N && down < target.rows && target.has_second_channel) {
            if (HALF) *(__global ushort *)(to + 1) = halves >> 16;
            else *(__global float *)(to + 1) = pair.y;
        }
    }
}

INLINE void store_totals(Output output, Target target, const float *totals, float2 bias) {
    UNROLL for (int quad = 0; quad < QUADS; quad++, skip_quads(output, &target, 1))
        store_quad(output, target, quad_of(totals, quad), bias);
}
