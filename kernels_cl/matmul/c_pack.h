// Packing copies an operand into the order in which the micro-kernel reads it, and so absorbs the transposes.
//
// A line is a row of op(x) or a column of op(y). A panel is `width` lines, as steps of KU values of k:
//
//   | line 0: k 0..KU-1 | line 1: k 0..KU-1 | ... | line 0: k KU..2KU-1 | ...
//
// Lines and values of k past the operand's edge are zero.
#pragma once

#include "../shared/c_shuffle.h"
#include "c_types.h"
#if ISA_IS(sve)
#include "c_tile_sve.h"
#else
#include "c_tile.h"
#endif

// A block's rows are too short for the CPU to fetch ahead by itself.
#define ROWS_AHEAD (INT8 ? 16 : 6)
// A panel that hangs over the edge is moved in runs of a constant length, the last of which overlaps the one before.
#define EDGE_RUN 8
#define FOR_EDGE_RUNS(at, count) \
    for (size_t next = 0, at = 0; next < (count); next += EDGE_RUN, at = smaller(next, (count) - EDGE_RUN))

typedef struct {
    const element *first;
    size_t stride;  // between the rows of the matrix as it is stored
    size_t lines, depth;
    bool along_k;  // whether those rows run along k, or across the lines
    int bias;      // added to each int8 value
} Block;

typedef run_sums unaligned_run __attribute__((aligned(1)));
typedef unit four_units __attribute__((vector_size(4 * sizeof(unit)), aligned(4), may_alias));
typedef packed four_steps __attribute__((vector_size(4 * sizeof(unit))));
#if KU == 8
typedef int64_t four_lanes __attribute__((vector_size(4 * sizeof(unit))));
#else
typedef uint32_t four_lanes __attribute__((vector_size(4 * sizeof(unit))));
#endif
typedef element four_steps_as_stored __attribute__((vector_size(4 * KU * sizeof(element)), aligned(1), may_alias));

INLINE size_t steps_of(size_t depth) { return STEPS_AT_ONCE * pieces_of(depth, STEPS_AT_ONCE * KU); }

INLINE packed as_packed(element value, int bias) { return INT8 ? (packed)(value + bias) : (packed)as_sum(value); }

// One step of one panel, anywhere.
INLINE void pack_edge(unit *to, size_t width, Block from, size_t line, size_t k) {
    packed *values = (packed *)to;
    size_t line_pitch = from.along_k ? from.stride : 1, k_pitch = from.along_k ? 1 : from.stride;
    size_t lines = smaller(width, from.lines - line), depth = smaller(k + KU, from.depth) - smaller(k, from.depth);
    __builtin_memset(to, 0, width * sizeof(unit));
    for (size_t u = 0; u < depth; u++)
        for (size_t l = 0; l < lines; l++)
            values[l * KU + u] = as_packed(from.first[(line + l) * line_pitch + (k + u) * k_pitch], from.bias);
}

// One step of one panel, from KU stored rows.
INLINE void interleave(packed *restrict to, size_t width, const element *restrict from, size_t stride, int bias) {
    size_t l = 0;
    for (; HALF && l + RUN_LANES <= width; l += RUN_LANES) *(unaligned_run *)(to + l) = widened_run(from + l);
    for (; l < width; l++)
        UNROLL for (int u = 0; u < KU; u++) to[l * KU + u] = as_packed(from[u * stride + l], bias);
}

// Four steps of four lines, from four stored rows.
INLINE void transpose(unit *to, size_t width, const element *from, size_t stride, int bias) {
    four_units lines[4];
    UNROLL for (int l = 0; l < 4; l++) {
        four_steps values = AS_SUMS(*(const four_steps_as_stored *)(from + l * stride), four_steps, four_lanes);
#if Y_BIAS
        values ^= (packed)bias;
#endif
        lines[l] = (four_units)values;
    }
    four_units early01 = SHUFFLE(four_lanes, lines[0], lines[1], 0, 4, 1, 5);
    four_units late01 = SHUFFLE(four_lanes, lines[0], lines[1], 2, 6, 3, 7);
    four_units early23 = SHUFFLE(four_lanes, lines[2], lines[3], 0, 4, 1, 5);
    four_units late23 = SHUFFLE(four_lanes, lines[2], lines[3], 2, 6, 3, 7);
    *(four_units *)to = SHUFFLE(four_lanes, early01, early23, 0, 1, 4, 5);
    *(four_units *)(to + width) = SHUFFLE(four_lanes, early01, early23, 2, 3, 6, 7);
    *(four_units *)(to + 2 * width) = SHUFFLE(four_lanes, late01, late23, 0, 1, 4, 5);
    *(four_units *)(to + 3 * width) = SHUFFLE(four_lanes, late01, late23, 2, 3, 6, 7);
}

#if (ISA_IS(avx512) || ISA_IS(avx2)) && (!INT8 || KU == 4)

#define WIDE_LINES LANES

INLINE __m128 four_steps_at(const element *from) {
#if HALF
    return _mm_cvtph_ps(_mm_loadl_epi64((const void *)from));
#else
    return (__m128)AS_SUMS(*(const four_steps_as_stored *)from, four_steps, four_lanes);
#endif
}

