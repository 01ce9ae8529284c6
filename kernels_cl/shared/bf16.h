// Conversions for bf16, which is the upper half of an f32, in C and in OpenCL. They need no support from the compiler.
#pragma once

typedef union {
    float value;
    unsigned bits;
} float_bits;

INLINE float widened_bf16(unsigned short bits) { return (float_bits){.bits = (unsigned)bits << 16}.value; }

// To the nearest, with ties to even. NaN stays NaN.
INLINE unsigned short rounded_to_bf16(float value) {
    unsigned bits = (float_bits){value}.bits;
    return value != value ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
