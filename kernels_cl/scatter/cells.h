// Launches in which a work-item takes a cell, CELL neighbouring elements, as one vector. Part of scatter.cl.
// As in targets.h, y and the data have no padding.
//
//   scatter_start_cells, scatter_finish_cells   do what scatter_start and scatter_finish do
//   scatter_open_all                            replaces scatter_open_targets where updates are many
//
// Where whole rows move, most updates need no total. If a cell of updates has equal indices, and no other update goes
// to the same cell of y, its work-item simply writes that cell. This takes two launches, and is right for any indices:
//
//   scatter_claim_cells   y = data; finds out which cells of y are shared, and begins the totals of those alone
//   scatter_into_cells    writes the cells that aren't shared, and takes the rest through their totals
#pragma once

#include "targets.h"

#ifndef CELL
#define CELL ITEMS  // a multiple of ITEMS
#endif

#define CELL_OF(type) struct __attribute__((aligned(CELL * sizeof(type)))) { type at[CELL]; }
typedef CELL_OF(element) Cell;
typedef CELL_OF(index_number) IndexCell;
typedef CELL_OF(total) TotalCell;

INLINE void start_cell(Tensors tensors, size_t cell) {
    Cell values = ((__global const Cell *)tensors.data)[cell];
    TotalCell started;
    UNROLL for (int k = 0; k < CELL; k++) started.at[k] = REDUCTION == REDUCE_NONE ? IDENTITY : widen(values.at[k]);
    ((__global TotalCell *)tensors.totals)[cell] = started;
}

// In these three, the last work-item may have only part of a cell.
__kernel void scatter_start_cells(ARGUMENTS) {
    const Geometry g = GEOMETRY(geometry);
    size_t cell = get_global_id(0), count = g.data_count;
    if (cell < count / CELL) start_cell((Tensors)TENSORS, cell);
    else for (size_t at = cell * CELL; at < count; at++) start_total(totals, count, at, data[at]);
}

__kernel void scatter_finish_cells(ARGUMENTS) {
    const Tensors tensors = TENSORS;
    const Geometry g = GEOMETRY(geometry);
    size_t cell = get_global_id(0), count = g.data_count;
    if (cell >= count / CELL) {
        for (size_t at = cell * CELL; at < count; at++) y[at] = finished(totals, count, at, tensors, at);
        return;
    }
    TotalCell found = ((__global const TotalCell *)totals)[cell];
    Cell values;
    UNROLL for (int k = 0; k < CELL; k++) values.at[k] = element_for(found.at[k], tensors, cell * CELL + k);
    ((__global Cell *)y)[cell] = values;
}

__kernel void scatter_open_all(ARGUMENTS) {
    const Geometry g = GEOMETRY(geometry);
    size_t cell = get_global_id(0), count = g.data_count;
    if (cell >= count / CELL) {
        for (size_t at = cell * CELL; at < count; at++) start_total(totals, count, at, y[at] = data[at]);
        return;
    }
    start_cell((Tensors)TENSORS, cell);
    ((__global Cell *)y)[cell] = ((__global const Cell *)data)[cell];
}

// For the two below, no tensor has padding, the axis is not the last, and CELL divides the last sizes.
// Behind the totals lie a claim for each cell of y, and then the destination of each cell of updates.
#define CLAIMS ((__global int *)totals + g.data_count)
#define DESTINATIONS (CLAIMS + g.data_count / CELL)
#define NO_CELL (-1)
// Any other value is no claim, so claims need no launch to clear them. A stray one only makes a cell count as shared.
#define ALONE 0x5CA77E40
#define SHARED (ALONE + 1)

INLINE bool is_claim(int value) { return value == ALONE || value == SHARED; }

INLINE void share(Tensors tensors, __global int *claims, int cell) {
    atomic_xchg(claims + cell, SHARED);
    start_cell(tensors, cell);
}

__kernel void scatter_claim_cells(ARGUMENTS) {
    const Geometry g = GEOMETRY(geometry);
    uint cell = get_global_id(0), cells = (uint)g.update_count / CELL;
    if (cell - (uint)get_local_id(0) >= cells) copy_word((Tensors)TENSORS, &g);
    if (cell >= cells) return;
    IndexCell own = ((__global const IndexCell *)indices)[cell];
    bool equal = true;
    UNROLL for (int k = 1; k < CELL; k++) equal &= own.at[k] == own.at[0];
    Place place = g.plain ? plain_place_of(&g, cell * CELL) : place_of(&g, cell * CELL);

    bool moves_whole = equal && resolve(&own.at[0], g.axis_size);
    int destination = moves_whole ? (uint)TARGET_OF(place, own.at[0], &g) / CELL : NO_CELL;
    DESTINATIONS[cell] = destination;
    if (moves_whole && is_claim(atomic_xchg(CLAIMS + destination, ALONE))) share((Tensors)TENSORS, CLAIMS, destination);
    if (equal) return;
    UNROLL for (int k = 0; k < CELL; k++) {
        if (!resolve(&own.at[k], g.axis_size)) continue;
        share((Tensors)TENSORS, CLAIMS, (uint)TARGET_OF(place, own.at[k], &g) / CELL);
    }
}

__kernel void scatter_into_cells(ARGUMENTS, __local int *written) {
    const Geometry g = GEOMETRY(geometry);
    uint cell = get_global_id(0), cells = (uint)g.update_count / CELL;
    uint item = get_local_id(0), group = get_local_size(0);
    int target = cell < cells ? DESTINATIONS[cell] : NO_CELL;
    Cell values = ((__global const Cell *)updates)[min(cell, cells - 1)];
    Cell before = ((__global const Cell *)data)[max(target, 0)];
    // The claim is cleared for the next call.
    bool alone = target != NO_CELL && atomic_xchg(CLAIMS + target, 0) == ALONE;
    UNROLL for (int k = 0; k < CELL; k++) values.at[k] = updated(before.at[k], values.at[k]);
    if (alone) ((__global Cell *)y)[target] = values;
    written[item] = alone || cell >= cells;
    barrier(CLK_LOCAL_MEM_FENCE);

    // The work-group deals out what is left element by element, so that neighbouring atomics coalesce.
    bool done[CELL], all_done = true;
    UNROLL for (uint k = 0; k < CELL; k++) all_done &= done[k] = written[(k * group + item) / CELL];
    if (all_done) return;
    UNROLL for (int piece = 0; piece < CELL / ITEMS; piece++) {
        Update own[ITEMS];
        load_updates(own, get_group_id(0) * (CELL / ITEMS) + piece, (Tensors)TENSORS, &g, true);
        UNROLL for (int k = 0; k < ITEMS; k++) own[k].target = done[piece * ITEMS + k] ? -1 : own[k].target;
        apply_to_targets(own, (Tensors)TENSORS);
    }
}
