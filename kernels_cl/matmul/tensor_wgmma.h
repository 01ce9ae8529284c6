// A step's products with wgmma, which reads both slices straight from local memory. Part of tensor.h.
#pragma once

#include "../shared/wgmma.h"

// For floats: the operands' signs, and whether each lies across k.
#if INT8
#define WGMMA_LAYOUTS(x, y) ""
#else
#define WGMMA_LAYOUTS(x, y) ", 1, 1, " x ", " y
#endif
#define WGMMA(columns, sums, x, y, x_across, y_across)                                                \
    "//sm_90a wgmma.mma_async.sync.aligned.m64n" columns WGMMA_TYPES " {" sums "}, " x ", " y ", 1" \
    WGMMA_LAYOUTS(x_across, y_across) ";"

#if TILE_N == 32
#define ALL_SUMS(sums) SUMS_16(sums, 0)
#define PRODUCT WGMMA("32", OPERANDS_16, "%16", "%17", "%18", "%19")
#elif TILE_N == 64
#define ALL_SUMS(sums) SUMS_32(sums, 0)
#define PRODUCT WGMMA("64", OPERANDS_32, "%32", "%33", "%34", "%35")
#elif TILE_N == 96
#define ALL_SUMS(sums) SUMS_32(sums, 0), SUMS_16(sums, 32)
#define PRODUCT WGMMA("96", OPERANDS_48, "%48", "%49", "%50", "%51")
#elif TILE_N == 128
#define ALL_SUMS(sums) SUMS_64(sums, 0)
#define PRODUCT WGMMA("128", OPERANDS_64, "%64", "%65", "%66", "%67")
#elif TILE_N == 160
#define ALL_SUMS(sums) SUMS_64(sums, 0), SUMS_16(sums, 64)
#define PRODUCT WGMMA("160", OPERANDS_80, "%80", "%81", "%82", "%83")
#elif TILE_N == 192
#define ALL_SUMS(sums) SUMS_64(sums, 0), SUMS_32(sums, 64)
#define PRODUCT WGMMA("192", OPERANDS_96, "%96", "%97", "%98", "%99")
#else
#define ALL_SUMS(sums) SUMS_64(sums, 0), SUMS_64(sums, 64)
#define PRODUCT WGMMA("256", OPERANDS_128, "%128", "%129", "%130", "%131")
#endif

// From the top: the swizzle; then, in units of 16 bytes, the distance between groups of 8 rows, the distance between
// panels, and the address.
INLINE ulong describe(Slice slice, uint address) {
    ulong width = panel_width(slice), swizzle = width == 128 ? 1 : 2;
    return swizzle << 62 | 8 * width / 16 << 32 | rows_in(slice) * width / 16 << 16 | (address & 0x3FFFF) / 16;
}

// wgmma reads local memory by another route than the one by which copies write it.
INLINE void publish_copies(void) { asm volatile("//sm_90a fence.proxy.async.shared::cta;" : : : "memory"); }

// Only starts the products.
INLINE void multiply_step(sum *sums, uint stage) {
    ulong left = describe(X_SLICE, stage + offset_of(X_SLICE, WARP_ROW / 64 * 64, 0));
    ulong right = describe(Y_SLICE, stage + X_BYTES);
    open_products();
    UNROLL for (int k = 0; k < TILE_K; k += INSTRUCTION_K)
        asm volatile(PRODUCT
                     : ALL_SUMS(sums)
                     : "l"(left + offset_of(X_SLICE, 0, k) / 16), "l"(right + offset_of(Y_SLICE, 0, k) / 16),
                       "n"(!X_ALONG_K), "n"(!Y_ALONG_K)
                     : "memory");
    close_products();
}

INLINE void finish_previous_step(void) { AWAIT_PRODUCTS(1); }

INLINE void finish_all_steps(sum *sums) {
    AWAIT_PRODUCTS(0);
    asm volatile("" : ALL_SUMS(sums));  // keeps the compiler from reading the sums any earlier
}
