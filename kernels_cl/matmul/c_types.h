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
#ifndef MR
#define MR 4  // rows of the register tile: from 4
#endif
#ifndef NV
#define NV (ISA_IS(plain) ? 4 : 3)  // vectors across the register tile
#endif

#if INT8
typedef int8_t element;
typedef int32_t sum;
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

INLINE result scaled(sum total, const float *scale, float alpha) {
    return as_result(INT8 ? (float)total * *scale * alpha : total * alpha);
}
