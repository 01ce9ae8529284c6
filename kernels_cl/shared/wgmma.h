// Hopper's wgmma: four warps multiply together, and the hardware reads local memory while the warps go on.
//
// NVIDIA's OpenCL compiler refuses these instructions. Behind "//sm_90a " the workbench adds them after it has run.
#pragma once

#if INT8
typedef int accumulator;
#define SUM(value) "+r"(value)
#define WGMMA_TYPES "k32.s32.s8.s8"
#else
typedef float accumulator;
#define SUM(value) "+f"(value)
#if BF16
#define WGMMA_TYPES "k16.f32.bf16.bf16"
#else
#define WGMMA_TYPES "k16.f32.f16.f16"
#endif
#endif

// An instruction names each of a lane's sums: SUMS_n as operands of asm, and OPERANDS_n in its text.
#define SUMS_4(sums, at) SUM(sums[at]), SUM(sums[at + 1]), SUM(sums[at + 2]), SUM(sums[at + 3])
#define SUMS_8(sums, at) SUMS_4(sums, at), SUMS_4(sums, at + 4)
#define SUMS_16(sums, at) SUMS_8(sums, at), SUMS_8(sums, at + 8)
#define SUMS_32(sums, at) SUMS_16(sums, at), SUMS_16(sums, at + 16)
#define SUMS_64(sums, at) SUMS_32(sums, at), SUMS_32(sums, at + 32)

#define TEN(t) ", %" #t "0, %" #t "1, %" #t "2, %" #t "3, %" #t "4, %" #t "5, %" #t "6, %" #t "7, %" #t "8, %" #t "9"
#define OPERANDS_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define OPERANDS_10 OPERANDS_8 ", %8, %9"
#define OPERANDS_30 OPERANDS_10 TEN(1) TEN(2)
#define OPERANDS_60 OPERANDS_30 TEN(3) TEN(4) TEN(5)
#define OPERANDS_80 OPERANDS_60 TEN(6) TEN(7)
#define OPERANDS_90 OPERANDS_80 TEN(8)
#define OPERANDS_16 OPERANDS_10 ", %10, %11, %12, %13, %14, %15"
#define OPERANDS_24 OPERANDS_10 TEN(1) ", %20, %21, %22, %23"
#define OPERANDS_32 OPERANDS_30 ", %30, %31"
#define OPERANDS_40 OPERANDS_30 TEN(3)
#define OPERANDS_48 OPERANDS_40 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define OPERANDS_56 OPERANDS_40 TEN(4) ", %50, %51, %52, %53, %54, %55"
#define OPERANDS_64 OPERANDS_60 ", %60, %61, %62, %63"
#define OPERANDS_72 OPERANDS_60 TEN(6) ", %70, %71"
#define OPERANDS_88 OPERANDS_80 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define OPERANDS_96 OPERANDS_90 ", %90, %91, %92, %93, %94, %95"
#define OPERANDS_104 OPERANDS_90 TEN(9) ", %100, %101, %102, %103"
#define OPERANDS_112 OPERANDS_90 TEN(9) TEN(10) ", %110, %111"
#define OPERANDS_120 OPERANDS_90 TEN(9) TEN(10) TEN(11)
#define OPERANDS_128 OPERANDS_120 ", %120, %121, %122, %123, %124, %125, %126, %127"

// Products are started between these two, and finish in the order of these sets.
INLINE void open_products(void) { asm volatile("//sm_90a wgmma.fence.sync.aligned;" : : : "memory"); }
INLINE void close_products(void) { asm volatile("//sm_90a wgmma.commit_group.sync.aligned;" : : : "memory"); }
#define AWAIT_PRODUCTS(sets_left) asm volatile("//sm_90a wgmma.wait_group.sync.aligned " #sets_left ";" : : : "memory")
