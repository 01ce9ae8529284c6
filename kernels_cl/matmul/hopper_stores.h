// Writes a tile's sums. Part of hopper.h.
//
// Each warp cuts its sums into boxes, and puts as many at a time as there is room for in its own part of local memory.
// The copy engine takes them from there, while the warp goes on. If the rows of out aren't aligned for the engine, the
// warp does that itself, with neighbouring lanes on neighbouring columns.
#pragma once

#define ENGINE_STORES (OUT_ALIGNMENT == 16)

// A warp's part of the tile is cut across its columns or, if TURNED, down its rows.
#define BOX_ROWS (TURNED ? PANEL_WIDTH(WARP_M * RESULT_BYTES) / RESULT_BYTES : WARP_M)
#define BOX_ROW_BYTES PANEL_WIDTH(WARP_N * RESULT_BYTES)
#define BOX_COLUMNS (BOX_ROW_BYTES / RESULT_BYTES)
#define BOX_BYTES (BOX_ROWS * BOX_ROW_BYTES)
#define WARP_BOXES (WARP_M * WARP_N * RESULT_BYTES / BOX_BYTES)
#define BOX_PAIRS (LANE_SUMS / 2 / WARP_BOXES)

// The boxes get what the ring leaves of a compute unit's local memory.
#define SPARE_BYTES ((RESIDENT == 1 ? 226 : 112) * 1024 - RING_BARRIER_BYTES - RING_BYTES)
#define BOXES_THAT_FIT (SPARE_BYTES / (MULTIPLYING_WARPS * BOX_BYTES))
#define BOXES_AT_ONCE (BOXES_THAT_FIT < WARP_BOXES ? BOXES_THAT_FIT : WARP_BOXES)
#define STAGING_BYTES (MULTIPLYING_WARPS * BOXES_AT_ONCE * BOX_BYTES)

#if BOXES_AT_ONCE < 1
#error unsupported: the ring leaves no local memory for the results
#endif

// The first warp makes the map while the first slices are on their way.
INLINE void open_stores(Output output, uint batches, __global TensorMap *map, uint staging, uint warp) {
    if (!ENGINE_STORES) return;
    Boxes boxes = {output.first, output.n, output.m, batches, (ulong)output.n * RESULT_BYTES,
                   RESULT_BYTES, BOX_COLUMNS, BOX_ROWS, true};
    if (warp == 0) make_tensor_map(map, staging, boxes);
    meet_multiplying_warps();
}

// `corner` is that of the warp's part.
INLINE Corner corner_of_box(uint3 corner, uint box) {
    return (Corner){corner.y + !TURNED * box * BOX_COLUMNS, corner.x + TURNED * box * BOX_ROWS, corner.z};
}

INLINE uint place_in_box(uint row, uint column) {
    return swizzled(row * BOX_ROW_BYTES + column * RESULT_BYTES, BOX_ROW_BYTES);
}

INLINE void stage_box(Output output, const sum *sums, uint to, uint first_column) {
    UNROLL for (int pair = 0; pair < BOX_PAIRS; pair++) {
        uint2 at = place_of_pair(pair);
        uint2 bits = results_of(output, four_of(sums, pair / 2), pair % 2, first_column + at.y);
        if (RESULT_BYTES == 4) store_local_pair(to + place_in_box(at.x, at.y), bits);
        else store_local_word(to + place_in_box(at.x, at.y), bits.x);
    }
}

// A lane moves 4 bytes at a time, or 2 if the rows are of an odd length.
INLINE void copy_box(Output output, Corner at, uint from) {
    const uint bytes = OUT_ALIGNMENT < 4 ? 2 : 4, lanes_across = min(BOX_ROW_BYTES / bytes, 32u);
    const uint rows_at_once = 32 / lanes_across, elements = bytes / RESULT_BYTES;
    UNROLL for (uint first = 0; first < BOX_COLUMNS; first += lanes_across * elements) {
        uint row = LANE / lanes_across, column = first + LANE % lanes_across * elements;
        int rows = at.column + column < output.n ? output.m - at.row : 0;
        __global result *to = address_in(output, at.matrix, at.row + row, at.column + column);
        uint words[BOX_ROWS];
        UNROLL for (uint i = 0; i < BOX_ROWS; i += rows_at_once) {
            uint place = from + place_in_box(row + i, column);
            words[i] = bytes == 2 ? load_local_short(place) : load_local_word(place);
        }
        UNROLL for (uint i = 0; i < BOX_ROWS; i += rows_at_once, to += (size_t)rows_at_once * output.n) {
            if ((int)(row + i) < rows && bytes == 2) *(__global ushort *)to = words[i];
            if ((int)(row + i) < rows && bytes == 4) *(__global uint *)to = words[i];
        }
    }
}

INLINE void store_sums(Output output, __global const TensorMap *map, const sum *sums, uint staging, uint3 corner,
                       uint warp) {
    staging += warp * BOXES_AT_ONCE * BOX_BYTES;
    UNROLL for (int first = 0; first < WARP_BOXES; first += BOXES_AT_ONCE) {
        const int end = first + BOXES_AT_ONCE < WARP_BOXES ? first + BOXES_AT_ONCE : WARP_BOXES;
        AWAIT_STORES_READING(0);
        meet_in_warp();
        UNROLL for (int i = 0, box = first; i < BOXES_AT_ONCE; i++, box++) {
            uint column = corner_of_box(corner, box).column;
            if (box < end) stage_box(output, sums + 2 * box * BOX_PAIRS, staging + i * BOX_BYTES, column);
        }
        if (ENGINE_STORES) publish_local_writes();
        meet_in_warp();
        if (!ENGINE_STORES) {
            _Pragma("unroll 1") for (int box = first; box < end; box++)
                copy_box(output, corner_of_box(corner, box), staging + (box - first) * BOX_BYTES);
        } else if (is_elected()) {
            for (int box = first; box < end; box++) {
                Corner at = corner_of_box(corner, box);
                if (at.row < output.m && at.column < output.n) store_box(map, at, staging + (box - first) * BOX_BYTES);
            }
            close_stores();
        }
    }
}
