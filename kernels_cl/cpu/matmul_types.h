// What every part of matmul.c needs: the problem's types and the register tile's size.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "isa.h"  // ISA

#ifndef HALF
#define HALF 0  // 1: x, y and out are f16, summed in f32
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

#define CACHE_LINE 64
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

#if INT8
typedef int8_t element;
typedef int32_t sum;
typedef float result;
#elif HALF
typedef _Float16 element, result;
typedef float sum;
#else
typedef float element, result, sum;
#endif

INLINE size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
INLINE size_t pieces_of(size_t count, size_t size) { return (count + size - 1) / size; }

INLINE void prefetch(const void *first, size_t bytes) {
    for (size_t at = 0; at < bytes; at += CACHE_LINE) __builtin_prefetch((const char *)first + at);
}

INLINE result scaled(sum total, const float *scale, float alpha) {
    return (result)(INT8 ? (float)total * *scale * alpha : total * alpha);
}
