// The micro-kernel for fixed-width vectors: MR rows by NV vectors of sums, held in registers.
//
// An instruction set supplies `multiply_add`. In each 32-bit lane it multiplies KU `packed` values of x by as many
// of y, and adds the products to the lane's sum. Every choice here is exact for int8, -128 included.
#pragma once

#include "matmul_types.h"
#include "simd.h"

#if !INT8

#define KU 1
typedef float packed;
typedef vf32 vector;
#define multiply_add(sums, x, y) vf_fma(x, y, sums)

#else

#if ISA_IS(plain)
typedef int32_t vector;
#else
typedef int32_t vector __attribute__((vector_size(4 * LANES)));
#endif

// VNNI multiplies unsigned bytes by signed ones. y is packed with Y_BIAS added, and `start_sums` takes that out again.
#if ISA_IS(avx512) && __AVX512VNNI__
#define KU 4
#define Y_BIAS 128
typedef int8_t packed;
#define multiply_add(sums, x, y) (vector) _mm512_dpbusd_epi32((__m512i)(sums), (__m512i)(y), (__m512i)(x))
#elif ISA_IS(avx2) && __AVXVNNI__
#define KU 4
#define Y_BIAS 128
typedef int8_t packed;
#define multiply_add(sums, x, y) (vector) _mm256_dpbusd_avx_epi32((__m256i)(sums), (__m256i)(y), (__m256i)(x))
// Without VNNI, the multiply of bytes saturates at 16 bits. That of 16-bit words doesn't.
#elif ISA_IS(avx512)
#define KU 2
typedef int16_t packed;
#define multiply_add(sums, x, y) ((sums) + (vector)_mm512_madd_epi16((__m512i)(x), (__m512i)(y)))
#elif ISA_IS(avx2)
#define KU 2
typedef int16_t packed;
#define multiply_add(sums, x, y) ((sums) + (vector)_mm256_madd_epi16((__m256i)(x), (__m256i)(y)))
#elif ISA_IS(neon) && __ARM_FEATURE_DOTPROD
#define KU 4
typedef int8_t packed;
#define multiply_add(sums, x, y) vdotq_s32(sums, (int8x16_t)(y), (int8x16_t)(x))
#else
#define KU 1
typedef int32_t packed;
#define multiply_add(sums, x, y) ((sums) + (x) * (y))
#endif

#endif

#ifndef Y_BIAS
#define Y_BIAS 0
#endif

#define NR (NV * LANES)

// Holds the KU values that go into one lane.
typedef sum unit __attribute__((may_alias));
typedef vector vector_in_memory __attribute__((aligned(4), may_alias));

INLINE vector vector_at(const unit *from) { return *(const vector_in_memory *)from; }
INLINE vector splat(sum value) { return value - (vector){0}; }

// Fills the step that follows a panel of x with the value at which each row's sums start.
INLINE void start_sums(unit *panel, size_t steps) {
#if Y_BIAS
    _Static_assert(MR <= LANES, "one vector must hold a step of x");
    vector excess = {0};
    for (size_t step = 0; step < steps; step++)
        excess = multiply_add(excess, vector_at(panel + step * MR), splat((int32_t)(0x01010101u * Y_BIAS)));
    for (int row = 0; row < MR; row++) panel[steps * MR + row] = -excess[row];
#endif
}

// tile[MR][NR] = the product of a panel of x and a panel of y, plus `carried` if that isn't null.
static __attribute__((noinline)) void multiply_tile(sum *tile, const sum *carried, const unit *x, const unit *y,
                                                    size_t steps) {
    vector sums[MR][NV];
    UNROLL for (int row = 0; row < MR; row++)
        UNROLL for (int v = 0; v < NV; v++) sums[row][v] = splat(Y_BIAS ? x[steps * MR + row] : 0);

    _Pragma("GCC unroll 4") for (size_t step = 0; step < steps; step++, x += MR, y += NR) {
        vector columns[NV];
        UNROLL for (int v = 0; v < NV; v++) columns[v] = vector_at(y + v * LANES);
        UNROLL for (int row = 0; row < MR; row++) {
            vector value = splat(x[row]);
            UNROLL for (int v = 0; v < NV; v++) {
                sums[row][v] = multiply_add(sums[row][v], value, columns[v]);
#if KU == 2
                // Or the compiler regroups the integer additions across steps, and runs out of registers.
                __asm__("" : "+v"(sums[row][v]));
#endif
            }
        }
    }

    if (carried) {
        UNROLL for (int row = 0; row < MR; row++)
            UNROLL for (int v = 0; v < NV; v++) sums[row][v] += vector_at(carried + row * NR + v * LANES);
    }
    UNROLL for (int row = 0; row < MR; row++)
        UNROLL for (int v = 0; v < NV; v++) *(vector_in_memory *)(tile + row * NR + v * LANES) = sums[row][v];
}
