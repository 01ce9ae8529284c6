// Asks the copy engine for the slices of a tile. Part of hopper.h.
//
// A box is one panel of a slice. The engine is slow to fill rows with zeros, so a tile at the edge loads as few lines
// past it as it can. Local memory keeps what it had there, which only reaches sums that are dropped.
#pragma once

// Each operand has two maps: the first for tiles at the edge, and the second for the others.
enum { Y_MAPS = 0, X_MAPS = 2, OUT_MAP = 4, MAPS };

// Of a slice whose first line has `left` in the matrix from there on. Panels across k are loaded whole.
INLINE uint lines_to_load(Slice slice, uint left) {
    uint unit = slice.along_k ? 1 : panel_width(slice) / ELEMENT_BYTES;
    return min((left + unit - 1) / unit * unit, slice.lines);
}

// A warp makes the map of this number, in the empty ring. No operand has more matrices than there are `batches`.
INLINE void make_slice_map(__global TensorMap *maps, uint number, uint ring, Slice slice, __global const element *first,
                           uint lines, uint k, uint batches) {
    bool for_edge = number % 2 == 0;
    if (for_edge && !slice.along_k) return;
    uint length = slice.along_k ? k : lines, box_rows = for_edge ? (lines - 1) % slice.lines + 1 : rows_in(slice);
    ulong pitch = slice.packed ? packed_pitch(length) : length;
    Boxes boxes = {first, length, slice.along_k ? lines : k, batches, pitch * ELEMENT_BYTES,
                   ELEMENT_BYTES, panel_width(slice) / ELEMENT_BYTES, box_rows, true};
    make_tensor_map(maps + number, ring + number * TENSOR_MAP_BYTES, boxes);
}

INLINE void load_slice(Slice slice, uint to, __global const TensorMap *maps, uint matrix, uint line, uint lines, uint k,
                       uint arrival) {
    __global const TensorMap *map = maps + !(slice.along_k && lines < slice.lines);
    Corner at = {slice.along_k ? k : line, slice.along_k ? line : k, matrix};
    UNROLL for (uint byte = 0; byte < row_bytes(slice); byte += panel_width(slice)) {
        if (slice.along_k || byte == 0 || byte < lines * ELEMENT_BYTES)
            load_box(to + byte * rows_in(slice), map, at, arrival);
        at.column += panel_width(slice) / ELEMENT_BYTES;
    }
}

// `corner`, `size` and `pair` each have a number for x and one for y. `steps` are the first and the end.
INLINE void load_tile(uint ring, Cursor *at, __global const TensorMap *maps, uint2 corner, uint2 size, uint2 pair,
                      uint2 steps) {
    uint rows = lines_to_load(X_SLICE, size.x - corner.x), columns = lines_to_load(Y_SLICE, size.y - corner.y);
    _Pragma("unroll 1") for (uint step = steps.x; step < steps.y; step++, advance(at)) {
        uint stage = ring + at->stage * STAGE_BYTES, arrival = full_barrier(*at);
        begin_filling(*at);
        expect_bytes(*at, (rows + columns) * TILE_K * ELEMENT_BYTES);
        load_slice(X_SLICE, stage, maps + X_MAPS, pair.x, corner.x, rows, step * TILE_K, arrival);
        load_slice(Y_SLICE, stage + X_BYTES, maps + Y_MAPS, pair.y, corner.y, columns, step * TILE_K, arrival);
    }
}
