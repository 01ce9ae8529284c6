// The arithmetic of dynamic quantization. For each group of DYNAMIC_GROUP activations in a row:
//
//   scale = max(0.001, max |x|) / 127        q = round_half_even(x / scale)
//
// A group that holds NaN or inf gets the scale NaN, which reaches every output of its row.
#pragma once

#include "tiles.h"

// OpenCL lets a quotient be 2.5 units off in the last place, which would round some activations the other way.
INLINE float exact_quotient(float dividend, float divisor) {
    float inverse = 1 / divisor, estimate = dividend * inverse;
    return fma(fma(-estimate, divisor, dividend), inverse, estimate);
}

INLINE float scale_for(float largest) {
    return largest < INFINITY ? exact_quotient(fmax(largest, SMALLEST_RANGE), INT8_RANGE) : NAN;
}

// For wgmma, row scales come in whole sixteens, each in the order in which the lanes of a quad take them.
#define SCALED_ROWS(m) (((m) + 15) / 16 * 16)
INLINE uint scale_place(uint row) { return row / 16 * 16 + row % 8 / 2 * 4 + row / 8 % 2 * 2 + row % 2; }
