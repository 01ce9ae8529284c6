// A matrix times one vector or a few, for N = 1 and for M up to MOST_VECTORS. Each element of the matrix is used so
// seldom that packing would not pay: it is read once, along its stored rows, several at a time.
#pragma once

#include "../shared/c_shuffle.h"
#include "c_types.h"

#define MANY_REGISTERS (!ISA_IS(avx2) && !ISA_IS(plain))  // 32, and not 16
#define MOST_SUMS 6144  // in one call: they stay in the first-level cache
#define SUM_BLOCK 2048  // values of k that are summed separately, so that the terms of a long sum stay similar in size
#define VECTOR_BYTES (24 << 10)  // of all the vectors, in one block of k: they stay in the first-level cache

#define PARTS 4  // vectors of sums that are taken together across the lines
#define STEP (PARTS * RUN_LANES)  // their lines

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
#define vector_run widened_run
#define matrix_run widened_run
#define add_products(sums, matrix, vector) ((sums) + (matrix) * (vector))
typedef run_sums operand;

INLINE operand in_every_lane(const element *from) { return as_sum(*from) - (run_sums){0}; }
INLINE void lines_in_lanes(operand *lines, const element *from, size_t stride) {
    UNROLL for (int part = 0; part < PARTS; part++) lines[part] = widened_run(from + part * RUN_LANES);
}
INLINE size_t place_of_line(size_t line) { return line; }

#endif

// With more rows of x than this, packing y pays. It pays soonest for bytes that have to be widened.
#define MOST_VECTORS (INT8 && LANE_ELEMENTS == 1 ? 4 : !ISA_IS(avx512) ? 16 : TRANS_Y ? 32 : 64)
#define RUN (LANE_ELEMENTS * RUN_LANES)  // elements of a stored row in one operand

typedef struct {
    const element *matrix, *vectors;
    size_t stride, pitch;  // between the matrix's stored rows, and between the vectors
    size_t lines, depth, count;
} Operands;

INLINE wrapping_sum product_of(element of_matrix, element of_vector) {
    return (as_sum(of_matrix) + MATRIX_BIAS) * as_sum(of_vector);
}

// In each group of four lanes, picks lanes of that group: 0 to 3 are a's, and RUN_LANES on are b's.
#define FOUR_AT(at, a, b, c, d) at + a, at + b, at + c, at + d
#if RUN_LANES == 4
#define IN_FOURS(...) FOUR_AT(0, __VA_ARGS__)
#elif RUN_LANES == 8
#define IN_FOURS(...) FOUR_AT(0, __VA_ARGS__), FOUR_AT(4, __VA_ARGS__)
#else
#define IN_FOURS(...) \
    FOUR_AT(0, __VA_ARGS__), FOUR_AT(4, __VA_ARGS__), FOUR_AT(8, __VA_ARGS__), FOUR_AT(12, __VA_ARGS__)
#endif

// Each group of four lanes becomes a0 + a1, a2 + a3, b0 + b1, b2 + b3.
INLINE run_sums add_pairs(run_sums a, run_sums b) {
    return SHUFFLE(run_words, a, b, IN_FOURS(0, 2, RUN_LANES, RUN_LANES + 2)) +
           SHUFFLE(run_words, a, b, IN_FOURS(1, 3, RUN_LANES + 1, RUN_LANES + 3));
}

#define MOST_ROWS_AT_ONCE 8  // for one vector. More vectors take four rows at once
#define VECTORS_AT_ONCE (MANY_REGISTERS ? 6 : 2)

// The stored rows run along k. Adds the dot products of `rows` of them from `line` on, over [first, end), with `count`
// vectors from `vector` on.
INLINE void add_dots(wrapping_sum *totals, Operands from, size_t line, int rows, size_t vector, int count, size_t first,
                     size_t end) {
    const element *matrix = from.matrix + line * from.stride, *vectors = from.vectors + vector * from.pitch;
    run_sums sums[VECTORS_AT_ONCE][MOST_ROWS_AT_ONCE] = {0};
    size_t whole = end - (end - first) % RUN;
    for (size_t k = first; k < whole; k += RUN) {
        operand runs[MOST_ROWS_AT_ONCE];
        UNROLL for (int row = 0; row < rows; row++) {
            if (rows == 4) __builtin_prefetch(matrix + (row + rows) * from.stride + k, 0, 2);
            runs[row] = matrix_run(matrix + row * from.stride + k);
        }
        UNROLL for (int i = 0; i < count; i++) {
            operand factors = vector_run(vectors + i * from.pitch + k);
            UNROLL for (int row = 0; row < rows; row++) sums[i][row] = add_products(sums[i][row], runs[row], factors);
        }
    }
    totals += vector * from.lines + line;
    UNROLL for (int i = 0; i < count; i++) {
        if (rows == 1) totals[i * from.lines] += sum_of_lanes(sums[i][0]);
        UNROLL for (int row = 0; row + 4 <= rows; row += 4) {
            run_sums *four = sums[i] + row, mixed = add_pairs(add_pairs(four[0], four[1]), add_pairs(four[2], four[3]));
            *(four_sums *)(totals + i * from.lines + row) += sum_of_fours(mixed);
        }
    }
    for (int i = 0; whole < end && i < count; i++)
        for (int row = 0; row < rows; row++) {
            wrapping_sum total = 0;
            for (size_t k = whole; k < end; k++)
                total += product_of(matrix[row * from.stride + k], vectors[i * from.pitch + k]);
            totals[i * from.lines + row] += total;
        }
}

