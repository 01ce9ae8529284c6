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
    for (size_t l = 0; l < width; l++)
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

// Fills panels that are `pitch` units apart. Either way round, the block is read along its stored rows.
INLINE void pack(unit *panels, size_t pitch, size_t width, Block from) {
    if (from.along_k) {
        for (size_t line = 0; line < from.lines; line += width, panels += pitch) {
            size_t k = 0;
            for (; line + width <= from.lines && k + 4 * KU <= from.depth; k += 4 * KU)
                for (size_t next = 0; next < width; next += 4) {
                    size_t l = smaller(next, width - 4);  // the last four may overlap those before
                    const element *corner = from.first + (line + l) * from.stride + k;
                    transpose(panels + k / KU * width + l, width, corner, from.stride, from.bias);
                }
            for (; k < KU * steps_of(from.depth); k += KU) pack_edge(panels + k / KU * width, width, from, line, k);
        }
        return;
    }
    for (size_t k = 0; k < KU * steps_of(from.depth); k += KU) {
        unit *to = panels + k / KU * width;
        for (size_t ahead = k + ROWS_AHEAD; ahead < smaller(k + ROWS_AHEAD + KU, from.depth); ahead++)
            prefetch(from.first + ahead * from.stride, from.lines * sizeof(element));
        size_t line = 0;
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
