// softmax.cl's kernel for CPUs: a work-item takes a run of rows, each in three passes. The second is arithmetic
// on cached data, so it fetches the next row meanwhile. A row that isn't a whole number of vectors ends in one that
// overlaps the one before.
//
// The maximum may ignore NaN. NaN, +inf and a row of -inf all make x - max NaN somewhere, and so the sum.
#pragma once

#include "../shared/cpu.h"

#define LANES 8
#define SUM_BLOCK 4096  // added to the total this often, so that the terms of a long sum stay similar in size

#if HALF
#define floats float8
#define from_halves(from) vloada_half8(0, from)
#define to_halves(to, values) vstorea_half8(values, 0, to)
#include "../shared/halves.h"
#define load8 load_halves
#define store8 store_halves
#else
#define load8(from) vload8(0, from)
#define store8(to, values) vstore8(values, 0, to)
#endif

#define vf32 float8
#define vu32 uint8
#define vf_splat (float8)
#define vf_fma(a, b, c) ((a) * (b) + (c))
#define vf_max(a, b) ((a) > (b) ? (a) : (b))  // one instruction, unlike fmax; it keeps a NaN in b
#include "power_of_e.h"

INLINE float row_maximum(__global const element *x, int cols) {
    float8 even = load8(x + cols - LANES), odd = even;
    int at = 0;
    for (; at + 2 * LANES <= cols; at += 2 * LANES) {
        even = vf_max(even, load8(x + at));
        odd = vf_max(odd, load8(x + at + LANES));
    }
    if (at + LANES <= cols) even = vf_max(even, load8(x + at));
    float8 eight = vf_max(even, odd);
    float4 four = vf_max(eight.lo, eight.hi);
    float2 two = vf_max(four.lo, four.hi);
    return vf_max(two.x, two.y);
}

INLINE void narrow_row(__global element *y, __global const element *x, int cols) {
    float top = -FLT_MAX, sum = 0;
    for (int i = 0; i < cols; i++) top = fmax(top, load_element(x + i));
    for (int i = 0; i < cols; i++) sum += exp(load_element(x + i) - top);
    for (int i = 0; i < cols; i++) store_element(y + i, exp(load_element(x + i) - top) / sum);
}

INLINE void wide_row(__global element *y, __global const element *x, int cols) {
    int last = cols - LANES, body = (cols - 1) / LANES * LANES;
    float top = row_maximum(x, cols);
    float8 tail = power_of_e(load8(x + last) - top);
    float8 sums = last + (int8)(0, 1, 2, 3, 4, 5, 6, 7) >= body ? tail : 0;
    // f32 exponentials wait in y; f16 would round them twice, so there they are computed again.
    for (int block = 0; block < body; block += SUM_BLOCK) {
        float8 block_sums = 0;
        _Pragma("unroll 2") for (size_t at = block, end = min(block + SUM_BLOCK, body); at < end; at += LANES) {
            fetch_line(x + cols + at);
            float8 power = power_of_e(load8(x + at) - top);
            if (!HALF) store8(y + at, power);
            block_sums += power;
        }
        sums += block_sums;
    }
    float4 four = sums.lo + sums.hi;
    float scale = 1 / (four.x + four.y + (four.z + four.w));
    for (size_t at = 0; at < body; at += LANES)
        store8(y + at, (HALF ? power_of_e(load8(x + at) - top) : load8(y + at)) * scale);
    store8(y + last, tail * scale);
}

__kernel void softmax_serial(__global element *restrict y, __global const element *restrict x, int rows, int cols) {
    size_t item = get_global_id(0), items = get_global_size(0), end = (item + 1) * rows / items;
    for (size_t row = item * rows / items; row < end; row++)
        if (COLS < LANES) narrow_row(y + row * COLS, x + row * COLS, COLS);
        else wide_row(y + row * COLS, x + row * COLS, COLS);
}
