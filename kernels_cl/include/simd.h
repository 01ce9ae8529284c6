// One vector of LANES floats, `vf32`, over the fixed-width instruction sets of isa.h.
// The operators + - * work on it as they are. Loads and stores need no alignment.
//
// vf_max(a, b) keeps a NaN in b. One in a, or in vf_max_lanes, is kept only by some instruction sets.
// vf_stream bypasses the cache where the processor can. It needs an address aligned to the vector, and
// vf_stream_fence before another thread reads the result.
#ifndef WORKBENCH_SIMD_H
#define WORKBENCH_SIMD_H

#include <stdint.h>

#include "isa.h"

#define INLINE static inline __attribute__((always_inline))

#ifdef __FLT16_MAX__
typedef _Float16 f16;
#else
typedef struct this_compiler_has_no_Float16 f16;  // GCC before 12, on x86: only pointers to it can be used
#endif

#if ISA_IS(avx512)

#define LANES 16
typedef __m512 vf32;
INLINE vf32 vf_splat(float value) { return _mm512_set1_ps(value); }
INLINE vf32 vf_load(const float *from) { return _mm512_loadu_ps(from); }
INLINE void vf_store(float *to, vf32 v) { _mm512_storeu_ps(to, v); }
INLINE void vf_stream(float *to, vf32 v) { _mm512_stream_ps(to, v); }
INLINE void vf_stream_fence(void) { _mm_sfence(); }
INLINE vf32 vf_load_f16(const f16 *from) { return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)from)); }
INLINE void vf_store_f16(f16 *to, vf32 v) {
    _mm256_storeu_si256((__m256i *)to, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}
INLINE vf32 vf_fma(vf32 a, vf32 b, vf32 c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vf32 vf_max(vf32 a, vf32 b) { return _mm512_max_ps(a, b); }
INLINE vf32 vf_round(vf32 v) { return _mm512_roundscale_ps(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
INLINE float vf_sum_lanes(vf32 v) { return _mm512_reduce_add_ps(v); }
INLINE float vf_max_lanes(vf32 v) { return _mm512_reduce_max_ps(v); }

#elif ISA_IS(avx2)

#define LANES 8
typedef __m256 vf32;
INLINE vf32 vf_splat(float value) { return _mm256_set1_ps(value); }
INLINE vf32 vf_load(const float *from) { return _mm256_loadu_ps(from); }
INLINE void vf_store(float *to, vf32 v) { _mm256_storeu_ps(to, v); }
INLINE void vf_stream(float *to, vf32 v) { _mm256_stream_ps(to, v); }
INLINE void vf_stream_fence(void) { _mm_sfence(); }
INLINE vf32 vf_load_f16(const f16 *from) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from)); }
INLINE void vf_store_f16(f16 *to, vf32 v) {
    _mm_storeu_si128((__m128i *)to, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}
INLINE vf32 vf_fma(vf32 a, vf32 b, vf32 c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vf32 vf_max(vf32 a, vf32 b) { return _mm256_max_ps(a, b); }
INLINE vf32 vf_round(vf32 v) { return _mm256_round_ps(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
INLINE float vf_sum_lanes(vf32 v) {
    __m128 four = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}
INLINE float vf_max_lanes(vf32 v) {
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_max_ss(two, _mm_movehdup_ps(two))[0];
}

#elif ISA_IS(neon)

#define LANES 4
typedef float32x4_t vf32;
INLINE vf32 vf_splat(float value) { return vdupq_n_f32(value); }
INLINE vf32 vf_load(const float *from) { return vld1q_f32(from); }
INLINE void vf_store(float *to, vf32 v) { vst1q_f32(to, v); }
INLINE void vf_stream(float *to, vf32 v) { vst1q_f32(to, v); }
INLINE void vf_stream_fence(void) {}
INLINE vf32 vf_load_f16(const f16 *from) { return vcvt_f32_f16(vld1_f16((const float16_t *)from)); }
INLINE void vf_store_f16(f16 *to, vf32 v) { vst1_f16((float16_t *)to, vcvt_f16_f32(v)); }
INLINE vf32 vf_fma(vf32 a, vf32 b, vf32 c) { return vfmaq_f32(c, a, b); }
INLINE vf32 vf_max(vf32 a, vf32 b) { return vmaxq_f32(a, b); }
INLINE vf32 vf_round(vf32 v) { return vrndnq_f32(v); }
INLINE float vf_sum_lanes(vf32 v) { return vaddvq_f32(v); }
INLINE float vf_max_lanes(vf32 v) { return vmaxvq_f32(v); }

#elif ISA_IS(plain)

#define LANES 1
typedef float vf32;
INLINE vf32 vf_splat(float value) { return value; }
INLINE vf32 vf_load(const float *from) { return *from; }
INLINE void vf_store(float *to, vf32 v) { *to = v; }
INLINE void vf_stream(float *to, vf32 v) { *to = v; }
INLINE void vf_stream_fence(void) {}
#ifdef __FLT16_MAX__
INLINE vf32 vf_load_f16(const f16 *from) { return *from; }
INLINE void vf_store_f16(f16 *to, vf32 v) { *to = (f16)v; }
#endif
INLINE vf32 vf_fma(vf32 a, vf32 b, vf32 c) { return a * b + c; }
INLINE vf32 vf_max(vf32 a, vf32 b) { return a > b ? a : b; }
INLINE vf32 vf_round(vf32 v) { return __builtin_rintf(v); }
INLINE float vf_sum_lanes(vf32 v) { return v; }
INLINE float vf_max_lanes(vf32 v) { return v; }

#else
#error unsupported: simd.h covers fixed-width vectors only
#endif

#endif
