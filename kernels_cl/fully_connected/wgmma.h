// Hopper's wgmma. Four warps multiply together: each gives the same weight fragments as to mma, and the hardware
// reads a stage's rows straight from local memory, while the warps go on.
//
// NVIDIA's OpenCL compiler refuses these instructions. Behind "//sm_90a " the workbench adds them after it has run.
#pragma once

#include "stages.h"

#define STAGE_SUMS (STAGE_ROWS / 2)  // in a lane: sum i is of row tile i / 4, channel i / 2 % 2 and row i % 2

#if INT8
typedef int accumulator;
#define SUM(value) "+r"(value)
#define WGMMA_TYPES "k32.s32.s8.s8"
#define WGMMA_SIGNS ""
#else
typedef float accumulator;
#define SUM(value) "+f"(value)
#define WGMMA_TYPES "k16.f32.f16.f16"
#define WGMMA_SIGNS ", 1, 1, 0"
#endif

#define FOUR_SUMS(sums, at) SUM(sums[at]), SUM(sums[at + 1]), SUM(sums[at + 2]), SUM(sums[at + 3])
#define SIXTEEN_SUMS(sums, at) \
    FOUR_SUMS(sums, at), FOUR_SUMS(sums, at + 4), FOUR_SUMS(sums, at + 8), FOUR_SUMS(sums, at + 12)
#define THIRTY_TWO_SUMS(sums, at) SIXTEEN_SUMS(sums, at), SIXTEEN_SUMS(sums, at + 16)

#define OPERANDS_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define OPERANDS_32 OPERANDS_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define OPERANDS_48 OPERANDS_32 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define OPERANDS_64 OPERANDS_48 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define WGMMA(rows, sums, weights, stage, adding)                                                                \
    "//sm_90a {.reg .pred adding; setp.ne.b32 adding, " adding ", 0; wgmma.mma_async.sync.aligned.m64n" rows \
    WGMMA_TYPES " {" sums "}, {" weights "}, " stage ", adding" WGMMA_SIGNS ";}"

#if STAGE_ROWS == 32
#define ALL_SUMS(sums) SIXTEEN_SUMS(sums, 0)
#define PRODUCT WGMMA("32", OPERANDS_16, "%16, %17, %18, %19", "%20", "%21")
#elif STAGE_ROWS == 64
#define ALL_SUMS(sums) THIRTY_TWO_SUMS(sums, 0)
#define PRODUCT WGMMA("64", OPERANDS_32, "%32, %33, %34, %35", "%36", "%37")
#else
#define ALL_SUMS(sums) THIRTY_TWO_SUMS(sums, 0), THIRTY_TWO_SUMS(sums, 32)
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

// Products are started between these two, and finish in the order of these sets.
INLINE void open_products(void) { asm volatile("//sm_90a wgmma.fence.sync.aligned;" : : : "memory"); }
INLINE void close_products(void) { asm volatile("//sm_90a wgmma.commit_group.sync.aligned;" : : : "memory"); }
#define AWAIT_PRODUCTS(sets_left) asm volatile("//sm_90a wgmma.wait_group.sync.aligned " #sets_left ";" : : : "memory")

// Keeps the compiler from moving any use of the sums across this point.
INLINE void pin_sums(accumulator *sums) { asm volatile("" : ALL_SUMS(sums)); }
