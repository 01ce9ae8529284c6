// Where the first launch, quantize or reorder, leaves the activations for the product.
//
// Usually that is row by row, with the scales apart. For wgmma it is in stages, each of which moves to local memory
// in one copy. A work-group's stages lie in the order in which it takes them, and each is as wgmma reads it:
//
//   piece 0   | row 0 | row 1 | ...      A piece is 16 bytes of a row: the same register of four lanes (fragments.h).
//   piece 1   | row 0 | row 1 | ...      f16 stages have part of a step, for all a tile's rows.
//   ...                                  int8 stages have a whole step for part of the rows, and their scales.
#pragma once

#include "tiles.h"

#if WARPGROUPS

// One wgmma takes all a stage's rows. int8 has registers for the sums of 64. A stage has 8 KiB at most.
#define STAGE_ROWS (INT8 && TILE_M > 64 ? 64 : TILE_M)
#define STAGE_K (INT8 || TILE_M * TILE_K <= 4096 ? TILE_K : 4096 / TILE_M)
#define STAGE_PIECES (STAGE_K / 32 * PARTS)
#define STAGES_IN_A_STEP (TILE_M / STAGE_ROWS * TILE_K / STAGE_K)

typedef struct {
    uint4 pieces[STAGE_PIECES][STAGE_ROWS];
#if INT8
    float scales[SPANS][STAGE_ROWS];
#endif
} Stage;

INLINE size_t stage_number(uint row, uint at, uint k) {
    return ((size_t)(row / TILE_M) * (k / STAGE_K) + at / STAGE_K) * (TILE_M / STAGE_ROWS) + row % TILE_M / STAGE_ROWS;
}

#endif

#if INT8

// Eight activations from k = `at` on.
INLINE void stage_quantized(__global activation *staged, __global float *x_scales, const uint *words, float scale,
                            uint row, uint at, uint m, uint k) {
#if WARPGROUPS
    __global Stage *stage = (__global Stage *)staged + stage_number(row, at, k);
    UNROLL for (int part = 0; part < PARTS; part++)
        ((__global uint *)&stage->pieces[at % STAGE_K / 32 * PARTS + part][row % STAGE_ROWS])[at / 8 % 4] = words[part];
    if (at % SPAN == 0) stage->scales[at % STAGE_K / SPAN][row % STAGE_ROWS] = scale;
#else
    *(__global uint2 *)(staged + (size_t)row * k + at) = (uint2)(words[0], words[1]);
    if (at % DYNAMIC_GROUP == 0) x_scales[(size_t)(at / DYNAMIC_GROUP) * m + row] = scale;
#endif
}

#elif WARPGROUPS

// f16 activations need no quantizing, only the order. A work-item takes 32 k of a row.
__kernel void reorder(__global Stage *restrict staged, __global const element *restrict x, int m, int k) {
    uint row = get_global_id(0), at = 32 * get_global_id(1);
    if (row >= m || at >= k) return;
    __global const uint4 *from = (__global const uint4 *)(x + (size_t)row * k + at);
    vector_words lanes[4] = {{from[0]}, {from[1]}, {from[2]}, {from[3]}};
    UNROLL for (int part = 0; part < PARTS; part++)
        staged[stage_number(row, at, k)].pieces[at % STAGE_K / 32 * PARTS + part][row % STAGE_ROWS] =
            (uint4)(lanes[0].word[part], lanes[1].word[part], lanes[2].word[part], lanes[3].word[part]);
}

#endif
