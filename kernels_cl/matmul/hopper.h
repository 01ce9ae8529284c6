// The matrix product for Hopper, whose copy engine moves the operands and the results.
//
// A work-group makes a tile of TILE_M rows by TILE_N columns, and walks along k in steps of TILE_K. One warp only asks
// the engine for each step's slices. Each of the multiplying warps adds their products to its own WARP_M by WARP_N. A
// work-group stays on its compute unit for tile after tile, so the next slices arrive while the sums are written:
//
//   copying warp   | tile 0: steps 0 1 2 3 4 5 | tile 1: steps 0 1 2        3 4 5 |
//   multiplying            | 0 1 2 3 4 5 | results to local memory | 0 1 2 3 4 5 |
//   copy engine                                                    | results to out |
//
// If work-groups split K, each takes part of only one tile. The launch's dimensions are then as many tiles as the GPU
// can run at once, the splits, and those waves of tiles. STREAM_K is a finer way to share K, for f32.
//
//   slices.h         how a slice lies in local memory
//   hopper_walk.h    which tiles and steps a work-group takes
//   hopper_loads.h   the copying warp's work
//   hopper_wgmma.h   a step's products on tensor cores, for f16, bf16 and int8
//   hopper_fma.h     and in true f32
//   hopper_stores.h  writing the results
//   hopper_split.h   adding up a split's sums, and writing those
#pragma once

#include "slices.h"

#include "../shared/ring.h"
#include "../shared/split_k.h"  // SPLITS_K
#include "../shared/tma.h"
#include "output.h"

#ifndef TURNED
#define TURNED 0  // 1: wgmma makes the tile's transpose
#endif

// The copy engine takes rows of a multiple of 16 bytes. Four warps gather other rows of f32, in place of it.
#define X_GATHERED (X_ALIGNMENT < 16 && !X_PACKED)
#define Y_GATHERED (Y_ALIGNMENT < 16 && !Y_PACKED)
#define GATHERS (X_GATHERED || Y_GATHERED)

#if GATHERS && ELEMENT_BYTES < 4
#error unsupported: the copy engine takes rows of a multiple of 16 bytes, so this operand must be packed
#endif

#define WARPS_ACROSS (TILE_N / WARP_N)
#define MULTIPLYING_WARPS (TILE_M / WARP_M * WARPS_ACROSS)
#define LANE_SUMS (WARP_M * WARP_N / 32)
#define WARP_CORNER(warp) ((uint3)((warp) / WARPS_ACROSS * WARP_M, (warp) % WARPS_ACROSS * WARP_N, 0))
#define RESIDENT (ELEMENT_BYTES == 4 && MULTIPLYING_WARPS < 8 ? 2 : 1)  // work-groups on a compute unit
#define LENDS_REGISTERS (ELEMENT_BYTES == 4 && LANE_SUMS >= 64)  // the other warps lend them to those that multiply
#define COPIERS (GATHERS || LENDS_REGISTERS ? 128 : 64)  // the copying warp and its helpers; one makes out's map
#define GROUP (32 * MULTIPLYING_WARPS + COPIERS)
#define RING_BYTES (STAGES * STAGE_BYTES)
// Tiles in a band. Short ones put sharers close together; long ones keep more in the cache from wave to wave.
#define SHORT_BAND 4
#define LONG_BAND 16

INLINE sum4 four_of(const sum *sums, uint quad) {
    return (sum4)(sums[4 * quad], sums[4 * quad + 1], sums[4 * quad + 2], sums[4 * quad + 3]);
}

#if ELEMENT_BYTES == 4
#include "hopper_fma.h"
#else
#include "hopper_wgmma.h"
#endif

#include "hopper_loads.h"
#include "hopper_walk.h"
#if SPLITS_K
#include "hopper_split.h"
#else
#include "hopper_stores.h"
#endif

// STEPS_RUNNING is 1 if a step's products still run when start_step returns.
INLINE void multiply_tile(sum *sums, uint ring, Cursor *at, uint2 steps, uint k, uint warp) {
    Cursor read = *at;
    _Pragma("unroll 1") for (uint step = steps.x; step < steps.y; step++, advance(at)) {
        await_stage(*at);
        start_step(sums, ring + at->stage * STAGE_BYTES, warp, k - step * TILE_K);
        if (step >= steps.x + STEPS_RUNNING) end_reading(&read);
    }
    finish_steps(sums);
    if (STEPS_RUNNING && !SPLITS_K) end_reading(&read);
}

