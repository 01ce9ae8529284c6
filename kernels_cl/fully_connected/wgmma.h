// Fully-connected's products with wgmma. The weights are its operand in registers, 16 channels to a warp, and the
// hardware reads the activations straight from local memory.
//
//   lane = 4 * octet + quarter
//   weights   channels 2 * octet and the next. In f16, pair `quarter` of every 8 k; in int8, word `quarter` of every 32
//   sums      the same channels; rows 2 * quarter and the next, of every 8
#pragma once

#include "stages.h"

#include "../shared/wgmma.h"

#define LANE_SUMS (TILE_M / 2)  // sum i is of channel i / 2 % 2, and of row i % 2 in the (i / 4)th eight
#define PRODUCT_K (32 / ACTIVATION_BYTES)
#define WARP_CHANNEL ((uint)get_local_id(0) / 32 * 16)  // within the group
#define LANE_CHANNEL (WARP_CHANNEL + 2 * OCTET)

#if INT8
#define WGMMA_SIGNS ""
#else
#define WGMMA_SIGNS ", 1, 1, 0"
#endif
#define WGMMA(rows, sums, a, b, c, d, stage, adding)                                                         \
    "//sm_90a {.reg .pred adding; setp.ne.b32 adding, %" #adding ", 0; wgmma.mma_async.sync.aligned.m64n" #rows \
    WGMMA_TYPES " {" sums "}, {%" #a ", %" #b ", %" #c ", %" #d "}, %" #stage ", adding" WGMMA_SIGNS ";}"

#if TILE_M == 16
#define ALL_SUMS(sums) SUMS_8(sums, 0)
#define PRODUCT WGMMA(16, OPERANDS_8, 8, 9, 10, 11, 12, 13)
#elif TILE_M == 32
#define ALL_SUMS(sums) SUMS_16(sums, 0)
#define PRODUCT WGMMA(32, OPERANDS_16, 16, 17, 18, 19, 20, 21)
#elif TILE_M == 48
#define ALL_SUMS(sums) SUMS_16(sums, 0), SUMS_8(sums, 16)
#define PRODUCT WGMMA(48, OPERANDS_24, 24, 25, 26, 27, 28, 29)
#elif TILE_M == 64
#define ALL_SUMS(sums) SUMS_32(sums, 0)
#define PRODUCT WGMMA(64, OPERANDS_32, 32, 33, 34, 35, 36, 37)
#elif TILE_M == 96
#define ALL_SUMS(sums) SUMS_32(sums, 0), SUMS_16(sums, 32)
#define PRODUCT WGMMA(96, OPERANDS_48, 48, 49, 50, 51, 52, 53)
#elif TILE_M == 128
#define ALL_SUMS(sums) SUMS_64(sums, 0)
#define PRODUCT WGMMA(128, OPERANDS_64, 64, 65, 66, 67, 68, 69)
#elif TILE_M == 160
#define ALL_SUMS(sums) SUMS_64(sums, 0), SUMS_16(sums, 64)
#define PRODUCT WGMMA(160, OPERANDS_80, 80, 81, 82, 83, 84, 85)
#elif TILE_M == 192
#define ALL_SUMS(sums) SUMS_64(sums, 0), SUMS_32(sums, 64)
#define PRODUCT WGMMA(192, OPERANDS_96, 96, 97, 98, 99, 100, 101)
#else
#define ALL_SUMS(sums) SUMS_64(sums, 0), SUMS_64(sums, 64)
#define PRODUCT WGMMA(256, OPERANDS_128, 128, 129, 130, 131, 132, 133)
#endif

// One product's weights: the two channels in the first half of its k, then in the second.
typedef struct {
    uint parts[4];
} Fragment;

// Where the warp's channels start in a stage, at `k` within the step.
INLINE uint weights_in(uint stage, uint k) {
    return stage + WEIGHTS_AT + (uint)word_offset(WARP_CHANNEL, 0, TILE_K) + k * (BLOCK_WIDTH / 2);
}

#if INT8

// A fragment as it is stored, in half of its registers.
INLINE Fragment load_fragment(uint stage, uint k) {
#if WORD_LAYOUT
    uint2 words = load_local_pair(weights_in(stage, k + 8 * QUARTER) + 8 * OCTET);
#else
    // Each register gets both channels from two rows of bytes, and the two together have the lane's four rows.
    uint lane = get_local_id(0), row = lane % 8 / 2 * 4 + lane / 8 % 2 * 2 + lane % 2;
    uint2 rows = load_two_transposed_matrices(weights_in(stage, k + 2 * row));
    uint2 words = (uint2)(pick_bytes(rows.x, rows.y, 0x6420), pick_bytes(rows.x, rows.y, 0x7531));
#endif
    return (Fragment){{words.x, words.y}};
}

INLINE void unpack_fragment(Fragment *weights, uint2 zeros) {
    uint2 words = (uint2)(weights->parts[0], weights->parts[1]) ^ SIGN_BITS;
    uint2 low = CENTRED_BYTES(words, zeros), high = CENTRED_BYTES(words >> 4, zeros);
    *weights = (Fragment){{low.x, low.y, high.x, high.y}};
}

#else

// A fragment as it is stored: each part's word or, in OpenVINO's layouts, the bytes of both channels.
INLINE Fragment load_fragment(uint stage, uint k) {
    uint2 halves[2];
    UNROLL for (int i = 0; i < 2; i++)
        halves[i] = WORD_LAYOUT ? load_local_pair(weights_in(stage, k + 8 * i) + 8 * OCTET)
                                : (uint2)load_local_short(weights_in(stage, k + 8 * i + 2 * QUARTER) + 2 * OCTET);
    return (Fragment){{halves[0].x, halves[0].y, halves[1].x, halves[1].y}};
}

INLINE void unpack_fragment(Fragment *weights, uint2 zeros) {
    UNROLL for (int i = 0; i < 4; i++) {
        uint stored = weights->parts[i];
        uint bytes = WORD_LAYOUT ? stored >> 4 * QUARTER : pick_bytes(stored, 0, i % 2 * 0x1111);
        weights->parts[i] = centred_halves(bytes, false, !WORD_LAYOUT, i % 2 ? zeros.y : zeros.x);
    }
}

#endif

// Starts multiplying all the rows, at `k` within the step. Unless `adding`, the sums start from zero.
INLINE void start_product(accumulator *sums, Fragment weights, uint stage, uint k, uint adding) {
    // From the top: the swizzle; then, in units of 16 bytes, the distance between groups of 8 rows, and the address.
    uint offset = k / PANEL_K * PANEL_BYTES + k % PANEL_K * ACTIVATION_BYTES;
    ulong rows = 1ul << 62 | 64ul << 32 | ((stage & 0x3FFFF) / 16 + offset / 16);
    const uint *parts = weights.parts;
    asm volatile(PRODUCT
                 : ALL_SUMS(sums)
                 : "r"(parts[0]), "r"(parts[1]), "r"(parts[2]), "r"(parts[3]), "l"(rows), "r"(adding)
                 : "memory");
}

// These keep the compiler from moving any use of the registers across this point.
INLINE void pin_sums(accumulator *sums) { asm volatile("" : ALL_SUMS(sums)); }
INLINE void pin_fragment(Fragment *weights) {
    UNROLL for (int i = 0; i < 4; i++) asm volatile("" : "+r"(weights->parts[i]));
}
