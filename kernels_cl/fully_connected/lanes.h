// What the tensor-core kernels have in common: a lane's place in its warp, and turning nibbles into f16.
#pragma once

#include "tiles.h"

#include "../shared/ptx.h"

#if !(INT8 || (HALF && !DYNAMIC_GROUP))
#error unsupported: the tensor-core kernels need f16 or int8 activations
#endif

#define OCTET ((uint)get_local_id(0) / 4 % 8)
#define QUARTER ((uint)get_local_id(0) % 4)

typedef struct {
    __global const activation *x;
    __global const float *x_scales;
    __global const uchar *weights;
    __global const float *scales;
    __global const uchar *zeros;
    uint m, k, n;
} Inputs;

// w - zero as four bytes, from the low or the high nibbles. Masked first, those are shifted by the addition, for free.
INLINE uint centred_bytes(uint word, bool high, uint zero) {
    uint mask = LOW_NIBBLES << 4 * high;
    return ((mask_and_flip(word, mask, SIGN_BITS & mask) >> 4 * high) + (0x80u - zero) * 0x01010101u) ^ 0x80808080u;
}

// w - zero as two f16, from the low or the high nibble of bytes 0 and 2.
//
// Under the exponent of 1024, a low nibble reads as the f16 1024 + w and a high one as 1024 + 16 w. One multiply-add,
// by 1 or 1/16 and of -(1024 + zero) or -(64 + zero), leaves w - zero.
INLINE uint centred_halves(uint bytes, bool first_high, bool second_high, uint zero) {
    uint places = (first_high ? 0x10 : 0x1) | (second_high ? 0x100000 : 0x10000);
    uint factors = (first_high ? 0x2C00 : 0x3C00) | (second_high ? 0x2C000000 : 0x3C000000);
    uint offsets = (first_high ? 0xD400 : 0xE400) | (second_high ? 0xD4000000 : 0xE4000000);
    uint halves = mask_and_flip(bytes, 15 * places, 0x64006400 | (SIGN_BITS & 15 * places));
    return fma_half_pairs(halves, factors, offsets + zero * places);
}
