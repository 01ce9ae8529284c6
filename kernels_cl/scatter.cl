// ScatterElementsUpdate: y is the data, and each update goes to its own position with the coordinate along the
// axis replaced by its index. Every tensor has its own padding, and so its own offsets. There are these ways:
//
//   scatter_by_columns   a work-item owns whole columns, as in C (scatter/columns.h)
//   scatter_by_tiles     a work-group owns whole columns or bands of them, in local memory (scatter/tiles.h)
//
// or, for any shape, a work-item for every few elements, in up to three launches (scatter/reduction.h says which):
//
//   scatter_start        y = data, or the totals begin; scatter_copy does that in 16-byte words if neither is padded
//   scatter_update       applies the updates, atomically unless the indices are declared unique
//   scatter_finish       turns the totals into y
//
// or in two launches that keep totals only for the elements that are updated (scatter/targets.h),
// or that move whole rows as vectors (scatter/cells.h).

#ifndef COLUMNS
#define COLUMNS 0  // 1: build scatter_by_columns in place of the others
#endif
#ifndef ITEMS
#define ITEMS 4  // elements for each work-item, which loads them all before it stores any
#endif

#include "scatter/geometry.h"
#include "scatter/reduction.h"

#define ARGUMENTS                                                                                     \
    __global element *restrict y, __global const element *restrict data,                              \
        __global const index_number *restrict indices, __global const element *restrict updates,      \
        __global total *restrict totals, Geometry geometry
#define TENSORS {y, data, indices, updates, totals}

#if COLUMNS

#include "scatter/columns.h"

__kernel void scatter_by_columns(ARGUMENTS, int columns_per_piece) {
    const Tensors tensors = TENSORS;
    const Geometry g = GEOMETRY(geometry);
    size_t first = get_global_id(0) * columns_per_piece, columns = g.columns;
    size_t end = min(first + columns_per_piece, columns);
    if (first < columns) scatter_columns(tensors, &g, all_work(&g), first, end, first);
}

#else

#include "scatter/items.h"
#include "scatter/tiles.h"

__kernel void scatter_by_tiles(ARGUMENTS, __local total *tile_totals, int tile) {
    const Tensors tensors = TENSORS;
    const Geometry g = GEOMETRY(geometry);
    scatter_tile(tensors, &g, tile_totals, tile);
}

// A launch's last work-groups copy the data. They go from its end to its start, where the update begins while that is
// still in the cache.
INLINE void copy_word(Tensors tensors, const Geometry *g) {
    uint per_word = 16 / ELEMENT_BYTES, count = g->data_count, words = count / per_word;
    uint item = ((uint)get_num_groups(0) - 1 - (uint)get_group_id(0)) * (uint)get_local_size(0) + (uint)get_local_id(0);
    __global const uint4 *from = (__global const uint4 *)tensors.data + item;
    if (item < words) ((__global uint4 *)tensors.y)[item] = load_word_once(from, g->streams);
    if (item < count % per_word) tensors.y[words * per_word + item] = tensors.data[words * per_word + item];
}

__kernel void scatter_copy(ARGUMENTS) {
    const Geometry g = GEOMETRY(geometry);
    copy_word((Tensors)TENSORS, &g);
}

// Writes each element of y: the data's, or what its total comes to.
INLINE void write_y(Tensors tensors, const Geometry *g) {
    element values[ITEMS];
    int places[ITEMS], at[WB_MAX_RANK], count = g->data_count;
    FOR_ITEMS(k, number) {
        locate(at, number, count, g->data.size, g->by_data_size);
        int data_at = wb_offset(g->data, at), total_at = min(number, count - 1u);
        values[k] = IN_PLACE ? tensors.data[data_at] : finished(tensors.totals, count, total_at, tensors, data_at);
        places[k] = wb_offset(g->y, at);
    }
    FOR_ITEMS(k, number) if (number < count) tensors.y[places[k]] = values[k];
}

__kernel void scatter_start(ARGUMENTS) {
    const Geometry g = GEOMETRY(geometry);
#if IN_PLACE
    const Tensors tensors = TENSORS;
    write_y(tensors, &g);
#else
    int at[WB_MAX_RANK];
    FOR_ITEMS(k, number) {
        locate(at, number, g.data_count, g.data.size, g.by_data_size);
        if (number < g.data_count) start_total(totals, g.data_count, number, data[wb_offset(g.data, at)]);
    }
#endif
}

__kernel void scatter_update(ARGUMENTS) {
    const Tensors tensors = TENSORS;
    const Geometry g = GEOMETRY(geometry);
    Update own[ITEMS];
    load_updates(own, get_group_id(0), tensors, &g, true);
    UNROLL for (int k = 0; k < ITEMS; k++)
        if (own[k].target >= 0) apply(tensors, g.data_count, own[k].target, own[k].value, own[k].offset);
}

__kernel void scatter_finish(ARGUMENTS) {
    const Tensors tensors = TENSORS;
    const Geometry g = GEOMETRY(geometry);
    if (!IN_PLACE) write_y(tensors, &g);
}

#if !IN_PLACE && !COUNTED && !LONG_TOTAL
#include "scatter/cells.h"
#include "scatter/targets.h"
#endif

#endif
