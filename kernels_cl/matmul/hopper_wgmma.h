// A step's products with wgmma, which reads the slices straight from local memory. Part of hopper.h.
//
// An instruction multiplies 64 lines of one slice, 16 for each of four warps, by all WIDTH lines of the other: from 16
// to 256, in sixteens. The first slice has 64, 128 or 192 lines. It is x, unless the product is TURNED.
//
// Turning lets tiles fit an awkward M. It also serves for an int8 y that lies across k: wgmma can't read that from
// local memory, and takes only its first operand from registers.
#pragma once

#if INT8 && TURNED == Y_ALONG_K
#error unsupported: int8 is turned exactly if y lies across k
#endif

#define WARP_M (TURNED ? TILE_M : 16)
#define WARP_N (TURNED ? 16 : TILE_N)
#define WIDTH (TURNED ? TILE_M : TILE_N)
#define FIRST (TURNED ? Y_SLICE : X_SLICE)
#define SECOND (TURNED ? X_SLICE : Y_SLICE)

#include "../shared/wgmma.h"

// From the top: the swizzle; then, in units of 16 bytes, the distance between groups of 8 rows, the distance between
// panels, and the address.
INLINE ulong describe(Slice slice, uint address) {
    ulong width = panel_width(slice), swizzle = width == 128 ? 1 : width == 64 ? 2 : 3;
    return swizzle << 62 | 8 * width / 16 << 32 | rows_in(slice) * width / 16 << 16 | (address & 0x3FFFF) / 16;
}

#if INT8 && TURNED

// The next step would overwrite the registers that this one reads, so this one finishes first.
#define STEPS_RUNNING 0

INLINE void start_step(sum *sums, uint stage, uint warp, uint left) {
    uint columns[TILE_K / INSTRUCTION_K][4];
    UNROLL for (int k = 0; k < TILE_K; k += INSTRUCTION_K)
        load_fragment(columns[k / INSTRUCTION_K], Y_SLICE, stage + X_BYTES, 16 * warp, k);
    ulong rows = describe(X_SLICE, stage);
    open_products();
    UNROLL for (int k = 0; k < TILE_K; k += INSTRUCTION_K) {
        const uint *own = columns[k / INSTRUCTION_K];
        asm volatile("//sm_90a " WGMMA "{%129, %130, %131, %132}, %133, 1;"
                     : ALL_SUMS(sums)
                     : "n"(WIDTH), "r"(own[0]), "r"(own[1]), "r"(own[2]), "r"(own[3]),
                       "l"(rows + offset_of(X_SLICE, 0, k) / 16)
                     : "memory");
    }
    close_products();
    AWAIT_PRODUCTS(0);
}

#else

#define STEPS_RUNNING 1

// For floats: the operands' signs, and whether each lies across k.
#if INT8
#define LAYOUTS ""
#else
#define LAYOUTS ", 1, 1, %131, %132"
#endif

INLINE void start_step(sum *sums, uint stage, uint warp, uint left) {
    ulong first = describe(FIRST, stage + TURNED * X_BYTES + offset_of(FIRST, warp / 4 * 64, 0));
    ulong second = describe(SECOND, stage + !TURNED * X_BYTES);
    open_products();
    UNROLL for (int k = 0; k < TILE_K; k += INSTRUCTION_K)
        asm volatile("//sm_90a " WGMMA "%129, %130, 1" LAYOUTS ";"
                     : ALL_SUMS(sums)
                     : "n"(WIDTH), "l"(first + offset_of(FIRST, 0, k) / 16), "l"(second + offset_of(SECOND, 0, k) / 16),
                       "n"(!(TURNED ? Y_ALONG_K : X_ALONG_K)), "n"(!(TURNED ? X_ALONG_K : Y_ALONG_K))
                     : "memory");
    close_products();
    AWAIT_PRODUCTS(1);
}

#endif

INLINE void finish_steps(sum *sums) {
    AWAIT_PRODUCTS(0);
    asm volatile("" : ALL_SUMS(sums));  // keeps the compiler from reading the sums any earlier
}

// Each four sums of a lane make two pairs of neighbouring results. This is a pair's row and column in the warp's part.
INLINE uint2 place_of_pair(uint pair) {
    uint eight = pair / 2 * 8, which = pair % 2, line = LANE / 4, two = LANE % 4 * 2;
    if (!TURNED) return (uint2)(8 * which + line, eight + two);
    return INT8 ? (uint2)(eight + two + which, 2 * line) : (uint2)(eight + line, 8 * which + two);
}

// The bits of pair 0 or 1. When int8 is turned, a lane's two lines are neighbouring columns: see load_fragment.
INLINE uint2 results_of(Output output, sum4 four, uint which, uint column) {
    sum2 two = INT8 && TURNED ? (which ? four.odd : four.even) : which ? four.hi : four.lo;
    float2 pair = scaled_pair(output, two.x, two.y, column);
    return INT8 ? as_uint2(pair) : (uint2)(TURNED ? transposed_in_warp(round_pair(pair)) : round_pair(pair));
}
