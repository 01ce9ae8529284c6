// Integer vectors beside simd.h's floats, and the dot product of bytes on each instruction set.
//
// A lane is one channel. dots_add takes four unsigned nibbles in each lane, each in its own byte, and four signed
// bytes that all lanes share. After at most DOTS_BEFORE_WIDENING calls, dots_widen gives the int32 sums.
#ifndef FULLY_CONNECTED_DOT_H
#define FULLY_CONNECTED_DOT_H

#include "simd.h"

#if ISA_IS(plain)
typedef int32_t vi32;
INLINE vf32 vi_to_floats(vi32 v) { return (float)v; }
#else
typedef int32_t vi32 __attribute__((vector_size(4 * LANES)));
INLINE vf32 vi_to_floats(vi32 v) { return __builtin_convertvector(v, vf32); }
#endif

INLINE vi32 vi_load(const void *from) {
    vi32 v;
    __builtin_memcpy(&v, from, sizeof v);
    return v;
}

INLINE int32_t four_bytes(const int8_t *from) {
    int32_t bytes;
    __builtin_memcpy(&bytes, from, sizeof bytes);
    return bytes;
}

// Without VNNI, x86 sums pairs into int16: eight times 2 * 15 * 127 just fits.
#if (ISA_IS(avx512) && !__AVX512VNNI__) || (ISA_IS(avx2) && !__AVXVNNI__)
#define NARROW_DOTS 1
#else
#define NARROW_DOTS 0
#endif
#define DOTS_BEFORE_WIDENING (NARROW_DOTS ? 8 : 32)

#if ISA_IS(avx512)

INLINE vi32 vi_load_bytes(const uint8_t *from) {
    return (vi32)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
}
INLINE vi32 dots_add(vi32 sums, vi32 nibbles, const int8_t *bytes) {
    __m512i shared = _mm512_set1_epi32(four_bytes(bytes));
#if NARROW_DOTS
    return (vi32)_mm512_add_epi16((__m512i)sums, _mm512_maddubs_epi16((__m512i)nibbles, shared));
#else
    return (vi32)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)nibbles, shared);
#endif
}
INLINE vi32 dots_widen(vi32 sums) {
    return NARROW_DOTS ? (vi32)_mm512_madd_epi16((__m512i)sums, _mm512_set1_epi16(1)) : sums;
}

#elif ISA_IS(avx2)

INLINE vi32 vi_load_bytes(const uint8_t *from) {
    return (vi32)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
}
INLINE vi32 dots_add(vi32 sums, vi32 nibbles, const int8_t *bytes) {
    __m256i shared = _mm256_set1_epi32(four_bytes(bytes));
#if NARROW_DOTS
    sums = (vi32)_mm256_add_epi16((__m256i)sums, _mm256_maddubs_epi16((__m256i)nibbles, shared));
    __asm__("" : "+x"(sums));  // or the compiler regroups the additions, and runs out of registers
    return sums;
#else
    return (vi32)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)nibbles, shared);
#endif
}
INLINE vi32 dots_widen(vi32 sums) {
    return NARROW_DOTS ? (vi32)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1)) : sums;
}

#elif ISA_IS(neon)

INLINE vi32 vi_load_bytes(const uint8_t *from) { return (vi32){from[0], from[1], from[2], from[3]}; }
INLINE vi32 dots_add(vi32 sums, vi32 nibbles, const int8_t *bytes) {
    int8x16_t weights = (int8x16_t)nibbles, shared = (int8x16_t)vdupq_n_s32(four_bytes(bytes));
#if __ARM_FEATURE_DOTPROD
    return (vi32)vdotq_s32((int32x4_t)sums, weights, shared);
#else
    int16x8_t low = vmull_s8(vget_low_s8(weights), vget_low_s8(shared)), high = vmull_high_s8(weights, shared);
    return (vi32)vpadalq_s16((int32x4_t)sums, vpaddq_s16(low, high));
#endif
}
INLINE vi32 dots_widen(vi32 sums) { return sums; }

#else

INLINE vi32 vi_load_bytes(const uint8_t *from) { return *from; }
INLINE vi32 dots_add(vi32 sums, vi32 nibbles, const int8_t *bytes) {
    for (int i = 0; i < 4; i++) sums += (nibbles >> 8 * i & 15) * bytes[i];
    return sums;
}
INLINE vi32 dots_widen(vi32 sums) { return sums; }

#endif

#endif
