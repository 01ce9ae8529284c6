// The tensor-core kernel with mma.sync, in which each warp loads operands into registers and makes a rectangle of the
// tile. One barrier in each step keeps copies and products apart.
//
//   | step: multiplied | step + 1: arriving | step + 2: being asked for |
//
// TILE_M is 16, 32, 64 or 128, and TILE_N is 32, 64 or 128.
#pragma once

#include "slices.h"

#include "../shared/split_k.h"  // SPLITS_K
#include "output.h"

#define WARPS_DOWN (TILE_M >= 64 ? 2 : 1)
#define WARPS_ACROSS (TILE_M >= 64 || TILE_N == 32 ? 2 : 4)
#define GROUP (32 * WARPS_DOWN * WARPS_ACROSS)
#define WARP_M (TILE_M / WARPS_DOWN)
#define WARP_N (TILE_N / WARPS_ACROSS)
#define WARP_ROW (WARP / WARPS_ACROSS * WARP_M)
#define WARP_COLUMN (WARP % WARPS_ACROSS * WARP_N)
// A lane has 4 sums in each block of 16 rows by 8 columns: rows LANE / 4 and 8 below it, in two neighbouring columns.
#define LANE_SUMS (WARP_M * WARP_N / 32)
#define FIRST_SUM(row, column) ((row) / 16 * (WARP_N / 2) + (column) / 2)
#define BAND 8
#define STEPS_AHEAD (STAGES - 1)

#if STAGES * STAGE_BYTES > 47 * 1024
#include "../shared/hopper_memory.h"
#define DECLARE_RING(name) DECLARE_LOCAL_BYTES(name, STAGES * STAGE_BYTES)
#else
#define DECLARE_RING(name)                                                  \
    __local char stages[STAGES * STAGE_BYTES] __attribute__((aligned(128))); \
    uint name = (uint)(size_t)stages
#endif

#include "mma_copies.h"
#include "mma_stores.h"

INLINE void multiply_step(sum *sums, uint stage) {
    UNROLL for (int k = 0; k < TILE_K; k += INSTRUCTION_K) {
        uint rows[WARP_M / 16][4], columns[4];
        UNROLL for (int i = 0; i < WARP_M; i += 16) load_fragment(rows[i / 16], X_SLICE, stage, WARP_ROW + i, k);
        UNROLL for (int j = 0; j < WARP_N; j += 8) {
            if (j % 16 == 0) load_fragment(columns, Y_SLICE, stage + X_BYTES, WARP_COLUMN + j, k);
            UNROLL for (int i = 0; i < WARP_M; i += 16) {
                const uint *a = rows[i / 16], *b = columns + j / 8 % 2;
                uint bits[4];
                UNROLL for (int each = 0; each < 4; each++) bits[each] = as_uint(sums[FIRST_SUM(i, j) + each]);
                multiply_fragments(bits, a[0], a[1], a[2], a[3], b[0], b[2]);
                UNROLL for (int each = 0; each < 4; each++) sums[FIRST_SUM(i, j) + each] = as_sum(bits[each]);
            }
        }
    }
}

__kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void matmul(RING_ARGUMENTS) {
    __local int is_last;
    DECLARE_RING(ring);
    uint3 corner = corner_of(get_group_id(0), m, n, BAND);
    uint2 own = own_steps(((uint)k + TILE_K - 1) / TILE_K);
    int first_step = own.x, steps = own.y - own.x;

    uint2 pair = pair_of(pairs, corner.z);
    Reader left = start_reading(X_SLICE, X_PACKED ? packed_x : x, pair.x, m, k, corner.x, first_step * TILE_K);
    Reader right = start_reading(Y_SLICE, Y_PACKED ? packed_y : y, pair.y, n, k, corner.y, first_step * TILE_K);
    for (int step = 0; step < STEPS_AHEAD; step++) copy_step(ring + step * STAGE_BYTES, &left, &right, step < steps);
    open_counter(scratch);

    sum sums[LANE_SUMS] = {0};
    uint reading = 0, filling = STEPS_AHEAD;
    for (int step = 0; step < steps; step++) {
        AWAIT_COPIES(STEPS_AHEAD - 1);
        barrier(CLK_LOCAL_MEM_FENCE);  // this step has arrived, and no warp still reads the stage to be filled
        copy_step(ring + filling * STAGE_BYTES, &left, &right, step + STEPS_AHEAD < steps);
        multiply_step(sums, ring + reading * STAGE_BYTES);
        reading = reading + 1 < STAGES ? reading + 1 : 0;
        filling = filling + 1 < STAGES ? filling + 1 : 0;
    }

    uint row = corner.x + WARP_ROW, column = corner.y + WARP_COLUMN;
    if (join_splits(sums, LANE_SUMS, GROUP, row + LANE / 4 < m && column < n, scratch, &is_last))
        store_sums((Output){out + (size_t)corner.z * m * n, scale, m, n, alpha}, sums, row, column);
}
