// Vectors of f32 or f16 whose maximum is exact and keeps NaN, for each instruction set and for OpenCL.
//
// Arm's own maximum does that. x86's drops NaN, and few CPUs have one for f16. So there a float's bits
// become a key: a signed integer of the same width and order, with every NaN on top. Nothing is lost, and f16
// gets twice the lanes.
//
//   float   -inf ... -0  +0 ... +inf  +NaN  -NaN
//   key     lowest                       highest
//
// Loads and stores need no alignment, and convert nothing: see to_keys and from_keys. C includes isa.h first.
#pragma once

#include "../shared/cpu.h"

#ifndef HALF
#define HALF 0  // 1: the data is f16
#endif

#if HALF
typedef short bits;
typedef unsigned short unsigned_bits;
#define BY_WIDTH(narrow, wide) narrow
#else
typedef int bits;
typedef unsigned unsigned_bits;
#define BY_WIDTH(narrow, wide) wide
#endif

#define MAGNITUDE BY_WIDTH(0x7FFF, 0x7FFFFFFF)
#define NANS_OF_A_SIGN BY_WIDTH(0x3FF, 0x7FFFFF)

#ifdef __OPENCL_VERSION__
#define SCALABLE 0
#define FLOATS_ARE_KEYS 0
#else
#define SCALABLE ISA_IS(sve)
#define FLOATS_ARE_KEYS (ISA_IS(sve) || (ISA_IS(neon) && !HALF))
#endif

#if SCALABLE

typedef BY_WIDTH(svint16_t, svint32_t) keys;
#define LANES ((int)BY_WIDTH(svcnth, svcntw)())
#define FIRST_LANES(count) BY_WIDTH(svwhilelt_b16, svwhilelt_b32)(0, count)
#define AS_FLOATS BY_WIDTH(svreinterpret_f16, svreinterpret_f32)

INLINE keys splat(bits value) { return BY_WIDTH(svdup_s16, svdup_s32)(value); }
INLINE keys load_keys(const bits *from) { return svld1(svptrue_b8(), from); }
INLINE keys load_first(const bits *from, int count) { return svld1(FIRST_LANES(count), from); }
INLINE void store_first(bits *to, int count, keys v) { svst1(FIRST_LANES(count), to, v); }
INLINE keys even_lanes(keys a, keys b) { return svuzp1(a, b); }
INLINE keys largest_lane(keys v) {
    return BY_WIDTH(svreinterpret_s16, svreinterpret_s32)(
        BY_WIDTH(svdup_f16, svdup_f32)(svmaxv(svptrue_b8(), AS_FLOATS(v))));
}
INLINE keys max_keys(keys a, keys b) {
    return BY_WIDTH(svreinterpret_s16, svreinterpret_s32)(svmax_x(svptrue_b8(), AS_FLOATS(a), AS_FLOATS(b)));
}

#else

#define LANES (KEYS_BYTES / BY_WIDTH(2, 4))

#ifdef __OPENCL_VERSION__

#define KEYS_BYTES 32
typedef BY_WIDTH(short16, int8) keys;
#define AS_KEYS BY_WIDTH(as_short16, as_int8)
#define AS_UNSIGNED BY_WIDTH(as_ushort16, as_uint8)

INLINE keys splat(bits value) { return (keys)(value); }
INLINE keys even_lanes(keys a, keys b) { return (keys)(a.even, b.even); }
INLINE keys odd_lanes(keys v) { return (keys)(v.odd, v.odd); }
INLINE keys max_keys(keys a, keys b) { return max(a, b); }

#else

#include "../shared/c_shuffle.h"

#define KEYS_BYTES (ISA_IS(avx512) ? 64 : ISA_IS(avx2) ? 32 : 16)
typedef bits keys __attribute__((vector_size(KEYS_BYTES)));
typedef unsigned_bits unsigned_keys __attribute__((vector_size(KEYS_BYTES)));
#define AS_KEYS (keys)
#define AS_UNSIGNED (unsigned_keys)

