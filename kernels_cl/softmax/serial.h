// softmax.cl's kernel for CPUs: a work-item takes a run of rows, each in three passes. The second is arithmetic
// on cached data, so it fetches the next row meanwhile. A row that isn't a whole number of vectors ends in one that
// overlaps the one before.
//
// The maximum may ignore NaN. NaN, +inf and a row of -inf all make x - max NaN somewhere, and so the sum.
#pragma once

#include "../shared/cpu.h"

#ifndef LANES
#define LANES 8  // or 16
#endif
#define SUM_BLOCK 4096  // added to the total this often, so that the terms of a long sum stay similar in size

#define JOINED(name, lanes) name##lanes
#define WITH_LANES(name, lanes) JOINED(name, lanes)
#define WIDE(name) WITH_LANES(name, LANES)
#define floats WIDE(float)

#if HALF
#define from_halves(from) WIDE(vloada_half)(0, from)
#define to_halves(to, values) WIDE(vstorea_half)(values, 0, to)
#include "../shared/halves.h"
#define load_lanes load_halves
#define store_lanes store_halves
#else
#define load_lanes(from) WIDE(vload)(0, from)
#define store_lanes(to, values) WIDE(vstore)(values, 0, to)
#endif

#if LANES == 16
#define LANE_NUMBERS (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
#define IN_EIGHT(combine, v) combine(half_of(v, 0), half_of(v, 1))
// Not .lo and .hi, which Oclgrind takes for uninitialized at this width.
INLINE float8 half_of(float16 v, int which) {
    float lanes[16];
    vstore16(v, 0, lanes);
    return vload8(which, lanes);
}
#else
#define LANE_NUMBERS (int8)(0, 1, 2, 3, 4, 5, 6, 7)
#define IN_EIGHT(combine, v) (v)
#endif

#define vf32 floats
#define vu32 WIDE(uint)
#define vf_splat (floats)
#define vf_add(a, b) ((a) + (b))
#define vf_fma(a, b, c) ((a) * (b) + (c))
#define vf_max(a, b) ((a) > (b) ? (a) : (b))  // one instruction, unlike fmax; it keeps a NaN in b
#include "power_of_e.h"

INLINE float row_maximum(__global const element *x, int cols) {
    floats even = load_lanes(x + cols - LANES), odd = even;
    int at = 0;
    for (; at + 2 * LANES <= cols; at += 2 * LANES) {
        even = vf_max(even, load_lanes(x + at));
        odd = vf_max(odd, load_lanes(x + at + LANES));
    }
    if (at + LANES <= cols) even = vf_max(even, load_lanes(x + at));
    floats both = vf_max(even, odd);
    float8 eight = IN_EIGHT(vf_max, both);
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
    floats tail = power_of_e(load_lanes(x + last) - top);
    floats sums = last + LANE_NUMBERS >= body ? tail : 0;
    // f32 exponentials wait in y; f16 would round them twice, so there they are computed again.
    for (int block = 0; block < body; block += SUM_BLOCK) {
        floats block_sums = 0;
        _Pragma("unroll 2") for (size_t at = block, end = min(block + SUM_BLOCK, body); at < end; at += LANES) {
            fetch_line(x + cols + at);
            floats power = power_of_e(load_lanes(x + at) - top);
            if (!HALF) store_lanes(y + at, power);
            block_sums += power;
        }
        sums += block_sums;
    }
    float8 eight = IN_EIGHT(vf_add, sums);
    float4 four = eight.lo + eight.hi;
    float scale = 1 / (four.x + four.y + (four.z + four.w));
    for (size_t at = 0; at < body; at += LANES)
        store_lanes(y + at, (HALF ? power_of_e(load_lanes(x + at) - top) : load_lanes(y + at)) * scale);
    store_lanes(y + last, tail * scale);
}

__kernel void softmax_serial(__global element *restrict y, __global const element *restrict x, int rows, int cols) {
    size_t item = get_global_id(0), items = get_global_size(0), end = (item + 1) * rows / items;
    for (size_t row = item * rows / items; row < end; row++)
        if (COLS < LANES) narrow_row(y + row * COLS, x + row * COLS, COLS);
        else wide_row(y + row * COLS, x + row * COLS, COLS);
}
