// Fully-connected's products with wgmma. The weights are its operand in registers, 16 channels to a warp, and the
// hardware reads the activations straight from local memory.
//
//   lane = 4 * octet + quarter
//   weights   channels 2 * octet and the next. In f16, pair `quarter` of every 8 k; in int8, word `quarter` of every 32
//   sums      the same channels; rows 2 * quarter and the next, of every 8
#pragma once

#include "stages.h"

#define WIDTH USED_ROWS
#include "../shared/wgmma.h"

// A lane's sum i is of channel i / 2 % 2, and of row i % 2 in the (i / 4)th eight.
#define LANE_SUMS (USED_ROWS / 2)
#define OF_CHANNEL(pair, i) ((i) / 2 % 2 ? (pair).y : (pair).x)
#define PRODUCT_K (32 / OPERAND_BYTES)
#define WARP_CHANNEL ((uint)get_local_id(0) % LAYER_ITEMS / 32 * 16)  // within the group
#define LANE_CHANNEL (WARP_CHANNEL + 2 * OCTET)

#if INT8
#define WGMMA_SIGNS ""
#else
#define WGMMA_SIGNS ", 1, 1, 0"
#endif

// One product's weights: the two channels in the first half of its k, then in the second.
typedef struct {
    uint parts[4];
} Fragment;

// The address of `byte`, which counts from the warp's first channel and from the step's first k, at a later `k`.
INLINE uint weights_in(uint stage, uint byte, uint k) {
    return stage + WEIGHTS_AT + swizzled((uint)word_offset(WARP_CHANNEL, 0, TILE_K) + byte) + k * (BLOCK_WIDTH / 2);
}

#if INT8

// A fragment as it is stored, in half of its registers.
INLINE Fragment load_fragment(uint stage, uint k) {
#if WORD_LAYOUT
    uint2 words = load_local_pair(weights_in(stage, QUARTER * WORD_ROW_BYTES + 8 * OCTET, k));
#else
    // Each register gets both channels from two rows of bytes, and the two together have the lane's four rows.
    uint lane = get_local_id(0), row = lane % 8 / 2 * 4 + lane / 8 % 2 * 2 + lane % 2;
    uint2 rows = load_two_transposed_matrices(weights_in(stage, row * BLOCK_WIDTH, k));
    uint2 words = (uint2)(pick_bytes(rows.x, rows.y, 0x6420), pick_bytes(rows.x, rows.y, 0x7531));
#endif
    return (Fragment){{words.x, words.y}};
}

INLINE void unpack_fragment(Fragment *weights, uint2 zeros) {
    UNROLL for (int channel = 0; channel < 2; channel++) {
        uint word = weights->parts[channel], zero = channel ? zeros.y : zeros.x;
        weights->parts[channel] = centred_bytes(word, false, zero);
        weights->parts[channel + 2] = centred_bytes(word, true, zero);
    }
}

#else

// A fragment as it is stored: each part's word or, in OpenVINO's layouts, each part's byte in the first register.
INLINE Fragment load_fragment(uint stage, uint k) {
#if WORD_LAYOUT
    uint2 first = load_local_pair(weights_in(stage, 8 * OCTET, k));
    uint2 second = load_local_pair(weights_in(stage, 8 * OCTET, k + 8));
    return (Fragment){{first.x, first.y, second.x, second.y}};
#else
    uint lane = get_local_id(0), row = lane % 8 / 2 + lane % 2 * 4, bytes;
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];"
                 : "=r"(bytes) : "r"(weights_in(stage, row * BLOCK_WIDTH, k)) : "memory");
    return (Fragment){{bytes}};
#endif
}

INLINE void unpack_fragment(Fragment *weights, uint2 zeros) {
    Fragment stored = *weights;
    UNROLL for (int i = 0; i < 4; i++) {
        uint bytes = WORD_LAYOUT ? stored.parts[i] >> 4 * QUARTER : pick_bytes(stored.parts[0], 0, i * 0x1111);
        weights->parts[i] = centred_halves(bytes, false, !WORD_LAYOUT, i % 2 ? zeros.y : zeros.x);
    }
}

#endif

// Starts multiplying all the rows, at `k` within the step. Unless `adding`, the sums start from zero.
INLINE void start_product(accumulator *sums, Fragment weights, uint stage, uint k, uint adding) {
    // The high word has the swizzle, and the distance between groups of 8 rows. That and the address count 16 bytes.
    ulong rows;
    asm("mov.b64 %0, {%1, %2};" : "=l"(rows) : "r"((stage & 0x3FFFF) / 16), "n"(1 << 30 | 64));
    rows += panel_offset(0, k * OPERAND_BYTES) / 16;
    const uint *parts = weights.parts;
    asm volatile("//sm_90a {.reg .pred adding; setp.ne.b32 adding, %134, 0; "
                 WGMMA "{%129, %130, %131, %132}, %133, adding" WGMMA_SIGNS ";}"
                 : ALL_SUMS(sums)
                 : "n"(WIDTH), "r"(parts[0]), "r"(parts[1]), "r"(parts[2]), "r"(parts[3]), "l"(rows), "r"(adding)
                 : "memory");
}

// These keep the compiler from moving any use of the registers across this point.
INLINE void pin_sums(accumulator *sums) { asm volatile("" : ALL_SUMS(sums)); }
INLINE void pin_fragment(Fragment *weights) {
    UNROLL for (int i = 0; i < 4; i++) asm volatile("" : "+r"(weights->parts[i]));
}

INLINE void finish_products(accumulator *sums) {
    AWAIT_PRODUCTS(0);
    pin_sums(sums);
}
