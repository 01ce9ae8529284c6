// Asks the copy engine for the slices of a tile, or gathers those that it can't take. Part of hopper.h.
//
// A box is one panel of a slice. The engine is slow to fill rows with zeros, so a tile at the edge loads as few lines
// past it as it can. Local memory keeps what it had there, which only reaches sums that are dropped.
#pragma once

// Each operand has two maps: the first for tiles at the edge, and the second for the others.
enum { Y_MAPS = 0, X_MAPS = 2, OUT_MAP = 4, MAPS };

// All the matrices of x or of y.
typedef struct {
    __global const element *first;
    uint lines, k;
    bool gathered;  // a constant
} Operand;

// Of a slice whose first line has `left` in the matrix from there on. Panels across k are loaded whole.
INLINE uint lines_to_load(Slice slice, uint left) {
    uint unit = slice.along_k ? 1 : panel_width(slice) / ELEMENT_BYTES;
    return min((left + unit - 1) / unit * unit, slice.lines);
}

// A warp makes the map of this number, in the empty ring. No operand has more matrices than there are `batches`.
INLINE void make_slice_map(__global TensorMap *maps, uint number, uint ring, Slice slice, Operand from, uint batches) {
    bool for_edge = number % 2 == 0;
    if (from.gathered || (for_edge && !slice.along_k)) return;
    uint length = slice.along_k ? from.k : from.lines, rows = slice.along_k ? from.lines : from.k;
    uint box_rows = for_edge ? (from.lines - 1) % slice.lines + 1 : rows_in(slice);
    ulong pitch = slice.packed ? packed_pitch(length) : length;
    Boxes boxes = {from.first, length, rows, batches, pitch * ELEMENT_BYTES,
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

// The COPIERS take a slice's pieces in turn, each as wide as the rows' alignment allows. Past an edge they leave zeros.
INLINE void gather_slice(Slice slice, uint to, Operand from, size_t matrix, uint line, uint k) {
    const uint bytes = slice.alignment, run = bytes / ELEMENT_BYTES, across = panel_width(slice) / bytes;
    uint copier = (uint)get_local_id(0) % COPIERS;
    uint2 size = slice.along_k ? (uint2)(from.lines, from.k) : (uint2)(from.k, from.lines);  // stored rows, and columns
    uint2 at = (slice.along_k ? (uint2)(line, k) : (uint2)(k, line)) + (uint2)(copier / across, copier % across * run);
    __global const element *first = from.first + (matrix * size.x + at.x) * size.y + at.y;
    int2 left = as_int2(size - at);
    UNROLL for (uint piece = 0; piece < slice.lines * TILE_K / run; piece += COPIERS) {
        int row = piece / across % rows_in(slice), column = piece / across / rows_in(slice) * across * run;
        __global const element *source = first + (size_t)row * size.y + column;
        uint place = to + swizzled((piece + copier) * bytes, panel_width(slice));
        bool exists = row < (column < left.y ? left.x : 0);
        if (bytes == 8) start_copying_8_bytes_or_zeros(place, source, exists);
        else start_copying_float_or_zero(place, (__global const float *)source, exists);
    }
}

// `corner` and `pair` each have a number for x and one for y. `steps` are the first and the end. If GATHERS, four whole
// warps call this, of which one `leads`; otherwise one work-item does.
INLINE void load_tile(uint ring, Cursor *at, __global const TensorMap *maps, Operand x, Operand y, uint2 corner,
                      uint2 pair, uint2 steps, bool leads) {
    uint rows = x.gathered ? 0 : lines_to_load(X_SLICE, x.lines - corner.x);
    uint columns = y.gathered ? 0 : lines_to_load(Y_SLICE, y.lines - corner.y);
    _Pragma("unroll 1") for (uint step = steps.x; step < steps.y; step++) {
        uint stage = ring + at->stage * STAGE_BYTES, arrival = full_barrier(*at), k = step * TILE_K;
        begin_filling(*at);
        if (!GATHERS || (leads && is_elected())) {
            expect_bytes(*at, (rows + columns) * TILE_K * ELEMENT_BYTES);
            if (!x.gathered) load_slice(X_SLICE, stage, maps + X_MAPS, pair.x, corner.x, rows, k, arrival);
            if (!y.gathered) load_slice(Y_SLICE, stage + X_BYTES, maps + Y_MAPS, pair.y, corner.y, columns, k, arrival);
        }
        if (x.gathered) gather_slice(X_SLICE, stage, x, pair.x, corner.x, k);
        if (y.gathered) gather_slice(Y_SLICE, stage + X_BYTES, y, pair.y, corner.y, k);
        if (GATHERS) end_filling(at);
        else advance(at);
    }
}
