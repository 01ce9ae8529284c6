// A matrix times one vector or a few, for N = 1 and for M up to MOST_VECTORS. Each element of the matrix is used so
// seldom that packing would not pay: it is read along its stored rows, several at a time.
#pragma once

#include "c_types.h"

#define VECTORS_AT_ONCE 4
#define MOST_SUMS 6144  // in one call: they stay in the first-level cache
#define SUM_BLOCK 2048  // values of k that are summed separately, so that the terms of a long sum stay similar in size
#define DOT_BLOCK (INT8 ? 4 * SUM_BLOCK : SUM_BLOCK)
#define ROWS_AT_ONCE 8

// VNNI multiplies four unsigned bytes by four signed ones in each lane. So the matrix is read with MATRIX_BIAS added,
// and the totals start from minus what that adds. Everywhere else, a lane takes one element.
#if INT8 && ISA_IS(avx512) && __AVX512VNNI__
#define add_products(sums, matrix, vector) (run_sums) _mm512_dpbusd_epi32((x86_bits)(sums), matrix, vector)
typedef __m512i x86_bits;
#elif INT8 && ISA_IS(avx2) && __AVXVNNI__
#define add_products(sums, matrix, vector) (run_sums) _mm256_dpbusd_avx_epi32((x86_bits)(sums), matrix, vector)
typedef __m256i x86_bits;
#endif

#ifdef add_products

#define LANE_ELEMENTS 4
#define MATRIX_BIAS 128
#define MOST_VECTORS 16
typedef x86_bits operand;

INLINE operand vector_run(const element *from) {
    operand bytes;
    __builtin_memcpy(&bytes, from, sizeof bytes);
    return bytes;
}
INLINE operand matrix_run(const element *from) { return vector_run(from) ^ X86(set1_epi8)(-128); }

INLINE operand in_every_lane(const element *from) {
    int32_t four;
    __builtin_memcpy(&four, from, sizeof four);
    return X86(set1_epi32)(four);
}

// Gives each line a lane, with its bytes from four rows. The shuffles stay within 16 bytes, which place_of_line undoes.
INLINE void lines_in_lanes(operand *lines, const element *from, size_t stride) {
    operand a = matrix_run(from), b = matrix_run(from + stride);
    operand c = matrix_run(from + 2 * stride), d = matrix_run(from + 3 * stride);
    operand low_ab = X86(unpacklo_epi8)(a, b), high_ab = X86(unpackhi_epi8)(a, b);
    operand low_cd = X86(unpacklo_epi8)(c, d), high_cd = X86(unpackhi_epi8)(c, d);
    lines[0] = X86(unpacklo_epi16)(low_ab, low_cd), lines[1] = X86(unpackhi_epi16)(low_ab, low_cd);
    lines[2] = X86(unpacklo_epi16)(high_ab, high_cd), lines[3] = X86(unpackhi_epi16)(high_ab, high_cd);
}
INLINE size_t place_of_line(size_t line) { return line % 16 / 4 * RUN_LANES + line / 16 * 4 + line % 4; }

#else

#define LANE_ELEMENTS 1
#define MATRIX_BIAS 0
#define MOST_VECTORS (INT8 ? 4 : 8)
#define vector_run widened_run
#define matrix_run widened_run
#define add_products(sums, matrix, vector) ((sums) + (matrix) * (vector))
typedef run_sums operand;

INLINE operand in_every_lane(const element *from) { return as_sum(*from) - (run_sums){0}; }
INLINE void lines_in_lanes(operand *lines, const element *from, size_t stride) { *lines = widened_run(from); }
INLINE size_t place_of_line(size_t line) { return line; }

#endif

#define STEP (LANE_ELEMENTS * RUN_LANES)  // elements of a stored row in one operand

typedef struct {
    const element *matrix, *const *vectors;
    size_t stride, lines, depth, all_vectors;  // the functions below take `count` vectors at once, which divides them
} Operands;

INLINE Operands from_vector(Operands from, size_t first) {
    from.vectors += first;
    return from;
}

INLINE wrapping_sum product_of(element of_matrix, element of_vector) {
    return (as_sum(of_matrix) + MATRIX_BIAS) * as_sum(of_vector);
}

// With one vector, the CPU fetches far enough ahead by itself. With more, the loops below fetch the next rows.

// The stored rows run along k. Adds the dot products of `rows` of them from `line` on, over [first, end).
INLINE void add_dots(wrapping_sum *totals, Operands from, int count, size_t line, int rows, size_t first, size_t end) {
    const element *matrix = from.matrix + line * from.stride;
    run_sums sums[ROWS_AT_ONCE][VECTORS_AT_ONCE] = {0};
    size_t whole = end - (end - first) % STEP;
    for (size_t k = first; k < whole; k += STEP)
        UNROLL for (int row = 0; row < rows; row++) {
            if (count > 1) __builtin_prefetch(matrix + (row + rows) * from.stride + k, 0, 2);
            operand run = matrix_run(matrix + row * from.stride + k);
            UNROLL for (int i = 0; i < count; i++)
                sums[row][i] = add_products(sums[row][i], run, vector_run(from.vectors[i] + k));
        }
    UNROLL for (int row = 0; row < rows; row++)
        UNROLL for (int i = 0; i < count; i++) totals[i * from.lines + line + row] += sum_of_lanes(sums[row][i]);
    for (int row = 0; whole < end && row < rows; row++)
        for (int i = 0; i < count; i++) {
            wrapping_sum total = 0;
            for (size_t k = whole; k < end; k++) total += product_of(matrix[row * from.stride + k], from.vectors[i][k]);
            totals[i * from.lines + line + row] += total;
        }
}

