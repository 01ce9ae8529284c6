// Hopper's wgmma: four warps multiply together, and the hardware reads local memory while the warps go on.
//
// NVIDIA's OpenCL compiler refuses these instructions. Behind "//sm_90a " the workbench adds them after it has run.
// The includer defines WIDTH: the lines of the second operand, 8, 24, or from 16 to 256 in sixteens.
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

// A lane has WIDTH / 2 sums, which an instruction's text names one by one. The asm always lists the most that there can
// be, so that its other operands keep their numbers. Those that its text doesn't name take no register.
#define MOST_SUMS 128
#define SUMS_4(sums, at) SUM(sums[at]), SUM(sums[at + 1]), SUM(sums[at + 2]), SUM(sums[at + 3])
#define SUMS_8(sums, at) SUMS_4(sums, at), SUMS_4(sums, at + 4)
#define SUMS_16(sums, at) SUMS_8(sums, at), SUMS_8(sums, at + 8)
#define SUMS_32(sums, at) SUMS_16(sums, at), SUMS_16(sums, at + 16)
#define SUMS_64(sums, at) SUMS_32(sums, at), SUMS_32(sums, at + 32)
#define ALL_SUMS(sums) SUMS_64(sums, 0), SUMS_64(sums, 64)

#define TEN(t) ", %" #t "0, %" #t "1, %" #t "2, %" #t "3, %" #t "4, %" #t "5, %" #t "6, %" #t "7, %" #t "8, %" #t "9"
#define OPERANDS_10 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9"
#define OPERANDS_30 OPERANDS_10 TEN(1) TEN(2)
#define OPERANDS_60 OPERANDS_30 TEN(3) TEN(4) TEN(5)
#define OPERANDS_90 OPERANDS_60 TEN(6) TEN(7) TEN(8)
#if WIDTH == 8
#define NAMED_SUMS "%0, %1, %2, %3"
#elif WIDTH == 16
#define NAMED_SUMS "%0, %1, %2, %3, %4, %5, %6, %7"
#elif WIDTH == 24
#define NAMED_SUMS OPERANDS_10 ", %10, %11"
#elif WIDTH == 32
#define NAMED_SUMS OPERANDS_10 ", %10, %11, %12, %13, %14, %15"
#elif WIDTH == 48
#define NAMED_SUMS OPERANDS_10 TEN(1) ", %20, %21, %22, %23"
#elif WIDTH == 64
#define NAMED_SUMS OPERANDS_30 ", %30, %31"
#elif WIDTH == 80
#define NAMED_SUMS OPERANDS_30 TEN(3)
#elif WIDTH == 96
#define NAMED_SUMS OPERANDS_30 TEN(3) ", %40, %41, %42, %43, %44, %45, %46, %47"
#elif WIDTH == 112
#define NAMED_SUMS OPERANDS_30 TEN(3) TEN(4) ", %50, %51, %52, %53, %54, %55"
#elif WIDTH == 128
#define NAMED_SUMS OPERANDS_60 ", %60, %61, %62, %63"
#elif WIDTH == 144
#define NAMED_SUMS OPERANDS_60 TEN(6) ", %70, %71"
#elif WIDTH == 160
#define NAMED_SUMS OPERANDS_60 TEN(6) TEN(7)
#elif WIDTH == 176
#define NAMED_SUMS OPERANDS_60 TEN(6) TEN(7) ", %80, %81, %82, %83, %84, %85, %86, %87"
#elif WIDTH == 192
#define NAMED_SUMS OPERANDS_90 ", %90, %91, %92, %93, %94, %95"
#elif WIDTH == 208
#define NAMED_SUMS OPERANDS_90 TEN(9) ", %100, %101, %102, %103"
#elif WIDTH == 224
#define NAMED_SUMS OPERANDS_90 TEN(9) TEN(10) ", %110, %111"
#elif WIDTH == 240
#define NAMED_SUMS OPERANDS_90 TEN(9) TEN(10) TEN(11)
#elif WIDTH == 256
#define NAMED_SUMS OPERANDS_90 TEN(9) TEN(10) TEN(11) ", %120, %121, %122, %123, %124, %125, %126, %127"
#endif

// The start of an instruction. Its asm has ALL_SUMS as outputs, and WIDTH as the first input.
#define WGMMA "wgmma.mma_async.sync.aligned.m64n%128" WGMMA_TYPES " {" NAMED_SUMS "}, "

// Products are started between these two, and finish in the order of these sets.
INLINE void open_products(void) { asm volatile("//sm_90a wgmma.fence.sync.aligned;" : : : "memory"); }
INLINE void close_products(void) { asm volatile("//sm_90a wgmma.commit_group.sync.aligned;" : : : "memory"); }
#define AWAIT_PRODUCTS(sets_left) asm volatile("//sm_90a wgmma.wait_group.sync.aligned " #sets_left ";" : : : "memory")
