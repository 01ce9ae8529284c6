// decode on NVIDIA's tensor cores, for f16 or quantized activations. fragments.h has the arithmetic.
//
// A warp reads its weights straight into registers and its activations through the cache. It fetches nothing ahead:
// many warps with few registers hide memory latency better than fewer warps that prefetch.

#ifndef TENSOR_CORES
#define TENSOR_CORES 1
#endif
#ifndef RESIDENT
#define RESIDENT 0  // on Hopper: the groups that a compute unit must hold at once. 0: the compiler chooses
#endif

#include "fragments.h"
#include "tensor_stores.h"

#include "../shared/hopper_memory.h"

INLINE void load_rows(Activations *rows, Inputs in, uint first_row, uint at) {
    __global const run_bits *from =
        (__global const run_bits *)(in.x + (size_t)readable_row(first_row + OCTET, in.m) * in.k + at);
    UNROLL for (int run = 0; run < RUNS; run++) keep_run(rows, run, from[4 * run + QUARTER]);
#if INT8
    UNROLL for (int span = 0; span < SPANS; span++)
        UNROLL for (int i = 0; i < 2; i++) {
            size_t group = (at + span * SPAN) / DYNAMIC_GROUP;
            rows->scales[span][i] = in.x_scales[group * in.m + readable_row(first_row + 2 * QUARTER + i, in.m)];
        }
#endif
}

#define LANE_QUADS (2 * ROW_TILES * QUADS)
#define QUAD_SUMS(totals, i) (totals[(i) / QUADS / 2].sums[(i) / QUADS % 2] + (i) % QUADS * 4)

// Leaves the sum of all layers' totals with the first layer.
INLINE void sum_layers(Totals *totals, __local float4 shared[LANE_QUADS][WG], uint layer) {
    uint item = get_local_id(0);
    UNROLL for (int i = 0; i < LANE_QUADS; i++) {
        const float *sums = QUAD_SUMS(totals, i);
        if (layer) shared[i][item] = (float4)(sums[0], sums[1], sums[2], sums[3]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (layer) return;
    UNROLL for (int other = 1; other < LAYERS; other++)
        UNROLL for (int i = 0; i < LANE_QUADS; i++) {
            float4 more = shared[i][item + other * (WG / LAYERS)];
            float *sums = QUAD_SUMS(totals, i);
            sums[0] += more.x, sums[1] += more.y, sums[2] += more.z, sums[3] += more.w;
        }
}

MULTIPLY_KERNEL(decode) {
    __local float4 shared[LANE_QUADS][WG];
#if RESIDENT
    REQUIRE_RESIDENT(RESIDENT);
#endif
    Inputs in = {x, x_scales, weights, scales, zeros, m, k, n};
    Output output = {y, partials, bias, m, n};
    Place place = find_place(m);
    uint channel = place.channel + place.block * TILE_N, tile = readable_tile(channel, n);
    Totals totals[ROW_TILES] = {{{{0}}}};
    if (place.layer == 0) prefetch_bias(output, channel);

    for (uint at = place.first_k; at < k; at += place.k_stride) {
        Packed packed;
        load_weights(&packed, in, tile, at);
        Activations rows[ROW_TILES];
        UNROLL for (int i = 0; i < ROW_TILES; i++) load_rows(&rows[i], in, place.row + 8 * i, at);
        Unpacked unpacked;
        unpack_weights(&unpacked, &packed);
        UNROLL for (int i = 0; i < ROW_TILES; i++) multiply_rows(&totals[i], &unpacked, &rows[i]);
    }

    sum_layers(totals, shared, place.layer);
    if (place.layer == 0) store_totals(output, totals, place.row, channel);
}
