// A scatter in one launch. A work-group owns a tile of whole columns, and keeps their totals in local memory, so
// contention stays there, and y is written once. With the reduction none, data that is overwritten is never read.
//
// The work-items of a team share a column. With 4 columns and a work-group of 8, neighbouring work-items read
// neighbours:
//
//   axis | 0 1 2 3         or, if the axis is the last:  0 1 0 1 ...
//        | 4 5 6 7                                       2 3 2 3 ...
//        v 0 1 2 3                                       -----> axis
//
// Columns that are too long for local memory, or too few to fill the device, are cut into bands: one for each
// work-group along the launch's second dimension. Each band reads all the indices of its columns, and picks its own.
#pragma once

#include "geometry.h"
#include "loads.h"
#include "reduction.h"

#define SPACE __local
#define PTX_SPACE "shared"
#define accumulate accumulate_locally
#define start_total start_local_total
#define add_to_total add_to_local_total
#define finished finished_locally
#include "totals.h"
#undef accumulate
#undef start_total
#undef add_to_total
#undef finished

#define BATCH (ITEMS > 4 ? ITEMS : 4)

// A work-item's rows, BATCH at a time. Loads take the last row for those past it, and so need no branch.
#define FOR_BATCHES(rows) for (uint batch = first_row, end = (rows); batch < end; batch += BATCH * team)
#define FOR_LOADS UNROLL for (uint k = 0, row = batch; k < BATCH; k++, row = min(row + team, end - 1))
#define FOR_STORES UNROLL for (uint k = 0, row = batch; k < BATCH; k++, row += team) if (row < end)

typedef struct {
    index_number indices[BATCH];
    element values[BATCH];
} Batch;

INLINE Batch load_batch(Tensors tensors, const Geometry *g, Column column, uint batch, uint end, uint team) {
    Batch loaded;
    FOR_LOADS loaded.indices[k] = load_index_once(tensors.indices + OFFSET_IN(indices, g, column, row), false);
    FOR_LOADS loaded.values[k] = load_element_once(tensors.updates + OFFSET_IN(updates, g, column, row), false);
    return loaded;
}

// The work-group's size and `tile` are powers of two.
INLINE void scatter_tile(Tensors tensors, const Geometry *g, __local total *totals, uint tile) {
    bool along_axis = g->axis == LAST_AXIS;
    uint item = get_local_id(0), team = get_local_size(0) >> (31 - clz(tile));
    uint lane = along_axis ? item >> (31 - clz(team)) : item & (tile - 1);
    uint first_row = along_axis ? item & (team - 1) : item >> (31 - clz(tile));
    uint number = get_group_id(0) * tile + lane;
    int existing = min(number, g->columns - 1u);
    Column column = g->plain ? plain_column_at(g, existing) : column_at(g, existing);
    int height = (g->axis_size - 1) / (int)get_num_groups(1) + 1, top = get_group_id(1) * height, count = tile * height;
    int rows = number < g->columns ? clamp(g->axis_size - top, 0, height) : 0;
    int first_total = along_axis ? lane * height : lane, pitch = along_axis ? 1 : tile;
    column.start.data += rows ? top * g->axis_pitch.data : 0;
    column.start.y += rows ? top * g->axis_pitch.y : 0;
    element values[BATCH];
    uint update_rows = rows && column.indexed ? g->index_axis_size : 0;
    Batch own;  // the first arrives while the data does
    if (first_row < update_rows) own = load_batch(tensors, g, column, first_row, update_rows, team);

    FOR_BATCHES(rows) {
        FOR_LOADS values[k] = tensors.data[OFFSET_IN(data, g, column, row)];
        FOR_STORES start_local_total(totals, count, first_total + row * pitch, values[k]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_BATCHES(update_rows) {
        if (batch != first_row) own = load_batch(tensors, g, column, batch, end, team);
        FOR_STORES {
            if (!resolve(&own.indices[k], g->axis_size) || (uint)(own.indices[k] - top) >= rows) continue;
            uint at = first_total + ((int)own.indices[k] - top) * pitch;
            add_to_local_total(totals, count, at, own.values[k], OFFSET_IN(updates, g, column, row));
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_BATCHES(rows) {
        FOR_LOADS values[k] = finished_locally(totals, count, first_total + row * pitch, tensors,
                                               OFFSET_IN(data, g, column, row));
        FOR_STORES tensors.y[OFFSET_IN(y, g, column, row)] = values[k];
    }
}