// The same for a vector's width of lines. Each 16 bytes of a vector are loaded apart, and transposed as above.
INLINE void transpose_wide(unit *to, size_t width, const element *from, size_t stride, int bias) {
    vf32 lines[4];
    UNROLL for (int l = 0; l < 4; l++, from += stride) {
        __m256 low = _mm256_set_m128(four_steps_at(from + 4 * stride), four_steps_at(from));
#if ISA_IS(avx512)
        lines[l] = _mm512_insertf32x4(_mm512_castps256_ps512(low), four_steps_at(from + 8 * stride), 2);
        lines[l] = _mm512_insertf32x4(lines[l], four_steps_at(from + 12 * stride), 3);
#else
        lines[l] = low;
#endif
        if (INT8) lines[l] = (vf32)((run_words)lines[l] ^ 0x01010101u * bias);
    }
    vf32 early01 = X86(unpacklo_ps)(lines[0], lines[1]), late01 = X86(unpackhi_ps)(lines[0], lines[1]);
    vf32 early23 = X86(unpacklo_ps)(lines[2], lines[3]), late23 = X86(unpackhi_ps)(lines[2], lines[3]);
    vf_store((float *)to, X86(shuffle_ps)(early01, early23, 0x44));
    vf_store((float *)(to + width), X86(shuffle_ps)(early01, early23, 0xEE));
    vf_store((float *)(to + 2 * width), X86(shuffle_ps)(late01, late23, 0x44));
    vf_store((float *)(to + 3 * width), X86(shuffle_ps)(late01, late23, 0xEE));
}

#else
#define WIDE_LINES 4
#define transpose_wide transpose
#endif

// One panel of a block that is stored along k. Few lines are read at a time, so that each is a stream of its own.
INLINE void pack_along(unit *panel, size_t width, Block from, size_t first) {
    size_t lines = smaller(width, from.lines - first), whole_k = lines < 4 ? 0 : from.depth - from.depth % (4 * KU);
    if (lines < width) __builtin_memset(panel, 0, whole_k / KU * width * sizeof(unit));
    size_t at_once = lines >= WIDE_LINES ? WIDE_LINES : 4;
    for (size_t next = 0; whole_k && next < lines; next += at_once) {
        size_t line = smaller(next, lines - at_once);  // the last lines may overlap those before
        const element *corner = from.first + (first + line) * from.stride;
        for (size_t k = 0; k < whole_k; k += 4 * KU) {
            if (k * sizeof(element) % CACHE_LINE == 0)
                for (size_t l = at_once; l < 2 * at_once; l++) __builtin_prefetch(corner + l * from.stride + k, 0, 2);
            if (at_once > 4) transpose_wide(panel + k / KU * width + line, width, corner + k, from.stride, from.bias);
            else transpose(panel + k / KU * width + line, width, corner + k, from.stride, from.bias);
        }
    }
    for (size_t k = whole_k; k < KU * steps_of(from.depth); k += KU)
        pack_edge(panel + k / KU * width, width, from, first, k);
}

#if X_IN_ROWS

// A panel of x as MR rows, each followed by the value at which its sums start (see start_sums).
INLINE void pack_rows(unit *panel, Block from) {
    size_t steps = steps_of(from.depth);
    for (size_t row = 0; row < MR; row++, panel += steps + 1) {
        size_t depth = row < from.lines ? from.depth : 0, k = 0;
        const element *stored = from.first + row * from.stride;
        vector excess = {0};
        for (; k + KU * LANES <= depth; k += KU * LANES) {
            __builtin_prefetch(stored + MR * from.stride + k, 0, 2);
            vector run = INT8 ? vector_at((const unit *)(stored + k)) : (vector)widened_run(stored + k);
            *(vector_in_memory *)(panel + k / KU) = run;
            if (Y_BIAS) excess = multiply_add(excess, run, splat(0x01010101u * Y_BIAS));
        }
        sum total = Y_BIAS ? sum_of_lanes((run_sums)excess) : 0;
        for (; k < depth; k++) total += Y_BIAS * (((packed *)panel)[k] = as_packed(stored[k], 0));
        for (; k < KU * steps; k++) ((packed *)panel)[k] = 0;
        panel[steps] = -total;
    }
}

#endif

// Fills panels that are `pitch` units apart. Either way round, the block is read along its stored rows.
INLINE void pack(unit *panels, size_t pitch, size_t width, Block from) {
    if (from.along_k) {
        for (size_t line = 0; line < from.lines; line += width, panels += pitch) pack_along(panels, width, from, line);
        return;
    }
    for (size_t k = 0; k < KU * steps_of(from.depth); k += KU) {
        unit *to = panels + k / KU * width;
        for (size_t ahead = k + ROWS_AHEAD; ahead < smaller(k + ROWS_AHEAD + KU, from.depth); ahead++)
            prefetch(from.first + ahead * from.stride, from.lines * sizeof(element));
        size_t line = 0;
        // A panel that is narrower than a run takes a whole run, whose excess the next step overwrites.
        bool by_runs = KU == 1 && width < EDGE_RUN && k < from.depth;
        for (; by_runs && line + EDGE_RUN <= from.lines; line += width, to += pitch)
            interleave((packed *)to, EDGE_RUN, from.first + k * from.stride + line, from.stride, from.bias);
        for (; k + KU <= from.depth && line + width <= from.lines; line += width, to += pitch)
            interleave((packed *)to, width, from.first + k * from.stride + line, from.stride, from.bias);
        if (k + KU <= from.depth && line + EDGE_RUN <= from.lines) {
            __builtin_memset(to, 0, width * sizeof(unit));
            const element *rest = from.first + k * from.stride + line;
            FOR_EDGE_RUNS(at, from.lines - line)
                interleave((packed *)(to + at), EDGE_RUN, rest + at, from.stride, from.bias);
            continue;
        }
        for (; line < from.lines; line += width, to += pitch) pack_edge(to, width, from, line, k);
    }
}
