// prefill's products with Hopper's wgmma. Part of tensor_prefill.cl.
//
// Four warps multiply together: each gives the same weight fragments as to mma, and the hardware reads 64 rows of
// activations straight from local memory. While one warp scales its sums, another has the tensor cores.
// A row of a stage is 128 bytes, with its k in the order of the lanes' registers (staged_word).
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

INLINE void multiply_batch(uint *sums, int batch, const Unpacked *weights, ulong rows) {
    asm volatile("//sm_90a wgmma.fence.sync.aligned;" : : : "memory");
    UNROLL for (int i = 0; i < SPAN / 32 * PARTS; i += 2) {
        int piece = SPAN_OF(batch) * SPAN / 32 * PARTS + i, word = piece / PARTS, part = piece % PARTS;
        const uint *even = weights->parts[word][CHANNEL_OF(batch)], *odd = weights->parts[word][CHANNEL_OF(batch) + 1];
        start_product(sums, even + part, odd + part, rows + 8 * TILE_OF(batch) * ROW_PIECES + piece, i > 0);
    }
    asm volatile("//sm_90a wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                 : SIXTEEN(sums, 0), SIXTEEN(sums, 16) : : "memory");
}

INLINE void multiply_stage(Totals *totals, const Unpacked *weights, __local const uint4 *pieces,
                           __local const float *row_scales) {
    uint sums[BATCH_SUMS];  // the first product of a batch overwrites them
    UNROLL for (int batch = 0; batch < BATCHES; batch++) {
        multiply_batch(sums, batch, weights, describe_rows(pieces));
        UNROLL for (int i = 0; i < BATCH_SUMS; i++) {
            int span = SPAN_OF(batch), tile = TILE_OF(batch) + i / 4, channel = CHANNEL_OF(batch) + i / 2 % 2;
            float scale = weights->scales[span][channel], *total = &totals[tile].sums[i % 2][channel];
#if INT8
            float2 both = ((__local const float2 *)(row_scales + span * GROUP_ROWS + 8 * tile))[QUARTER];
            *total = fma(as_int(sums[i]) * scale, i % 2 ? both.y : both.x, *total);
#else
            *total = fma(as_float(sums[i]), scale, *total);
#endif
        }
    }
}

INLINE void prefetch_bytes(__global const void *from, uint count) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" : : "l"(from), "r"(count));
}

// Has a later step of the warp's tile brought from memory to the second-level cache.
INLINE void prefetch_weights(__global const uchar *weights, __global const float *scales, __global const uchar *zeros,
                             uint tile, uint at, uint k) {
    if (at >= k || get_local_id(0) % 32) return;
    UNROLL for (uint within = 0; within < TILE_N; within += BLOCK_WIDTH)
        if (tile % BLOCK_WIDTH == 0)
            prefetch_bytes(weights + word_offset(tile + within, at, k), TILE_K / 2 * BLOCK_WIDTH);
    UNROLL for (uint within = 0; within < TILE_N; within += SCALE_BLOCK) {
        size_t group = scale_offset(tile + within, at, k);
        uint count = scale_offset(0, TILE_K - 1, k) + SCALE_BLOCK;  // of all the groups in a step
        prefetch_bytes(scales + group, 4 * count), prefetch_bytes(zeros + group, count);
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
