// Launches in which a work-item takes a cell, ITEMS neighbouring elements, as one vector. Part of scatter.cl.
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

#define CELL_OF(type) struct __attribute__((aligned(ITEMS * sizeof(type)))) { type at[ITEMS]; }
typedef CELL_OF(element) Cell;
typedef CELL_OF(index_number) IndexCell;
typedef CELL_OF(total) TotalCell;

INLINE void start_cell(Tensors tensors, size_t cell) {
    Cell values = ((__global const Cell *)tensors.data)[cell];
    TotalCell started;
    UNROLL for (int k = 0; k < ITEMS; k++) started.at[k] = REDUCTION == REDUCE_NONE ? IDENTITY : widen(values.at[k]);
    ((__global TotalCell *)tensors.totals)[cell] = started;
}

// In these three, the last work-item may have only part of a cell.
__kernel void scatter_start_cells(ARGUMENTS) {
    const Geometry g = GEOMETRY(geometry);
    size_t cell = get_global_id(0), count = g.data_count;
    if (cell < count / ITEMS) start_cell((Tensors)TENSORS, cell);
    else for (size_t at = cell * ITEMS; at < count; at++) start_total(totals, count, at, data[at]);
}

__kernel void scatter_finish_cells(ARGUMENTS) {
    const Tensors tensors = TENSORS;
    const Geometry g = GEOMETRY(geometry);
    size_t cell = get_global_id(0), count = g.data_count;
    if (cell >= count / ITEMS) {
        for (size_t at = cell * ITEMS; at < count; at++) y[at] = finished(totals, count, at, tensors, at);
        return;
    }
    TotalCell found = ((__global const TotalCell *)totals)[cell];
    Cell values;
    UNROLL for (int k = 0; k < ITEMS; k++) values.at[k] = element_for(found.at[k], tensors, cell * ITEMS + k);
    ((__global Cell *)y)[cell] = values;
}

__kernel void scatter_open_all(ARGUMENTS) {
    const Geometry g = GEOMETRY(geometry);
    size_t cell = get_global_id(0), count = g.data_count;
    if (cell >= count / ITEMS) {
        for (size_t at = cell * ITEMS; at < count; at++) start_total(totals, count, at, y[at] = data[at]);
        return;
    }
    start_cell((Tensors)TENSORS, cell);
    ((__global Cell *)y)[cell] = ((__global const Cell *)data)[cell];
}

// For the two below, no tensor has padding, the axis is not the last, and ITEMS divides the last sizes.
// Behind the totals lie a claim for each cell of y, and then the destination of each cell of updates.
#define CLAIMS ((__global int *)totals + g.data_count)
#define DESTINATIONS (CLAIMS + g.data_count / ITEMS)
#define NO_CELL (-1)
// Any other value is no claim, so claims need no launch to clear them. A stray one only makes a cell count as shared.
#define ALONE 0x5CA77E40
#define SHARED (ALONE + 1)

INLINE bool is_claim(int value) { return value == ALONE || value == SHARED; }

__kernel void scatter_claim_cells(ARGUMENTS) {
    const Geometry g = GEOMETRY(geometry);
    copy_word((Tensors)TENSORS, &g);
    size_t cell = get_global_id(0);
    if (cell >= g.update_count / ITEMS) return;
    IndexCell own = ((__global const IndexCell *)indices)[cell];
    bool equal = true;
    UNROLL for (int k = 1; k < ITEMS; k++) equal &= own.at[k] == own.at[0];
    int at[WB_MAX_RANK], destination = NO_CELL;
    locate(at, cell * ITEMS, g.update_count, g.indices.size, g.by_index_size);

    UNROLL for (int k = 0; k < ITEMS; k++) {
        if ((k && equal) || !resolve(&own.at[k], g.axis_size)) continue;
        int target = target_offset(&g, at, own.at[k]) / ITEMS;
        if (equal) destination = target;
        if (equal && !is_claim(atomic_xchg(CLAIMS + target, ALONE))) continue;
        atomic_xchg(CLAIMS + target, SHARED);
        start_cell((Tensors)TENSORS, target);
    }
    DESTINATIONS[cell] = destination;
}

__kernel void scatter_into_cells(ARGUMENTS, __local int *written) {
    const Geometry g = GEOMETRY(geometry);
    size_t cell = get_global_id(0), cells = g.update_count / ITEMS, item = get_local_id(0);
    int target = cell < cells ? DESTINATIONS[cell] : NO_CELL;
    Cell values = ((__global const Cell *)updates)[min(cell, cells - 1)];
    Cell before = ((__global const Cell *)data)[max(target, 0)];
    // The claim is cleared for the next call.
    bool alone = target != NO_CELL && atomic_xchg(CLAIMS + target, 0) == ALONE;
    UNROLL for (int k = 0; k < ITEMS; k++) values.at[k] = updated(before.at[k], values.at[k]);
    if (alone) ((__global Cell *)y)[target] = values;
    written[item] = alone || cell >= cells;
    barrier(CLK_LOCAL_MEM_FENCE);

    // The work-group deals out what is left element by element, so that neighbouring atomics coalesce.
    bool done[ITEMS], all_done = true;
    UNROLL for (int k = 0; k < ITEMS; k++) all_done &= done[k] = written[(k * get_local_size(0) + item) / ITEMS];
    if (all_done) return;
    Update own[ITEMS];
    load_updates(own, (Tensors)TENSORS, &g, true);
    UNROLL for (int k = 0; k < ITEMS; k++) own[k].target = done[k] ? -1 : own[k].target;
    apply_to_targets(own, (Tensors)TENSORS);
}
