// The copies by which all of a work-group's items fill a step's slices. Part of mma.h.
#pragma once

#define PIECES_AT_ONCE 4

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

// The first `count` elements exist. Asynchronous copies move 4, 8 or 16 aligned bytes.
INLINE void start_copying_piece(uint to, __global const element *from, int count, uint alignment) {
    UNROLL for (int at = 0; at < PIECE_ELEMENTS; at += alignment / ELEMENT_BYTES) {
        uint part = to + at * ELEMENT_BYTES;
        if (alignment == 16) start_copying_or_zeroing(part, from, count > 0);
        if (alignment == 8) start_copying_8_bytes_or_zeros(part, from + at, count > at);
        if (alignment == 4) start_copying_float_or_zero(part, (__global const float *)(from + at), count > at);
    }
}

// Rows that are less aligned pass through registers, several pieces at a time so that their loads overlap.
INLINE void copy_slice(Slice slice, uint stage, Reader *reader) {
    const uint pieces = slice.lines * TILE_K / PIECE_ELEMENTS, turns = (pieces + GROUP - 1) / GROUP;
    uint to = stage + swizzled(16 * (uint)get_local_id(0), panel_width(slice));
    bool takes_part = pieces >= GROUP || get_local_id(0) < pieces;
    if (takes_part) UNROLL for (uint first = 0; first < turns; first += PIECES_AT_ONCE) {
        uint4 gathered[PIECES_AT_ONCE];
        UNROLL for (uint i = 0; i < PIECES_AT_ONCE; i++) {
            if (first + i >= turns) break;
            int2 at = as_int2(place_of(slice, (first + i) * GROUP));
            __global const element *from = reader->next + (size_t)at.x * reader->pitch + at.y;
            int count = at.x < reader->rows ? reader->length - at.y : 0;
            if (slice.alignment < 4) gathered[i] = gather_piece(from, count);
            else start_copying_piece(to + 16 * GROUP * (first + i), from, count, slice.alignment);
        }
        UNROLL for (uint i = 0; i < PIECES_AT_ONCE; i++)
            if (slice.alignment < 4 && first + i < turns) store_to_local(to + 16 * GROUP * (first + i), gathered[i]);
    }
    reader->next += slice.along_k ? TILE_K : (size_t)TILE_K * reader->pitch;
    if (slice.along_k) reader->length -= TILE_K;
    else reader->rows -= TILE_K;
}

// Every step closes a set of copies, even an empty one, so that AWAIT_COPIES can count them.
INLINE void copy_step(uint stage, Reader *left, Reader *right, bool exists) {
    if (exists) {
        copy_slice(Y_SLICE, stage + X_BYTES, right);
        copy_slice(X_SLICE, stage, left);
    }
    close_copies();
}