#define FEWEST_RUNS 16  // in a block of k: with fewer, summing across the lanes takes too much of the time

INLINE void multiply_along(wrapping_sum *totals, Operands from) {
    size_t rows = from.count == 1 ? MOST_ROWS_AT_ONCE : 4, whole_lines = from.lines - from.lines % rows;
    size_t at_once = pieces_of(from.count, pieces_of(from.count, VECTORS_AT_ONCE));
    size_t runs = VECTOR_BYTES / sizeof(operand) / from.count, block = RUN * (runs > FEWEST_RUNS ? runs : FEWEST_RUNS);
    block = smaller(block, LANE_ELEMENTS * SUM_BLOCK);
    for (size_t k = 0, end; k < from.depth; k = end) {
        end = from.depth - k < block + block / 2 ? from.depth : k + block;
        for (size_t line = 0; line < whole_lines; line += rows)
            for (size_t i = 0; i < from.count; i += at_once) {
                size_t count = smaller(at_once, from.count - i);
                if (rows == MOST_ROWS_AT_ONCE) add_dots(totals, from, line, MOST_ROWS_AT_ONCE, 0, 1, k, end);
                // Each count gets a loop of its own, whose sums are registers.
                else UNROLL for (int each = 1; each <= VECTORS_AT_ONCE; each++)
                    if (count == each) add_dots(totals, from, line, 4, i, each, k, end);
            }
        for (size_t line = whole_lines; line < from.lines; line++)
            for (size_t i = 0; i < from.count; i++) add_dots(totals, from, line, 1, i, 1, k, end);
    }
}

// A term is LANE_ELEMENTS stored rows. These are as many as the registers hold.
#define TERMS (MANY_REGISTERS ? 4 : 3)
#define PARTS_AT_ONCE (MANY_REGISTERS ? 4 : 2)
#define ROWS_IN_A_PASS (TERMS * LANE_ELEMENTS)
#define ROWS_AHEAD 32  // for prefetching: with many vectors a task's rows are short, and one pass ahead is too late
#define ROWS_FOR_ONE_VECTOR (LANE_ELEMENTS == 4 ? 16 : 8)

// The stored rows run across the lines. Adds ROWS_IN_A_PASS of them from `k` on, for one step of lines. They stay in
// registers while the vectors pass by.
INLINE void add_rows(run_sums *restrict sums, Operands from, ptrdiff_t line, size_t k) {
    const element *matrix = from.matrix + k * from.stride + line, *factors = from.vectors + k;
    operand lines[TERMS][PARTS];
    UNROLL for (int row = 0; row < ROWS_IN_A_PASS; row++)
        UNROLL for (int at = 0; at < STEP; at += CACHE_LINE / sizeof(element))
            __builtin_prefetch(matrix + (ROWS_AHEAD + row) * from.stride + at, 0, 2);
    UNROLL for (int term = 0; term < TERMS; term++)
        lines_in_lanes(lines[term], matrix + term * LANE_ELEMENTS * from.stride, from.stride);
    _Pragma("GCC unroll 1") for (size_t i = 0; i < from.count; i++, factors += from.pitch)
        UNROLL for (int first = 0; first < PARTS; first += PARTS_AT_ONCE, sums += PARTS_AT_ONCE) {
            run_sums totals[PARTS_AT_ONCE];
            UNROLL for (int part = 0; part < PARTS_AT_ONCE; part++) totals[part] = sums[part];
            UNROLL for (int term = 0; term < TERMS; term++) {
                operand factor = in_every_lane(factors + term * LANE_ELEMENTS);
                UNROLL for (int part = 0; part < PARTS_AT_ONCE; part++)
                    totals[part] = add_products(totals[part], lines[term][first + part], factor);
            }
            UNROLL for (int part = 0; part < PARTS_AT_ONCE; part++) sums[part] = totals[part];
        }
}