// `scratch` holds each work-group's tensor maps, and then what hopper_split.h or hopper_walk.h needs.
__kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void matmul(RING_ARGUMENTS) {
    REQUIRE_RESIDENT(RESIDENT);
    DECLARE_LOCAL_BYTES(ring, RING_BYTES + STAGING_BYTES + RING_BARRIER_BYTES);
    uint tiles = (((uint)m - 1) / TILE_M + 1) * (((uint)n - 1) / TILE_N + 1) * batches;
    uint tiles_at_once = get_num_groups(0), tile = get_group_id(2) * tiles_at_once + get_group_id(0);
    if (SPLITS_K && tile >= tiles) return;
    uint warp = same_in_warp(WARP), band = tiles <= tiles_at_once ? SHORT_BAND : LONG_BAND;
    Walk walk = start_walk(tile, tiles, ((uint)k - 1) / TILE_K + 1);
    const Output output = {out, scale, m, n, alpha};
    __global TensorMap *all_maps = (__global TensorMap *)scratch;
    __global TensorMap *maps = all_maps + ((size_t)tile * SPLITS + get_group_id(1)) * MAPS;
    const Operand left = {X_PACKED ? packed_x : x, m, k, X_GATHERED};
    const Operand right = {Y_PACKED ? packed_y : y, n, k, Y_GATHERED};

    // Making a map takes half a microsecond, so the warps make one each while the copying warp finds its first tile.
    // Once that asks for slices, a new map would wait behind them.
    Cursor at = prepare_ring(ring + RING_BYTES + STAGING_BYTES, 1 + GATHERS * COPIERS, MULTIPLYING_WARPS);
    if (warp / 2 == Y_MAPS / 2) make_slice_map(maps, warp, ring, Y_SLICE, right, batches);
    if (warp / 2 == X_MAPS / 2) make_slice_map(maps, warp, ring, X_SLICE, left, batches);
#if !SPLITS_K
    if (warp == MULTIPLYING_WARPS + 1) make_out_map(maps + OUT_MAP, ring + RING_BYTES, output, batches);
#endif
    bool leads = warp == MULTIPLYING_WARPS, copies = leads || (GATHERS && warp > MULTIPLYING_WARPS);
    uint3 corner = 0;
    uint2 pair = 0;
    if (copies) corner = corner_of(walk.tile, m, n, band), pair = pair_of(pairs, corner.z);
    barrier(CLK_LOCAL_MEM_FENCE);

    if (warp >= MULTIPLYING_WARPS) {
        KEEP_REGISTERS(dec, 40);
        if (!copies || !(GATHERS || is_elected())) return;
        while (true) {
            load_tile(ring, &at, maps, left, right, corner.xy, pair, walk.own, leads);
            if (!next_tile(&walk)) break;
            corner = corner_of(walk.tile, m, n, band), pair = pair_of(pairs, corner.z);
        }
        if (GATHERS) finish_copies();
        return;
    }

    KEEP_REGISTERS(inc, RESIDENT == 1 ? 232 : 216);
#if SPLITS_K
    Exchange exchange = open_exchange(all_maps + (size_t)tiles * SPLITS * MAPS, tiles, tile, warp);
#endif
    do {
        sum sums[MOST_SUMS] = {0};
        corner = corner_of(walk.tile, m, n, band) + WARP_CORNER(warp);
        if (INT8) prefetch_scales(output, corner.y);
        multiply_tile(sums, ring, &at, walk.own, k, warp);
#if SPLITS_K
        exchange_and_store(output, exchange, sums, ring, corner, warp);
#else
        if (join_runs(walk, sums, all_maps + tiles_at_once * MAPS, warp))
            store_sums(output, maps + OUT_MAP, sums, ring + RING_BYTES, corner, warp);
#endif
    } while (next_tile(&walk));
    AWAIT_STORES_READING(0);
}
