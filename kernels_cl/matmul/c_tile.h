// The micro-kernel for fixed-width vectors: MR rows by NV vectors of sums, held in registers.
//
// An instruction set supplies `multiply_add`. In each 32-bit lane it multiplies KU `packed` values of x by as many
// of y, and adds the products to the lane's sum. Every choice here is exact for int8, -128 included.
#pragma once

#include "c_types.h"
#include "simd.h"

#if !INT8

#define KU 1
typedef float packed;
typedef vf32 vector;
#define multiply_add(sums, x, y) vf_fma(x, y, sums)

#else

// Unsigned, since sums on their way may wrap round.
#if ISA_IS(plain)
typedef uint32_t vector;
#else
typedef uint32_t vector __attribute__((vector_size(4 * LANES)));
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
// Without VNNI, the multiply of bytes saturates, so values are widened to 16 bits. Multipliers are then what is scarce,
// and Winograd's inner product does two steps with one multiply: (x0 + y1) (x1 + y0) = x0 y0 + x1 y1 + x0 x1 + y0 y1.
// The last two terms belong to a row or a column alone, and `start_sums` takes them out.
#elif ISA_IS(avx512) || ISA_IS(avx2)
#define KU 2
#define WINOGRAD 1
typedef int16_t packed;
typedef int16_t words __attribute__((vector_size(4 * LANES)));
#if ISA_IS(avx512)
#define multiply_add(sums, x, y) ((sums) + (vector)_mm512_madd_epi16((__m512i)(x), (__m512i)(y)))
#else
#define multiply_add(sums, x, y) ((sums) + (vector)_mm256_madd_epi16((__m256i)(x), (__m256i)(y)))
#endif
#elif ISA_IS(neon) && __ARM_FEATURE_DOTPROD
#define KU 4
typedef int8_t packed;
#define multiply_add(sums, x, y) (vector) vdotq_s32((int32x4_t)(sums), (int8x16_t)(y), (int8x16_t)(x))
#else
#define KU 1
typedef int32_t packed;
#define multiply_add(sums, x, y) ((sums) + (x) * (y))
#endif

#endif

#ifndef Y_BIAS
#define Y_BIAS 0
#endif
#ifndef WINOGRAD
#define WINOGRAD 0
#endif

// x86 broadcasts a value of x from anywhere at no cost. So where x is stored along k, its panels keep it that way.
#if (ISA_IS(avx512) || ISA_IS(avx2)) && !WINOGRAD && !TRANS_X
#define X_IN_ROWS 1
#else
#define X_IN_ROWS 0
#endif

#define NR (NV * LANES)
#define STEPS_AT_ONCE (1 + WINOGRAD)
#if WINOGRAD && !__clang__  // gcc would overlap the steps, and no register is spare for that
#define UNROLL_STEPS _Pragma("GCC unroll 1")
#else
#define UNROLL_STEPS _Pragma("GCC unroll 4")
#endif

// Holds the KU values that go into one lane.
typedef sum unit __attribute__((may_alias));
typedef vector vector_in_memory __attribute__((aligned(4), may_alias));

INLINE vector vector_at(const unit *from) { return *(const vector_in_memory *)from; }
INLINE vector splat(sum value) { return value - (vector){0}; }

// Fills the step that follows a panel with each line's share of the value at which a sum starts.
INLINE void start_sums(unit *panel, size_t width, size_t steps, bool of_x) {
#if Y_BIAS || WINOGRAD
    if (!of_x && !WINOGRAD) return;
    for (size_t line = 0; line < width; line += LANES) {
        vector excess = {0};
        for (const unit *at = panel + line; at < panel + steps * width; at += STEPS_AT_ONCE * width) {
            vector other = WINOGRAD ? vector_at(at + width) : splat(0x01010101u * Y_BIAS);
            excess = multiply_add(excess, vector_at(at), other);
        }
        excess = -excess;
        __builtin_memcpy(panel + steps * width + line, &excess, smaller(LANES, width - line) * sizeof(unit));
    }
#endif
}

