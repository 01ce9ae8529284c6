// What the bundled C kernels' loops have in common. simd.h leaves these names free, for users' parameters.
#pragma once

#include <stddef.h>

#define CACHE_LINE 64
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")

INLINE size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
INLINE size_t pieces_of(size_t count, size_t size) { return (count + size - 1) / size; }

INLINE void prefetch(const void *first, size_t bytes) {
    for (size_t at = 0; at < bytes; at += CACHE_LINE) __builtin_prefetch((const char *)first + at);
}
