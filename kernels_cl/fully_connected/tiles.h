// The tunables, and how decode and prefill divide the work.
//
// A unit is a work-item or, on tensor cores, a warp. It makes a tile of TILE_M rows by TILE_N channels. BLOCKS
// units of a group lie side by side, and the group has LAYERS such rows of units:
//
//              decode: layers take steps of k in turn         prefill: layers take more rows
//   layer 0    | tile 0, steps 0, 2 | tile 1, steps 0, 2 |    | rows 0..3 | rows 0..3 |
//   layer 1    | tile 0, steps 1, 3 | tile 1, steps 1, 3 |    | rows 4..7 | rows 4..7 |
//
// Groups along the launch's second dimension take steps in turn as well. A tile that hangs over the edge reads
// the last rows or channels again, and stores nothing for them. warpgroup_prefill.cl divides the work in its own way.
#pragma once

#define VEC 8
#include "../shared/vector.h"  // HALF
#include "layout.h"

#ifndef PREFILL
#define PREFILL 0  // 1: build prefill in place of decode
#endif
#ifndef INT8
#define INT8 (DYNAMIC_GROUP > 0)  // 1: integer dot products. 0: quantized activations are scaled back to floats
#endif
#ifndef TENSOR_CORES
#define TENSOR_CORES 0  // 1: multiply with mma.sync
#endif
#ifndef WARPGROUPS
#define WARPGROUPS 0  // 1: on tensor cores, prefill multiplies with wgmma
#endif
#ifndef FUSED
#define FUSED 0  // 1: with wgmma, each group quantizes the f16 activations that it needs
#endif
#ifndef TILE_M
#define TILE_M (TENSOR_CORES ? 8 : 1)  // rows in a tile
#endif
#ifndef TILE_N
#define TILE_N (TENSOR_CORES ? 32 : 4)  // channels in a tile: 4, 8 or 16; with mma.sync 32 or 64; with wgmma 16
#endif
#ifndef TILE_K
#define TILE_K 32  // k in a step; except with wgmma it divides K, and off the tensor cores both kinds of group
#endif
#ifndef BLOCKS
#define BLOCKS (TENSOR_CORES ? 1 : 8)  // tiles side by side in a group
#endif
#ifndef WG
#define WG 64  // work-items in a group that multiply
#endif
#ifndef GROUP_ITEMS
#define GROUP_ITEMS WG  // with wgmma there are more, which copy and quantize
#endif

#define UNIT_ITEMS (TENSOR_CORES ? 32 : 1)
#define LAYERS (WG / UNIT_ITEMS / BLOCKS)
#define GROUP_ROWS (PREFILL ? LAYERS * TILE_M : TILE_M)
#define GROUP_CHANNELS (BLOCKS * TILE_N)
#define STEPS_AT_ONCE (PREFILL ? 1 : LAYERS)
#define SPAN SPAN_WITHIN(TILE_K)
#define SPANS (TILE_K / SPAN)
#define PARTS (INT8 ? 2 : 4)  // on tensor cores: 32-bit registers for 8 activations, or 8 unpacked weights

#if FUSED
typedef half activation;
#elif INT8
typedef char activation;
#elif DYNAMIC_GROUP
typedef float activation;
#else
typedef element activation;
#endif

// x_scales is [k / DYNAMIC_GROUP][m]; partials is [split][m][n]. wgmma orders both in its own way, and has a tensor map
// for each group in `maps`.
#define MULTIPLY_KERNEL(name)                                                                                   \
    __kernel __attribute__((reqd_work_group_size(GROUP_ITEMS, 1, 1))) void name(                                \
        __global element *restrict y, __global float *restrict partials, __global const activation *restrict x, \
        __global const float *restrict x_scales, __global const uchar *restrict weights,                        \
        __global const float *restrict scales, __global const uchar *restrict zeros,                            \
        __global const float *restrict bias, __global uchar *restrict maps, int m, int k, int n)

typedef struct {
    uint row, channel;       // the group's corner
    uint block, layer;       // the unit's place in the group
    uint first_k, k_stride;  // the steps that it takes
} Place;

// Rows vary fastest, so that groups that run together share their weights in the cache.
INLINE Place find_place(uint m) {
    uint row_groups = (m + GROUP_ROWS - 1) / GROUP_ROWS, group = get_group_id(0), unit = get_local_id(0) / UNIT_ITEMS;
    Place place;
    place.row = group % row_groups * GROUP_ROWS;
    place.channel = group / row_groups * GROUP_CHANNELS;
    place.block = unit % BLOCKS;
    place.layer = unit / BLOCKS;
    place.first_k = (get_group_id(1) * STEPS_AT_ONCE + (PREFILL ? 0 : place.layer)) * TILE_K;
    place.k_stride = get_num_groups(1) * STEPS_AT_ONCE * TILE_K;
    return place;
}

INLINE uint readable_row(uint row, uint m) { return min(row, m - 1); }
INLINE uint readable_tile(uint channel, uint n) { return min(channel, ((n - 1) | (CHANNEL_PADDING - 1)) + 1 - TILE_N); }

typedef struct {
    __global element *y;
    __global float *partials;
    __global const float *bias;
    uint m, n;
} Output;

INLINE void store_output(Output output, uint row, uint channel, float sum) {
    if (row >= output.m || channel >= output.n) return;
    size_t at = (size_t)row * output.n + channel;
    if (get_num_groups(1) > 1) output.partials[get_group_id(1) * output.m * output.n + at] = sum;
    else store_element(output.y + at, sum + output.bias[channel]);
}

// Ends decode: `sums` is [LAYERS][TILE_M][GROUP_CHANNELS].
INLINE void store_sum_of_layers(Output output, Place place, __local const float *sums) {
    if (WG > 1) barrier(CLK_LOCAL_MEM_FENCE);
    uint count = min((uint)TILE_M, output.m - place.row) * GROUP_CHANNELS;
    for (uint at = get_local_id(0); at < count; at += WG) {
        float sum = 0;
        for (int layer = 0; layer < LAYERS; layer++) sum += sums[layer * TILE_M * GROUP_CHANNELS + at];
        store_output(output, place.row + at / GROUP_CHANNELS, place.channel + at % GROUP_CHANNELS, sum);
    }
}