INLINE void multiply_along(wrapping_sum *totals, Operands from, int count) {
    const int rows = count == 1 ? ROWS_AT_ONCE : ISA_IS(avx2) ? 2 : 4;
    for (size_t line = 0; line < from.lines; line += line + rows <= from.lines ? rows : 1)
        for (size_t k = 0; k < from.depth; k += DOT_BLOCK)
            for (size_t i = 0, end = smaller(k + DOT_BLOCK, from.depth); i < from.all_vectors; i += count) {
                wrapping_sum *to = totals + i * from.lines;
                if (line + rows <= from.lines) add_dots(to, from_vector(from, i), count, line, rows, k, end);
                else add_dots(to, from_vector(from, i), count, line, 1, k, end);
            }
}

#define ROWS_IN_A_PASS (LANE_ELEMENTS == 4 && RUN_LANES == 16 ? 16 : ROWS_AT_ONCE)  // as registers allow

// The stored rows run across the lines. Adds ROWS_IN_A_PASS of them from `k` on, for the first `steps` steps of lines.
INLINE void add_rows(run_sums *restrict sums, Operands from, int count, size_t steps, size_t k) {
    enum { TERMS = ROWS_IN_A_PASS / LANE_ELEMENTS };
    operand factors[VECTORS_AT_ONCE][TERMS], lines[TERMS][LANE_ELEMENTS];
    UNROLL for (int i = 0; i < count; i++)
        UNROLL for (int term = 0; term < TERMS; term++)
            factors[i][term] = in_every_lane(from.vectors[i] + k + term * LANE_ELEMENTS);
    const element *matrix = from.matrix + k * from.stride;
    for (size_t step = 0; step < steps; step++, matrix += STEP) {
        UNROLL for (int row = 0; row < ROWS_IN_A_PASS; row++)
            if (count > 1) __builtin_prefetch(matrix + (ROWS_IN_A_PASS + row) * from.stride, 0, 2);
        UNROLL for (int term = 0; term < TERMS; term++)
            lines_in_lanes(lines[term], matrix + term * LANE_ELEMENTS * from.stride, from.stride);
        UNROLL for (int i = 0; i < count; i++)
            UNROLL for (int part = 0; part < LANE_ELEMENTS; part++, sums++) {
                run_sums total = *sums;
                UNROLL for (int term = 0; term < TERMS; term++)
                    total = add_products(total, lines[term][part], factors[i][term]);
                *sums = total;
            }
    }
}

// Adds row `k`, element by element.
INLINE void add_row(wrapping_sum *restrict totals, Operands from, size_t k) {
    for (size_t i = 0; i < from.all_vectors; i++)
        for (size_t line = 0; line < from.lines; line++)
            totals[i * from.lines + line] += product_of(from.matrix[k * from.stride + line], from.vectors[i][k]);
}

INLINE void multiply_across(wrapping_sum *totals, Operands from, int count) {
    run_sums sums[MOST_SUMS / RUN_LANES];  // [vector / count][step][vector % count][part]
    wrapping_sum edges[MOST_VECTORS * STEP];
    size_t steps = from.lines / STEP, whole_lines = steps * STEP, whole_k = from.depth - from.depth % ROWS_IN_A_PASS;
    Operands edge = from;
    edge.matrix += whole_lines, edge.lines -= whole_lines;
    for (size_t first = 0; first < whole_k; first += SUM_BLOCK) {
        size_t end = smaller(first + SUM_BLOCK, whole_k);
        __builtin_memset(sums, 0, from.all_vectors * whole_lines * sizeof(sum));
        __builtin_memset(edges, 0, sizeof edges);
        for (size_t k = first; k < end; k += ROWS_IN_A_PASS) {
            for (size_t i = 0; i < from.all_vectors; i += count)
                add_rows(sums + i * steps * LANE_ELEMENTS, from_vector(from, i), count, steps, k);
            for (int row = 0; edge.lines && row < ROWS_IN_A_PASS; row++) add_row(edges, edge, k + row);
        }
        for (size_t i = 0; i < from.all_vectors; i++) {
            wrapping_sum *to = totals + i * from.lines;
            for (size_t step = 0; step < steps; step++, to += STEP) {
                size_t number = (i / count * steps + step) * count + i % count;
                const wrapping_sum *found = (const wrapping_sum *)sums + number * STEP;
                for (int line = 0; line < STEP; line++) to[line] += found[place_of_line(line)];
            }
            for (size_t line = 0; line < edge.lines; line++) to[line] += edges[i * edge.lines + line];
        }
    }
    for (size_t k = whole_k; k < from.depth; k++) add_row(totals, from, k);
}

// `totals` is [all_vectors][lines].
INLINE void multiply_vectors(wrapping_sum *totals, Operands from, int count, bool along_k) {
    for (size_t i = 0; i < from.all_vectors; i++) {
        wrapping_sum excess = 0;
        for (size_t k = 0; MATRIX_BIAS && k < from.depth; k++) excess += product_of(0, from.vectors[i][k]);
        for (size_t line = 0; line < from.lines; line++) totals[i * from.lines + line] = 0 - excess;
    }
    if (along_k) multiply_along(totals, from, count);
    else multiply_across(totals, from, count);
}
