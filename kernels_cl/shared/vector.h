// Aligned vector loads and stores of f32 or f16 data, to and from private arrays of VEC floats.
// f16 is a storage type only, so no device needs cl_khr_fp16.
#pragma once

#ifndef HALF
#define HALF 0  // 1: the data is f16
#endif
#ifndef VEC
#define VEC 4  // elements in a vector: 1, 2, 4 or 8
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")

#if HALF
#define element half
#define VECTOR_BYTES (2 * VEC)
#define load_element(from) vload_half(0, from)
#define store_element(to, value) vstore_half(value, 0, to)
#else
#define element float
#define VECTOR_BYTES (4 * VEC)
#define load_element(from) (*(from))
#define store_element(to, value) (*(to) = (value))
#endif

#if VEC == 1

INLINE void load_vector(float *values, __global const element *from) { values[0] = load_element(from); }
INLINE void store_vector(__global element *to, const float *values) { store_element(to, values[0]); }

#else

// vloadn promises only an element's alignment, so GPUs split it. Whole words move in one instruction.
#if VECTOR_BYTES == 4
typedef uint vector_bits;
#elif VECTOR_BYTES == 8
typedef uint2 vector_bits;
#elif VECTOR_BYTES == 16
typedef uint4 vector_bits;
#else
typedef uint8 vector_bits;
#endif

typedef union {
    vector_bits bits;
    uint word[VECTOR_BYTES / 4];
} vector_words;

#ifdef __NV_CL_C_VERSION
INLINE float2 unpack_halves(uint word) {
    float low, high;
    asm("{.reg .f16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;}"
        : "=f"(low), "=f"(high) : "r"(word));
    return (float2)(low, high);
}
INLINE uint pack_halves(float low, float high) {
    uint word;
    asm("{.reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
        : "=r"(word) : "f"(low), "f"(high));
    return word;
}
#else
INLINE float2 unpack_halves(uint word) { return vload_half2(0, (const half *)&word); }
INLINE uint pack_halves(float low, float high) {
    uint word;
    vstore_half2((float2)(low, high), 0, (half *)&word);
    return word;
}
#endif

INLINE void load_vector(float *values, __global const element *from) {
    vector_words loaded = {*(__global const vector_bits *)from};
    UNROLL for (int i = 0; i < VECTOR_BYTES / 4; i++) {
#if HALF
        float2 pair = unpack_halves(loaded.word[i]);
        values[2 * i] = pair.x;
        values[2 * i + 1] = pair.y;
#else
        values[i] = as_float(loaded.word[i]);
#endif
    }
}

INLINE void store_vector(__global element *to, const float *values) {
    vector_words packed;
    UNROLL for (int i = 0; i < VECTOR_BYTES / 4; i++) {
#if HALF
        packed.word[i] = pack_halves(values[2 * i], values[2 * i + 1]);
#else
        packed.word[i] = as_uint(values[i]);
#endif
    }
    *(__global vector_bits *)to = packed.bits;
}

#endif
