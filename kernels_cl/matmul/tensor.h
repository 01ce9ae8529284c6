// The matrix product on NVIDIA's tensor cores, for f16, bf16 and int8: with wgmma on Hopper, or mma.sync from sm_80.
//
// A work-group makes a tile of TILE_M rows by TILE_N columns, and walks along k in steps of TILE_K. A step's slices of
// x and y pass through a ring of STAGES stages in local memory. Copies run ahead of the products, and one barrier in
// each step keeps the two apart. With wgmma, the step before may still be running:
//
//   | step - 1: still being read | step: multiplied | step + 1: arriving | step + 2: being asked for |
//
//   tensor_slices.h    how a slice lies in local memory, and the copies
//   tensor_wgmma.h     the products, where each four warps make 64 rows
//   tensor_mma.h       the products, where each warp makes a rectangle
//   tensor_stores.h    writing the sums
//   tensor_packing.h   a first launch, for operands that can't be copied as they are stored
#pragma once

#include "types.h"

#include "../shared/ptx.h"
#include "../shared/split_k.h"  // SPLITS_K
#include "tensor_packing.h"     // X_PACKED and Y_PACKED

#ifndef WARPGROUPS
#define WARPGROUPS 0  // 1: wgmma; 0: mma.sync
#endif
#ifndef TILE_M
#define TILE_M 64  // rows that a work-group makes: 16, 32, 64 or 128 for mma.sync; a multiple of 64 for wgmma
#endif
#ifndef TILE_N
#define TILE_N 64  // columns that a work-group makes: 32, 64, 128 or, for wgmma, 96, 160, 192 or 256
#endif
#ifndef TILE_K
#define TILE_K 64  // values of k in a step: 64, 128 or 256 bytes of them
#endif
#ifndef STAGES
#define STAGES 2  // steps that local memory holds: from 2 for mma.sync and 3 for wgmma
#endif

#if WARPGROUPS
#define WARPS_DOWN (TILE_M / 16)
#define WARPS_ACROSS 1
#else
#define WARPS_DOWN (TILE_M >= 64 ? 2 : 1)
#define WARPS_ACROSS (TILE_M >= 64 || TILE_N == 32 ? 2 : 4)
#endif
#define GROUP (32 * WARPS_DOWN * WARPS_ACROSS)
#define COPIERS (GROUP == 384 ? 256 : GROUP)  // a power of two, so that they cover a slice's rows evenly
#define WARP_M (TILE_M / WARPS_DOWN)
#define WARP_N (TILE_N / WARPS_ACROSS)
#define WARP_ROW ((uint)get_local_id(0) / 32 / WARPS_ACROSS * WARP_M)
#define WARP_COLUMN ((uint)get_local_id(0) / 32 % WARPS_ACROSS * WARP_N)
#define LANE ((uint)get_local_id(0) % 32)
// A lane has 4 sums in each block of 16 rows by 8 columns: rows LANE / 4 and 8 below it, in two neighbouring columns.
#define LANE_SUMS (WARP_M * WARP_N / 32)
#define FIRST_SUM(row, column) ((row) / 16 * (WARP_N / 2) + (column) / 2)

#define STEPS_AHEAD (STAGES - 1 - WARPGROUPS)
#define BAND_TILES 8

#include "tensor_slices.h"
#include "tensor_stores.h"
#if WARPGROUPS
#include "tensor_wgmma.h"
#else
#include "tensor_mma.h"
#endif

// Tiles are numbered down bands of BAND_TILES rows, so that those that run together share both operands in the cache.
INLINE uint2 corner_of(uint tile, uint tiles_down, uint tiles_across) {
    uint first = tile / tiles_across / BAND_TILES * BAND_TILES, height = min(tiles_down - first, (uint)BAND_TILES);
    tile -= first * tiles_across;
    return (uint2)((first + tile % height) * TILE_M, tile / height * TILE_N);
}

__kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void matmul(
    MATMUL_ARGUMENTS, __global const element *restrict packed_x, __global const element *restrict packed_y) {
    __local int is_last;
    DECLARE_RING(ring);
    uint tiles_across = ((uint)n + TILE_N - 1) / TILE_N, tiles_down = ((uint)m + TILE_M - 1) / TILE_M;
    uint tile = get_group_id(0), batch = tile / (tiles_down * tiles_across);
    uint2 corner = corner_of(tile % (tiles_down * tiles_across), tiles_down, tiles_across);
    uint2 own = own_steps(((uint)k + TILE_K - 1) / TILE_K);
    int first_step = own.x, steps = own.y - own.x;

    uint2 pair = pair_of(pairs, batch);
    Reader left = start_reading(X_SLICE, X_PACKED ? packed_x : x, pair.x, m, k, corner.x, first_step * TILE_K);
    Reader right = start_reading(Y_SLICE, Y_PACKED ? packed_y : y, pair.y, n, k, corner.y, first_step * TILE_K);
    for (int step = 0; step < STEPS_AHEAD; step++) copy_step(ring + step * STAGE_BYTES, &left, &right, step < steps);
    open_counter(scratch);

    sum sums[LANE_SUMS] = {0};
    uint reading = 0, filling = STEPS_AHEAD;
    for (int step = 0; step < steps; step++) {
        AWAIT_COPIES(STEPS_AHEAD - 1);
        publish_copies();
        barrier(CLK_LOCAL_MEM_FENCE);  // this step has arrived, and no warp still reads the stage to be filled
        if (WARPGROUPS) multiply_step(sums, ring + reading * STAGE_BYTES);
        copy_step(ring + filling * STAGE_BYTES, &left, &right, step + STEPS_AHEAD < steps);
        if (!WARPGROUPS) multiply_step(sums, ring + reading * STAGE_BYTES);
        finish_previous_step();
        reading = reading + 1 < STAGES ? reading + 1 : 0;
        filling = filling + 1 < STAGES ? filling + 1 : 0;
    }
    finish_all_steps(sums);

    uint row = corner.x + WARP_ROW, column = corner.y + WARP_COLUMN;
    if (join_splits(sums, LANE_SUMS, GROUP, row + LANE / 4 < m && column < n, scratch, &is_last))
        store_sums((Output){out + (size_t)batch * m * n, scale, m, n, alpha}, sums, row, column);
}