// The numbers of every second lane of two vectors, from `first` on.
#define FOUR_FROM(first) first, first + 2, first + 4, first + 6
#define EIGHT_FROM(first) FOUR_FROM(first), FOUR_FROM(first + 8)
#define SIXTEEN_FROM(first) EIGHT_FROM(first), EIGHT_FROM(first + 16)
#if LANES == 4
#define EVERY_SECOND FOUR_FROM
#elif LANES == 8
#define EVERY_SECOND EIGHT_FROM
#elif LANES == 16
#define EVERY_SECOND SIXTEEN_FROM
#else
#define EVERY_SECOND(first) SIXTEEN_FROM(first), SIXTEEN_FROM(first + 32)
#endif

INLINE keys splat(bits value) { return (keys){0} + value; }
INLINE keys even_lanes(keys a, keys b) { return SHUFFLE(keys, a, b, EVERY_SECOND(0)); }
INLINE keys odd_lanes(keys v) { return SHUFFLE(keys, v, v, EVERY_SECOND(1)); }

INLINE keys max_keys(keys a, keys b) {
#if ISA_IS(avx512)
    return (keys)BY_WIDTH(_mm512_max_epi16, _mm512_max_epi32)((__m512i)a, (__m512i)b);
#elif ISA_IS(avx2)
    return (keys)BY_WIDTH(_mm256_max_epi16, _mm256_max_epi32)((__m256i)a, (__m256i)b);
#elif ISA_IS(neon) && HALF
    return (keys)vmaxq_s16((int16x8_t)a, (int16x8_t)b);
#elif ISA_IS(neon)
    return (keys)vmaxq_f32((float32x4_t)a, (float32x4_t)b);
#else
    return (a & (a > b)) | (b & ~(a > b));
#endif
}

#endif

typedef struct __attribute__((packed, may_alias)) {
    keys lanes;
} unaligned_keys;

INLINE keys load_keys(GLOBAL const bits *from) { return ((GLOBAL const unaligned_keys *)from)->lanes; }

// Every lane becomes the largest. Each round sets the even lanes beside the odd ones, which halves what is left.
INLINE keys largest_lane(keys v) {
    for (int left = LANES; left > 1; left /= 2) v = max_keys(even_lanes(v, v), odd_lanes(v));
    return v;
}

#if KEYS_BYTES == 64

#define FIRST_LANES(count) ((1ull << (count)) - 1)
INLINE keys load_first(const bits *from, int count) {
    return (keys)BY_WIDTH(_mm512_maskz_loadu_epi16, _mm512_maskz_loadu_epi32)(FIRST_LANES(count), from);
}
INLINE void store_first(bits *to, int count, keys v) {
    BY_WIDTH(_mm512_mask_storeu_epi16, _mm512_mask_storeu_epi32)(to, FIRST_LANES(count), (__m512i)v);
}

#else

typedef union {
    keys all;
    bits lane[LANES];
} keys_by_lane;

INLINE keys load_first(GLOBAL const bits *from, int count) {
    if (count == LANES) return load_keys(from);
    keys_by_lane v = {splat(0)};
    for (int i = 0; i < LANES - 1; i++)
        if (i < count) v.lane[i] = from[i];
    return v.all;
}

INLINE void store_first(GLOBAL bits *to, int count, keys all) {
    if (count == LANES) {
        ((GLOBAL unaligned_keys *)to)->lanes = all;
        return;
    }
    keys_by_lane v = {all};
    for (int i = 0; i < LANES - 1; i++)
        if (i < count) to[i] = v.lane[i];
}

#endif
#endif

#if FLOATS_ARE_KEYS

#define LOWEST_KEY (~NANS_OF_A_SIGN)  // the bits of -inf
INLINE keys to_keys(keys floats) { return floats; }
INLINE keys from_keys(keys v) { return v; }

#else

#define LOWEST_KEY (~MAGNITUDE)
INLINE keys flip_negatives(keys v) { return v ^ ((v >> BY_WIDTH(15, 31)) & splat(MAGNITUDE)); }
// Negative NaNs wrap round from the bottom to the top.
INLINE keys to_keys(keys floats) {
    return AS_KEYS(AS_UNSIGNED(flip_negatives(floats)) - AS_UNSIGNED(splat(NANS_OF_A_SIGN)));
}
INLINE keys from_keys(keys v) { return flip_negatives(AS_KEYS(AS_UNSIGNED(v) + AS_UNSIGNED(splat(NANS_OF_A_SIGN)))); }

#endif