INLINE vector add_step(vector sums, const unit *x, const unit *y) {
#if WINOGRAD
    sums = multiply_add(sums, (words)splat(x[0]) + (words)vector_at(y + NR), (words)splat(x[MR]) + (words)vector_at(y));
    __asm__("" : "+v"(sums));  // or the compiler regroups the additions, and runs out of registers
    return sums;
#else
    return multiply_add(sums, splat(*x), vector_at(y));
#endif
}

// Pitches are in units.
typedef struct {
    sum *to;
    const sum *carried;  // [MR][NR] sums to add, or null
    const unit *x, *y;
    size_t to_pitch, row_pitch, step_pitch, y_pitch;  // between: rows of `to`; rows and steps of x; steps of y
    size_t overlap;  // columns by which the last vector moves back, to end with the tile
} Tile;

#define COLUMN_OF(v) ((v) * LANES - ((v) == vectors - 1 ? tile.overlap : 0))

INLINE void multiply_panels(Tile tile, size_t steps, int vectors) {
    const unit *x = tile.x, *y = tile.y;
    size_t row_pitch = tile.row_pitch, step_pitch = tile.step_pitch;
    vector sums[MR][NV];
    UNROLL for (int row = 0; row < MR; row++)
        UNROLL for (int v = 0; v < vectors; v++) {
            sums[row][v] = splat(Y_BIAS || WINOGRAD ? x[steps * step_pitch + row * row_pitch] : 0);
            if (WINOGRAD) sums[row][v] += vector_at(y + steps * NR + v * LANES);
        }

    UNROLL_STEPS for (const unit *end = x + steps * step_pitch; x < end;) {
        UNROLL for (int row = 0; row < MR; row++)
            UNROLL for (int v = 0; v < vectors; v++)
                sums[row][v] = add_step(sums[row][v], x + row * row_pitch, y + COLUMN_OF(v));
        x += STEPS_AT_ONCE * step_pitch;
        y += STEPS_AT_ONCE * tile.y_pitch;
    }

    if (tile.carried) {
        UNROLL for (int row = 0; row < MR; row++)
            UNROLL for (int v = 0; v < vectors; v++) sums[row][v] += vector_at(tile.carried + row * NR + COLUMN_OF(v));
    }
    UNROLL for (int row = 0; row < MR; row++)
        UNROLL for (int v = 0; v < vectors; v++)
            *(vector_in_memory *)(tile.to + row * tile.to_pitch + COLUMN_OF(v)) = sums[row][v];
}

// A tile that hangs over the last column leaves out the vectors that lie wholly past it.
INLINE void multiply_columns(Tile tile, size_t steps, size_t columns) {
    if (ISA_IS(plain) || columns > NR - LANES) multiply_panels(tile, steps, NV);
    else if (columns <= LANES) multiply_panels(tile, steps, 1);
    else if (columns <= 2 * LANES) multiply_panels(tile, steps, NV > 2 ? 2 : NV);
    else multiply_panels(tile, steps, NV > 3 ? 3 : NV);
}

#define COLUMNS_AT_ONCE (ISA_IS(plain) ? NR : LANES)  // that a tile reads and writes together

// For f32 whose x is read where it lies.
static __attribute__((noinline, unused)) void multiply_rows(const Tile *tile, size_t steps, size_t columns) {
    Tile known = {tile->to, tile->carried, tile->x, tile->y, tile->to_pitch, tile->row_pitch, 1, NR};
    multiply_columns(known, steps, columns);
}

// The same where y is too. It touches no column past the tile, which must have COLUMNS_AT_ONCE.
static __attribute__((noinline, unused)) void multiply_unpacked(const Tile *tile, size_t steps, size_t columns) {
    Tile known = *tile;
    known.step_pitch = 1, known.overlap = -columns % LANES;
    multiply_columns(known, steps, columns);
}

// tile[MR][NR] = the product of a panel of x and a panel of y, plus `carried` if that isn't null.
static __attribute__((noinline)) void multiply_tile(sum *tile, const sum *carried, const unit *x, const unit *y,
                                                    size_t steps, size_t columns) {
    Tile known = {tile, carried, x, y, NR, X_IN_ROWS ? steps + 1 : 1, X_IN_ROWS ? 1 : MR, NR};
    multiply_columns(known, steps, columns);
}
