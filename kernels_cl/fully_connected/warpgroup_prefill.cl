// prefill with Hopper's wgmma, for f16 or quantized activations.
//
// A group stays on its compute unit, and makes one tile after another. Its warpgroups, of four warps each, have roles:
//
//   copiers       bring weights, scales and activations into a ring in local memory      stages.h
//   quantizers    with FUSED, turn the activations there into int8                       quantize_stage.h
//   multipliers   each make 64 channels of the tile's TILE_M rows                        warpgroup_products.h
//
// A running wgmma takes over half of the cycles in which other instructions could issue, so their time mostly adds to
// its own, however they are ordered. What counts is how few they are, and that two warpgroups hide each other's waits.
// So a narrow tile has two LAYERS of multipliers, which take steps in turn.
//
// Groups that split K each take a run of steps of one tile, and add up their sums within this launch.

#ifndef TENSOR_CORES
#define TENSOR_CORES 1
#define PREFILL 1
#define WARPGROUPS 1
#define TILE_M 64
#define TILE_N 16
#define TILE_K 128
#define BLOCKS 4
#define WG 128
#define GROUP_ITEMS 256
#endif
#ifndef STAGES
#define STAGES 3  // steps that local memory holds
#endif
#ifndef LENDS_REGISTERS
#define LENDS_REGISTERS 0  // 1: the multipliers need more than an equal share
#endif
#ifndef COPY_ENGINE
#define COPY_ENGINE 0  // 1: the copy engine brings the activations. It starts later, and then saves instructions
#endif
#ifndef SLICE_K
#define SLICE_K 64  // whose weights are unpacked at once: a span or part of one
#endif

#include "quantize_stage.h"
#include "warpgroup_products.h"
#include "warpgroup_stores.h"

#define sum float
#define sum4 float4
#define as_sum4 as_float4
#include "../shared/split_k.h"  // SPLITS_K

#if TILE_M % 16 || TILE_N != 16 || TILE_K % 128 || BLOCKS % 4 || STAGES % LAYERS
#error unsupported: wgmma needs rows in 16s, TILE_N 16, steps in 128s, warps in fours, and LAYERS to divide STAGES
#endif

// After the stages: where a tensor map is drafted, and two sets of mbarriers.
#define DRAFT_AT (STAGES * STAGE_BYTES)
#define BARRIERS_AT (DRAFT_AT + TENSOR_MAP_BYTES)

INLINE void multiply_tiles(Work work, Cursor at, Output output, __local int *is_last) {
    __global ulong *scratch = (__global ulong *)output.partials;
    open_counter(scratch);
    work.first_step += LAYER, at.stage = LAYER;
    FOR_TILES(tile, work) {
        uint row = first_row_of(work, tile) + 2 * QUARTER, channel = first_channel_of(work, tile) + LANE_CHANNEL;
        uint last = output.n - 1;
        prefetch_to_cache(output.bias + min(channel, last));
        float totals[LANE_SUMS] = {0};
        bool has_steps = (!SPLITS_K && LAYERS == 1) || work.first_step < work.end_step;
        if (has_steps) multiply_tile(totals, work, &at);
        float2 bias = (float2)(output.bias[min(channel, last)], output.bias[min(channel + 1, last)]);
        if (LAYERS > 1 && !join_layers(totals, work.ring)) return;
        if (!join_splits(totals, LANE_SUMS, LAYER_ITEMS, row < output.m && channel <= last, scratch, is_last)) return;
        store_rows(output, totals, bias, row, channel);
    }
}

MULTIPLY_KERNEL(prefill) {
    __local int is_last;
    DECLARE_LOCAL_BYTES(ring, BARRIERS_AT + 2 * RING_BARRIER_BYTES);
    REQUIRE_RESIDENT(1);
    uint2 steps = own_steps(((uint)k + TILE_K - 1) / TILE_K);
    uint row_tiles = ((uint)m + TILE_M - 1) / TILE_M, channel_tiles = ((uint)n + GROUP_CHANNELS - 1) / GROUP_CHANNELS;
    Work work = {ring, row_tiles, row_tiles * channel_tiles, steps.x, steps.y};
    Cursor start = prepare_ring(ring + BARRIERS_AT, COPIERS + COPY_ENGINE, BLOCKS);
    if (FUSED) prepare_ring(as_quantizer(start).barriers, 1, patches_in_stage(m));
    barrier(CLK_LOCAL_MEM_FENCE);

    uint item = get_local_id(0);
    if (item < WG) {
        KEEP_REGISTERS(inc, MULTIPLIER_REGISTERS);
        multiply_tiles(work, start, (Output){y, partials, bias, m, n}, &is_last);
    } else if (!FUSED || item < WG + COPIERS) {
        KEEP_REGISTERS(dec, COPIER_REGISTERS);
        __global TensorMap *map = (__global TensorMap *)maps + get_group_id(0) * SPLITS + get_group_id(1);
        copy_tiles(work, start, (Inputs){x, x_scales, weights, scales, zeros, m, k, n}, map, ring + DRAFT_AT);
    } else {
        quantize_tiles(work, start, patches_in_stage(m));
    }
}
