// prefill's products with Hopper's wgmma. Part of tensor_prefill.cl.
//
// Four warps multiply together: each gives the same weight fragments as to mma, and the hardware reads 64 rows of
// activations straight from local memory. It runs in the background, so the sums of one batch are scaled while the
// next is multiplied. A row of a stage is 128 bytes, with its k in the order of the lanes' registers (staged_word).
//
// NVIDIA's OpenCL compiler refuses these instructions. Behind "//sm_90a " the workbench adds them after it has run.
#pragma once

#include "fragments.h"

#if TILE_K != (INT8 ? 128 : 64) || TILE_M % 64 || BLOCKS % 4
#error unsupported: wgmma needs steps of 128 bytes, rows in 64s and warps in fours
#endif

#define BATCH_TILES 8  // of 8 rows
#define BATCH_SUMS (4 * BATCH_TILES)
#define ROW_BATCHES (ROW_TILES / BATCH_TILES)
#define PAIRS (LANE_CHANNELS / 2)
#define BATCHES (SPANS * PAIRS * ROW_BATCHES)
#define IN_FLIGHT (TILE_M * TILE_N > 2048 ? 1 : 2)  // larger tiles leave no registers for a second batch

// The hardware's own 128-byte swizzle.
INLINE uint place_of_piece(uint piece, uint row) { return piece ^ row % 8; }

// In units of 16 bytes: the address, and 64 from one 8 rows to the next. The top bits name the swizzle.
INLINE ulong describe_rows(__local const uint4 *rows) {
    return 1ul << 62 | 64ul << 32 | 1 << 16 | ((uint)(size_t)rows & 0x3FFFF) >> 4;
}

#if INT8
#define WGMMA_SHAPE "m64n64k32.s32.s8.s8"
#define WGMMA_SIGNS ""
#else
#define WGMMA_SHAPE "m64n64k16.f32.f16.f16"
#define WGMMA_SIGNS ", 1, 1, 0"
#endif
#define FOUR(sums, at) "+r"(sums[at]), "+r"(sums[at + 1]), "+r"(sums[at + 2]), "+r"(sums[at + 3])
#define SIXTEEN(sums, at) FOUR(sums, at), FOUR(sums, at + 4), FOUR(sums, at + 8), FOUR(sums, at + 12)

INLINE void start_product(uint *sums, const uint *even, const uint *odd, ulong rows, uint adding) {
    asm volatile("//sm_90a {.reg .pred adding; setp.ne.b32 adding, %37, 0; wgmma.mma_async.sync.aligned." WGMMA_SHAPE
                 " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
                 "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
                 "{%32, %33, %34, %35}, %36, adding" WGMMA_SIGNS ";}"
                 : SIXTEEN(sums, 0), SIXTEEN(sums, 16)
                 : "r"(even[0]), "r"(odd[0]), "r"(even[1]), "r"(odd[1]), "l"(rows), "r"(adding)
                 : "memory");
}

// A batch is one span of k, for a pair of each lane's channels and 64 rows.
#define SPAN_OF(batch) ((batch) / (PAIRS * ROW_BATCHES))
#define CHANNEL_OF(batch) ((batch) % PAIRS * 2)
#define TILE_OF(batch) ((batch) / PAIRS % ROW_BATCHES * BATCH_TILES)

INLINE void start_batch(uint *sums, int batch, const Unpacked *weights, ulong rows) {
    asm volatile("//sm_90a wgmma.fence.sync.aligned;" : : : "memory");
    UNROLL for (int i = 0; i < SPAN / 32 * PARTS; i += 2) {
        int piece = SPAN_OF(batch) * SPAN / 32 * PARTS + i, word = piece / PARTS, part = piece % PARTS;
        start_product(sums, weights->parts[word][CHANNEL_OF(batch)] + part, weights->parts[word][CHANNEL_OF(batch) + 1] + part,
                      rows + 8 * TILE_OF(batch) * ROW_PIECES + piece, i > 0);
    }
    asm volatile("//sm_90a wgmma.commit_group.sync.aligned;" : : : "memory");
}

INLINE void finish_batch(uint *sums, bool another_runs) {
    if (another_runs) asm volatile("//sm_90a wgmma.wait_group.sync.aligned 1;" : SIXTEEN(sums, 0), SIXTEEN(sums, 16) : : "memory");
    else asm volatile("//sm_90a wgmma.wait_group.sync.aligned 0;" : SIXTEEN(sums, 0), SIXTEEN(sums, 16) : : "memory");
}

INLINE void multiply_stage(Totals *totals, const Unpacked *weights, __local const uint4 *pieces,
                           __local const float *row_scales) {
    ulong rows = describe_rows(pieces);
    uint batch_sums[IN_FLIGHT][BATCH_SUMS];  // the first product of a batch overwrites them
    if (IN_FLIGHT > 1) start_batch(batch_sums[0], 0, weights, rows);
    UNROLL for (int batch = 0; batch < BATCHES; batch++) {
        int next = batch + IN_FLIGHT - 1, span = SPAN_OF(batch), channel = CHANNEL_OF(batch);
        if (next < BATCHES) start_batch(batch_sums[next % IN_FLIGHT], next, weights, rows);
        uint *sums = batch_sums[batch % IN_FLIGHT];
        finish_batch(sums, batch < next && next < BATCHES);
        UNROLL for (int i = 0; i < BATCH_SUMS; i++) {
            int tile = TILE_OF(batch) + i / 4;
            float scale = weights->scales[span][channel + i / 2 % 2], *total = &totals[tile].sums[i % 2][channel + i / 2 % 2];
#if INT8
            float2 both = ((__local const float2 *)(row_scales + span * GROUP_ROWS + 8 * tile))[QUARTER];
            *total = fma(as_int(sums[i]) * scale, i % 2 ? both.y : both.x, *total);
#else
            *total = fma(as_float(sums[i]), scale, *total);
#endif
        }
    }
}

#if !INT8

// f16 activations need no quantizing, only the order. A work-item takes 8.
__kernel void reorder(__global uint *restrict staged, __global const element *restrict x, int m, int k) {
    size_t eighth = get_global_id(0);
    if (8 * eighth >= (size_t)m * k) return;
    vector_words pairs = {((__global const uint4 *)x)[eighth]};
    UNROLL for (int part = 0; part < 4; part++) staged[staged_word(eighth, part, 4)] = pairs.word[part];
}

#endif
