// The micro-kernel for SVE: MR rows by NV vectors of sums. The tile's width is read from the CPU, so one
// build is right at any vector length.
//
// With i8mm, int8 uses SMMLA. In each 128 bits it multiplies 2 rows by 2 columns over 8 values of k:
//
//   x: | row 0 row 1 | row 0 row 1 | ...     the same in every 128 bits
//   y: | col 0 col 1 | col 2 col 3 | ...     so a vector covers half as many columns as it has 32-bit lanes
//   += | 00 01 10 11 | 02 03 12 13 | ...     row, column
//
// Two such vectors hold two rows of one vector's width, and are unzipped into those rows at the end.
#pragma once

#include "c_types.h"

#if ISA_IS(sve)

#if MR % 2 || MR > 8 || NV > 4
#error unsupported: the SVE tile has 4, 6 or 8 rows and up to 4 vectors
#endif

#define SMMLA (INT8 && __ARM_FEATURE_SVE_MATMUL_INT8)
#define Y_BIAS 0
#define X_IN_ROWS 0
#define NR (NV * svcntw())
#define STEPS_AT_ONCE 1
#define ALL svptrue_b8()

#if SMMLA
#define KU 8
typedef uint64_t unit __attribute__((may_alias));
#else
#define KU (INT8 ? 4 : 1)
typedef sum unit __attribute__((may_alias));
#endif

#if INT8
typedef int8_t packed;
typedef svint32_t vector;
#define ZERO svdup_s32(0)
#else
typedef float packed;
typedef svfloat32_t vector;
#define ZERO svdup_f32(0)
#endif

// Adds one step to two vectors of sums. `x` is at a pair of rows, and `y` at a vector's width of columns.
INLINE void multiply_pair(vector *first, vector *second, const unit *x, const unit *y) {
#if SMMLA
    svint8_t rows = svld1rq(ALL, (const int8_t *)x);
    *first = svmmla(*first, rows, svld1_vnum(ALL, (const int8_t *)y, 0));
    *second = svmmla(*second, rows, svld1_vnum(ALL, (const int8_t *)y, 1));
#elif INT8
    svint8_t columns = svld1(ALL, (const int8_t *)y);
    *first = svdot(*first, columns, svreinterpret_s8(svdup_s32(x[0])));
    *second = svdot(*second, columns, svreinterpret_s8(svdup_s32(x[1])));
#else
    vector columns = svld1(ALL, (const float *)y);
    *first = svmla_x(ALL, *first, columns, svdup_f32(x[0]));
    *second = svmla_x(ALL, *second, columns, svdup_f32(x[1]));
#endif
}

INLINE void store_row(sum *tile, const sum *carried, size_t at, vector sums) {
    svst1(ALL, tile + at, carried ? svadd_x(ALL, sums, svld1(ALL, carried + at)) : sums);
}

INLINE void store_pair(sum *tile, const sum *carried, size_t at, vector first, vector second) {
#if SMMLA
    svint64_t left = svreinterpret_s64(first), right = svreinterpret_s64(second);
    first = svreinterpret_s32(svuzp1(left, right));
    second = svreinterpret_s32(svuzp2(left, right));
#endif
    store_row(tile, carried, at, first);
    store_row(tile, carried, at + NR, second);
}

INLINE void start_sums(unit *panel, size_t width, size_t steps, bool of_x) {}

// Vectors of unknown size can't be in an array, so each has a name. Those beyond MR and NV are never used.
#define ACROSS(DO, row) DO(row, 0) DO(row, 1) DO(row, 2) DO(row, 3)
#define EACH(DO) ACROSS(DO, 0) ACROSS(DO, 2) ACROSS(DO, 4) ACROSS(DO, 6)
#define DECLARE(row, v) vector first##row##v = ZERO, second##row##v = ZERO;
#define MULTIPLY(row, v) \
    if (row < MR && v < NV) multiply_pair(&first##row##v, &second##row##v, x + row, y + v * svcntw());
#define STORE(row, v) \
    if (row < MR && v < NV) store_pair(tile, carried, row * NR + v * svcntw(), first##row##v, second##row##v);

// tile[MR][NR] = the product of a panel of x and a panel of y, plus `carried` if that isn't null.
static __attribute__((noinline)) void multiply_tile(sum *tile, const sum *carried, const unit *x, const unit *y,
                                                    size_t steps, size_t columns) {
    EACH(DECLARE)
    for (size_t step = 0; step < steps; step++, x += MR, y += NR) {
        EACH(MULTIPLY)
    }
    EACH(STORE)
}

#endif