// The same for a single vector, which needs no row twice. The CPU then fetches far enough ahead by itself.
INLINE void add_rows_once(run_sums *restrict sums, Operands from, ptrdiff_t line, size_t k) {
    UNROLL for (int row = 0; row < ROWS_FOR_ONE_VECTOR; row += LANE_ELEMENTS) {
        operand lines[PARTS], factor = in_every_lane(from.vectors + k + row);
        lines_in_lanes(lines, from.matrix + (k + row) * from.stride + line, from.stride);
        UNROLL for (int part = 0; part < PARTS; part++) sums[part] = add_products(sums[part], lines[part], factor);
    }
}

// Adds rows [first, end), element by element.
INLINE void add_elements(wrapping_sum *restrict totals, Operands from, size_t first, size_t end) {
    for (size_t k = first; k < end; k++)
        for (size_t i = 0; i < from.count; i++)
            for (size_t line = 0; line < from.lines; line++)
                totals[i * from.lines + line] +=
                    product_of(from.matrix[k * from.stride + line], from.vectors[i * from.pitch + k]);
}

// The last step overlaps the lines before it, which may be another call's.
INLINE ptrdiff_t first_line(Operands from, size_t step) { return smaller((step + 1) * STEP, from.lines) - STEP; }

INLINE void multiply_across(wrapping_sum *totals, Operands from) {
    run_sums sums[MOST_SUMS / RUN_LANES];  // [step][vector][part]
    size_t steps = pieces_of(from.lines, STEP), pass = from.count > 1 ? ROWS_IN_A_PASS : ROWS_FOR_ONE_VECTOR;
    size_t whole_k = from.depth - from.depth % pass, block = SUM_BLOCK - SUM_BLOCK % pass;
    for (size_t first = 0; first < whole_k; first += block) {
        size_t end = smaller(first + block, whole_k);
        __builtin_memset(sums, 0, steps * from.count * STEP * sizeof(sum));
        if (from.stride < STEP) {
            add_elements((wrapping_sum *)sums, from, first, end);
            for (size_t at = 0; at < from.count * from.lines; at++) totals[at] += ((wrapping_sum *)sums)[at];
            continue;
        }
        for (size_t k = first; k < end && from.count == 1; k += pass)
            for (size_t step = 0; step < steps; step++)
                add_rows_once(sums + step * PARTS, from, first_line(from, step), k);
        for (size_t k = first; k < end && from.count > 1; k += pass)
            for (size_t step = 0; step < steps; step++)
                add_rows(sums + step * from.count * PARTS, from, first_line(from, step), k);
        const wrapping_sum *found = (const wrapping_sum *)sums;
        for (size_t step = 0; step < steps; step++)
            for (size_t i = 0; i < from.count; i++, found += STEP) {
                ptrdiff_t start = first_line(from, step), overlap = step * STEP - start;
                wrapping_sum *to = totals + i * from.lines + start;
                if (overlap) for (int line = overlap; line < STEP; line++) to[line] += found[place_of_line(line)];
                else UNROLL for (int line = 0; line < STEP; line += 4)
                    *(four_sums *)(to + line) += *(const four_sums *)(found + place_of_line(line));
            }
    }
    add_elements(totals, from, whole_k, from.depth);
}

// The sum of a vector's elements, times MATRIX_BIAS.
INLINE wrapping_sum excess_of(const element *vector, size_t depth) {
    const element zeros[RUN] = {0};
    run_sums sums = {0};
    size_t k = 0;
    for (; k + RUN <= depth; k += RUN) sums = add_products(sums, matrix_run(zeros), vector_run(vector + k));
    wrapping_sum total = sum_of_lanes(sums);
    for (; k < depth; k++) total += product_of(0, vector[k]);
    return total;
}

// `totals` is [count][lines].
INLINE void multiply_vectors(wrapping_sum *totals, Operands from, bool along_k) {
    for (size_t i = 0; i < from.count; i++) {
        wrapping_sum start = MATRIX_BIAS ? 0 - excess_of(from.vectors + i * from.pitch, from.depth) : 0;
        for (size_t line = 0; line < from.lines; line++) totals[i * from.lines + line] = start;
    }
    if (along_k) multiply_along(totals, from);
    else multiply_across(totals, from);
}
