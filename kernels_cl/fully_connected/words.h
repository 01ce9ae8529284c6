// What the portable decode and prefill have in common: vectors of TILE_N channels, and the int8 dot product.
#pragma once

#include "tiles.h"

#ifndef DP4A
#define DP4A 0  // 1: the device has PTX's dp4a, as NVIDIA's GPUs do from sm_61
#endif

#if TILE_N == 4
typedef float4 floatn;
typedef int4 intn;
typedef uint4 uintn;
typedef uchar4 ucharn;
#define convert_uintn convert_uint4
#define convert_floatn convert_float4
#define as_floatn as_float4
#define vstoren vstore4
#elif TILE_N == 8
typedef float8 floatn;
typedef int8 intn;
typedef uint8 uintn;
typedef uchar8 ucharn;
#define convert_uintn convert_uint8
#define convert_floatn convert_float8
#define as_floatn as_float8
#define vstoren vstore8
#else
typedef float16 floatn;
typedef int16 intn;
typedef uint16 uintn;
typedef uchar16 ucharn;
#define convert_uintn convert_uint16
#define convert_floatn convert_float16
#define as_floatn as_float16
#define vstoren vstore16
#endif

INLINE uintn load_bytes(__global const uchar *from) { return convert_uintn(*(__global const ucharn *)from); }
INLINE floatn load_floats(__global const float *from) { return *(__global const floatn *)from; }

// A word of 8 unsigned nibbles for each channel.
INLINE uintn load_words(__global const uchar *from) {
#if WORD_LAYOUT
    return *(__global const uintn *)from ^ SIGN_BITS;
#else
    uintn low = load_bytes(from) | load_bytes(from + BLOCK_WIDTH) << 8;
    return (low | load_bytes(from + 2 * BLOCK_WIDTH) << 16 | load_bytes(from + 3 * BLOCK_WIDTH) << 24) ^ SIGN_BITS;
#endif
}

// w - zero. Under the exponent of 2^23 a small integer is a float already, so nothing is converted.
INLINE floatn centred_floats(uintn words, int nibble, uintn zero) {
    return as_floatn((words >> 4 * nibble & 15u) | 0x4B000000u) - as_floatn(zero | 0x4B000000u);
}

#if INT8

// Four bytes of w - zero, from the low nibbles of `word`. The offset of 0x80 keeps borrows within each byte.
#define CENTRED_BYTES(word, zero) ((((word) & LOW_NIBBLES) + (0x80u - (zero)) * 0x01010101u) ^ 0x80808080u)

// sum + the dot product of four signed bytes with four more.
INLINE int dot_bytes(uint a, uint b, int sum) {
#if DP4A
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
#elif __OPENCL_C_VERSION__ >= 300 && defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
    return sum + dot_4x8packed_ss_int(a, b);
#else
    int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
    return sum + products.x + products.y + products.z + products.w;
#endif
}

#else

INLINE void load_activations(float *eight, __global const activation *from) {
#if !DYNAMIC_GROUP && (HALF || defined(__NV_CL_C_VERSION))
    load_vector(eight, from);
#else
    UNROLL for (int i = 0; i < 8; i++) eight[i] = from[i];
#endif
}

#endif
