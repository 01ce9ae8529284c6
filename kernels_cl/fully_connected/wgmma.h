// Fully-connected's products with wgmma. Each warp gives the same weight fragments as to mma, in registers, and the
// hardware reads a stage's rows straight from local memory.
#pragma once

#include "stages.h"

#include "../shared/wgmma.h"

#define STAGE_SUMS (STAGE_ROWS / 2)  // in a lane: sum i is of row tile i / 4, channel i / 2 % 2 and row i % 2

#if INT8
#define WGMMA_SIGNS ""
#else
#define WGMMA_SIGNS ", 1, 1, 0"
#endif
#define WGMMA(rows, sums, weights, stage, adding)                                                                \
    "//sm_90a {.reg .pred adding; setp.ne.b32 adding, " adding ", 0; wgmma.mma_async.sync.aligned.m64n" rows \
    WGMMA_TYPES " {" sums "}, {" weights "}, " stage ", adding" WGMMA_SIGNS ";}"

#if STAGE_ROWS == 32
#define ALL_SUMS(sums) SUMS_16(sums, 0)
#define PRODUCT WGMMA("32", OPERANDS_16, "%16, %17, %18, %19", "%20", "%21")
#elif STAGE_ROWS == 64
#define ALL_SUMS(sums) SUMS_32(sums, 0)
#define PRODUCT WGMMA("64", OPERANDS_32, "%32, %33, %34, %35", "%36", "%37")
#else
#define ALL_SUMS(sums) SUMS_64(sums, 0)
#define PRODUCT WGMMA("128", OPERANDS_64, "%64, %65, %66, %67", "%68", "%69")
#endif

// In units of 16 bytes: the address, the distance to a row's next piece, and that from one 8 rows to the next.
INLINE ulong describe_rows(__local const Stage *stage) {
    return 8ul << 32 | STAGE_ROWS << 16 | ((uint)(size_t)stage & 0x3FFFF) >> 4;
}

// Multiplies two parts of two channels by two pieces of every row.
INLINE void start_product(accumulator *sums, const uint *even, const uint *odd, ulong stage, int piece, uint adding) {
    asm volatile(PRODUCT
                 : ALL_SUMS(sums)
                 : "r"(even[0]), "r"(odd[0]), "r"(even[1]), "r"(odd[1]), "l"(stage + piece * STAGE_ROWS), "r"(adding)
                 : "memory");
}

// Keeps the compiler from moving any use of the sums across this point.
INLINE void pin_sums(accumulator *sums) { asm volatile("" : ALL_SUMS(sums)); }
