// A step's slices of x and y in local memory, and the copies that fill them. Part of tensor.h.
//
// A slice keeps the stored rows of its operand, whether they run along k or across the lines (a line is a row of op(x)
// or a column of op(y)). The rows are cut into panels of up to 128 bytes, which follow each other. In a panel, pieces
// of 16 bytes are swizzled as wgmma expects, so that a piece from each of 8 rows meets every bank once:
//
//   row 0   | 0 1 2 3 4 5 6 7 |
//   row 1   | 1 0 3 2 5 4 7 6 |
//   row 2   | 2 3 0 1 6 7 4 5 |
//
// Everything past an operand's edge is zero. Addresses in local memory are 32-bit numbers, as PTX takes them.
#pragma once

#ifndef X_ALIGNED
#define X_ALIGNED 0  // 1: the stored rows of x are a multiple of 16 bytes long; 0: they are copied element by element
#endif
#ifndef Y_ALIGNED
#define Y_ALIGNED 0  // 1: those of y are
#endif

// All constants.
typedef struct {
    uint lines;
    bool along_k, aligned, packed;
} Slice;

// Packing leaves int8 along k.
#define Y_ALONG_K (TRANS_Y || (INT8 && Y_PACKED))
#define X_ALONG_K (!TRANS_X || (INT8 && X_PACKED))
#define X_SLICE ((Slice){TILE_M, X_ALONG_K, X_ALIGNED || X_PACKED, X_PACKED})
#define Y_SLICE ((Slice){TILE_N, Y_ALONG_K, Y_ALIGNED || Y_PACKED, Y_PACKED})
#define X_BYTES (TILE_M * TILE_K * ELEMENT_BYTES)
#define STAGE_BYTES ((TILE_M + TILE_N) * TILE_K * ELEMENT_BYTES)
#define INSTRUCTION_K (32 / ELEMENT_BYTES)

#if INT8 && (!X_ALONG_K || (WARPGROUPS && !Y_ALONG_K))
#error unsupported: tensor cores take int8 along k, so this operand must be packed
#endif

#if WARPGROUPS || STAGES * STAGE_BYTES > 47 * 1024
#include "../shared/hopper_memory.h"
#define DECLARE_RING(name) DECLARE_LOCAL_BYTES(name, STAGES * STAGE_BYTES)
#else
#define DECLARE_RING(name)                                                  \
    __local char stages[STAGES * STAGE_BYTES] __attribute__((aligned(128))); \
    uint name = (uint)(size_t)stages
#endif

INLINE uint rows_in(Slice slice) { return slice.along_k ? slice.lines : TILE_K; }
INLINE uint row_bytes(Slice slice) { return (slice.along_k ? TILE_K : slice.lines) * ELEMENT_BYTES; }
INLINE uint panel_width(Slice slice) { return row_bytes(slice) % 128 ? min(row_bytes(slice), 64u) : 128; }
INLINE uint swizzled(Slice slice, uint offset) { return offset ^ (offset >> 3 & (panel_width(slice) - 16)); }

// Before swizzling.
INLINE uint offset_of(Slice slice, uint line, uint k) {
    uint row = slice.along_k ? line : k, byte = (slice.along_k ? k : line) * ELEMENT_BYTES, width = panel_width(slice);
    return (byte / width * rows_in(slice) + row) * width + byte % width;
}

// Work-items take a slice's pieces in turn. This is the row, and the element in it, at which a piece starts.
INLINE uint2 place_of(Slice slice, uint piece) {
    uint across = panel_width(slice) / 16, row = piece / across;
    return (uint2)(row % rows_in(slice), (row / rows_in(slice) * across + piece % across) * PIECE_ELEMENTS);
}

// A work-item's first piece of the next step, and how much of the matrix lies below and to the right of it.
typedef struct {
    __global const element *next;
    uint pitch;
    int rows, length;
} Reader;

INLINE Reader start_reading(Slice slice, __global const element *matrices, size_t matrix, uint lines, uint k,
                            uint first_line, uint first_k) {
    uint rows = slice.along_k ? lines : k, length = slice.along_k ? k : lines;
    uint pitch = slice.packed ? packed_pitch(length) : length;
    uint2 at = slice.along_k ? (uint2)(first_line, first_k) : (uint2)(first_k, first_line);
    at += place_of(slice, get_local_id(0));
    return (Reader){matrices + (matrix * rows + at.x) * pitch + at.y, pitch, rows - at.x, length - at.y};
}

INLINE void copy_slice(Slice slice, uint stage, Reader *reader) {
    uint pieces = slice.lines * TILE_K / PIECE_ELEMENTS, to = stage + swizzled(slice, 16 * (uint)get_local_id(0));
    UNROLL for (uint piece = 0; piece < pieces; piece += COPIERS, to += 16 * COPIERS) {
        if (pieces % COPIERS && piece + get_local_id(0) >= pieces) break;
        int2 at = as_int2(place_of(slice, piece));
        __global const element *from = reader->next + (size_t)at.x * reader->pitch + at.y;
        int count = at.x < reader->rows ? reader->length - at.y : 0;
        if (slice.aligned) start_copying_or_zeroing(to, from, count > 0);
        else store_to_local(to, gather_piece(from, count));
    }
    reader->next += slice.along_k ? TILE_K : (size_t)TILE_K * reader->pitch;
    if (slice.along_k) reader->length -= TILE_K;
    else reader->rows -= TILE_K;
}

// Every step closes a set of copies, even an empty one, so that AWAIT_COPIES can count them.
INLINE void copy_step(uint stage, Reader *left, Reader *right, bool exists) {
    if (exists && (COPIERS == GROUP || get_local_id(0) < COPIERS)) {
        copy_slice(Y_SLICE, stage + X_BYTES, right);
        copy_slice(X_SLICE, stage, left);
    }
    close_copies();
}
