// A matrix times a vector, for M = 1 and N = 1. Each element of the matrix is used once, so nothing is packed:
// it is read along its stored rows, several at a time.
#pragma once

#include "c_types.h"

#define MOST_LINES 2048  // in one call: their sums stay in the first-level cache
#define SUM_BLOCK 2048   // values of k that are summed separately, so that the terms of a long sum stay similar in size
#define ROWS_AT_ONCE 8

#define DOT_LANES (ISA_IS(avx512) ? 16 : ISA_IS(avx2) ? 8 : 4)
typedef sum dot_sums __attribute__((vector_size(DOT_LANES * sizeof(sum))));
typedef uint32_t dot_words __attribute__((vector_size(DOT_LANES * sizeof(sum))));
typedef element dot_elements __attribute__((vector_size(DOT_LANES * sizeof(element)), aligned(1), may_alias));

INLINE dot_sums widened(const element *from) { return AS_SUMS(*(const dot_elements *)from, dot_sums, dot_words); }

// The stored rows run along k: totals[row] += the row's dot product with the vector.
INLINE void add_dots(sum *totals, const element *matrix, size_t stride, int rows, const element *vector, size_t depth) {
    dot_sums sums[ROWS_AT_ONCE] = {0};
    size_t whole = depth - depth % DOT_LANES;
    for (size_t k = 0; k < whole; k += DOT_LANES)
        UNROLL for (int row = 0; row < rows; row++)
            sums[row] += widened(matrix + row * stride + k) * widened(vector + k);
    UNROLL for (int row = 0; row < rows; row++) {
        sum total = 0;
        for (int lane = 0; lane < DOT_LANES; lane++) total += sums[row][lane];
        for (size_t k = whole; k < depth; k++) total += as_sum(matrix[row * stride + k]) * as_sum(vector[k]);
        totals[row] += total;
    }
}

// The stored rows run across the lines: sums += each row times its element of the vector.
INLINE void add_rows(sum *restrict sums, size_t lines, const element *matrix, size_t stride, int rows,
                     const element *vector) {
    for (size_t line = 0; line < lines; line++) {
        sum total = sums[line];
        UNROLL for (int row = 0; row < rows; row++) total += as_sum(matrix[row * stride + line]) * as_sum(vector[row]);
        sums[line] = total;
    }
}

static void multiply_vector(sum *totals, size_t lines, const element *matrix, size_t stride, bool along_k,
                            const element *vector, size_t depth) {
    __builtin_memset(totals, 0, lines * sizeof(sum));
    if (along_k) {
        for (size_t line = 0, rows; line < lines; line += rows) {
            rows = line + ROWS_AT_ONCE <= lines ? ROWS_AT_ONCE : 1;
            for (size_t k = 0; k < depth; k += SUM_BLOCK) {
                const element *corner = matrix + line * stride + k;
                size_t count = smaller(SUM_BLOCK, depth - k);
                if (rows == 1) add_dots(totals + line, corner, stride, 1, vector + k, count);
                else add_dots(totals + line, corner, stride, ROWS_AT_ONCE, vector + k, count);
            }
        }
        return;
    }
    sum sums[MOST_LINES];
    for (size_t k = 0; k < depth;) {
        size_t end = smaller(k + SUM_BLOCK, depth);
        __builtin_memset(sums, 0, lines * sizeof(sum));
        for (; k + ROWS_AT_ONCE <= end; k += ROWS_AT_ONCE)
            add_rows(sums, lines, matrix + k * stride, stride, ROWS_AT_ONCE, vector + k);
        for (; k < end; k++) add_rows(sums, lines, matrix + k * stride, stride, 1, vector + k);
        for (size_t line = 0; line < lines; line++) totals[line] += sums[line];
    }
}
