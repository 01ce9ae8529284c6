// What every part of matmul.c needs: the problem's types and the register tile's size.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "isa.h"  // ISA
#include "../shared/c_loops.h"

#ifndef HALF
#define HALF 0  // 1: x, y and out are f16, summed in f32
#endif
#ifndef BF16
#define BF16 0  // 1: they are bf16, summed in f32
#endif
#ifndef INT8
#define INT8 0  // 1: x and y are int8, summed in int32; out is f32
#endif
#ifndef TRANS_X
#define TRANS_X 0  // 1: x is stored as [k, m]
#endif
#ifndef TRANS_Y
#define TRANS_Y 0  // 1: y is stored as [n, k]
#endif
#ifndef MR
#define MR 4  // rows of the register tile: from 4
#endif
#ifndef NV
#define NV (ISA_IS(plain) ? 4 : 3)  // vectors across the register tile
#endif

#if INT8
typedef int8_t element;
typedef int32_t sum;
typedef uint32_t wrapping_sum;  // for sums that may wrap round on their way
typedef float result;
#elif BF16
#include "../shared/bf16.h"
typedef uint16_t element, result;
typedef float sum;
#elif HALF
#include "../shared/c_half.h"
typedef _Float16 element, result;
typedef float sum;
#else
typedef float element, result, sum;
#endif
#if !INT8
typedef float wrapping_sum;
#endif

// AS_SUMS converts a vector of elements to the vector type `sums`. `words` is a vector of as many uint32_t.
#if BF16
#define as_sum widened_bf16
#define as_result rounded_to_bf16
#define AS_SUMS(elements, sums, words) (sums)(__builtin_convertvector(elements, words) << 16)
#else
#define as_sum (sum)
#define as_result (result)
#define AS_SUMS(elements, sums, words) __builtin_convertvector(elements, sums)
#endif

#if ISA_IS(avx512)
#define X86(operation) _mm512_##operation
#elif ISA_IS(avx2)
#define X86(operation) _mm256_##operation
#endif

// A run is as many elements as a vector has sums.
#define RUN_LANES (ISA_IS(avx512) ? 16 : ISA_IS(avx2) ? 8 : 4)
typedef wrapping_sum run_sums __attribute__((vector_size(RUN_LANES * sizeof(sum)), may_alias));
typedef uint32_t run_words __attribute__((vector_size(RUN_LANES * sizeof(sum))));
typedef element run_elements __attribute__((vector_size(RUN_LANES * sizeof(element)), aligned(1), may_alias));

// GCC would convert halves one by one.
INLINE run_sums widened_run(const element *from) {
    run_elements elements = *(const run_elements *)from;
#if HALF && ISA_IS(avx512)
    return _mm512_cvtph_ps((__m256i)elements);
#elif HALF && ISA_IS(avx2)
    return _mm256_cvtph_ps((__m128i)elements);
#else
    return AS_SUMS(elements, run_sums, run_words);
#endif
}

typedef wrapping_sum four_sums __attribute__((vector_size(4 * sizeof(sum)), aligned(4), may_alias));

// Adds up a run's groups of four lanes.
INLINE four_sums sum_of_fours(run_sums run) {
    union {
        run_sums whole;
        four_sums fours[RUN_LANES / 4];
    } parts = {run};
    UNROLL for (int left = RUN_LANES / 8; left > 0; left /= 2)
        UNROLL for (int i = 0; i < left; i++) parts.fours[i] += parts.fours[i + left];
    return parts.fours[0];
}

INLINE wrapping_sum sum_of_lanes(run_sums run) {
    four_sums four = sum_of_fours(run);
    return four[0] + four[2] + (four[1] + four[3]);
}

INLINE result scaled(sum total, const float *scale, float alpha) {
    return as_result(INT8 ? (float)total * *scale * alpha : total * alpha);
}
