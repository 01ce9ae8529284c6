// Where the results of hopper.h and mma.h go, and the order of their tiles.
#pragma once

#include "types.h"

#ifndef OUT_ALIGNMENT
#define OUT_ALIGNMENT 1  // the greatest power of two, up to 16, that divides the bytes in a row of out
#endif

// All the products' results, and what they are scaled by.
typedef struct {
    __global result *first;
    __global const float *scale;
    uint m, n;
    float alpha;
} Output;

INLINE __global result *address_in(Output output, size_t matrix, uint row, uint column) {
    return output.first + (matrix * output.m + row) * output.n + column;
}

// Scales the sums of a column and of the next.
INLINE float2 scaled_pair(Output output, sum left, sum right, uint column) {
    return (float2)(scaled(left, output.scale + INT8 * min(column, output.n - 1), output.alpha),
                    scaled(right, output.scale + INT8 * min(column + 1, output.n - 1), output.alpha));
}

// Has the scales of the next 256 columns in the cache by the time that they are needed.
INLINE void prefetch_scales(Output output, uint column) {
    asm volatile("prefetch.global.L1 [%0];" : : "l"(output.scale + min(column + 8 * LANE, output.n - 1)));
}

// The first row and column of a tile, and its product.
//
// Work-groups 2i and 2i + 1 run on a pair of compute units, whose reads of the same slice Hopper merges. That nearly
// doubles what each can read. So the numbers run in the direction in which neighbours share the larger slice, through
// bands of an even number of tiles, up to `band`, a power of two. Those that run together then share both operands.
//
//   TILE_M <= TILE_N, and bands of 4:   |  0  4  8 |
//                                       |  1  5  9 |
//                                       |  2  6 10 |
//                                       |  3  7 11 |
//                                       | 12 13 14 |   an odd one out shares the other slice
INLINE uint3 corner_of(uint tile, uint m, uint n, uint band) {
    uint down = (m + TILE_M - 1) / TILE_M, across = (n + TILE_N - 1) / TILE_N, batch = tile / (down * across);
    uint2 count = TILE_M <= TILE_N ? (uint2)(down, across) : (uint2)(across, down);
    tile -= batch * down * across;
    uint line = tile / count.y, even = count.x & ~1u;
    uint first = line < even ? line & -band : even, length = line < even ? min(even - first, band) : 1;
    tile -= first * count.y;
    uint2 place = (uint2)(first + tile % length, tile / length);
    return (uint3)((TILE_M <= TILE_N ? place : place.yx) * (uint2)(TILE_M, TILE_N), batch);
}
