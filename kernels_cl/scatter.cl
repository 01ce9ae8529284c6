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
//
// A work-group takes consecutive elements, dealt out in turn. With ITEMS = 2 and a work-group of 4:
//
//   elements   x x x x x x x x | x x ...
//   item       0 1 2 3 0 1 2 3 | 0 1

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

#include "scatter/loads.h"
#include "scatter/tiles.h"

__kernel void scatter_by_tiles(ARGUMENTS, __local total *tile_totals, int tile) {
    const Tensors tensors = TENSORS;
    const Geometry g = GEOMETRY(geometry);
    scatter_tile(tensors, &g, tile_totals, tile);
}

#define FOR_ITEMS(k, number)                                                                                  \
    UNROLL for (uint k = 0, number = get_group_id(0) * get_local_size(0) * ITEMS + get_local_id(0); k < ITEMS; \
                k++, number += get_local_size(0))

// A number past the end gets the last element's coordinates, so that loads need no branch.
INLINE void locate(int at[WB_MAX_RANK], uint number, uint count, const int *size, const Divisor *by) {
    number = min(number, count - 1);
    UNROLL for (int axis = LAST_AXIS; axis >= 0; axis--) {
        uint rest = axis > FIRST_AXIS ? quotient(number, by[axis]) : 0;
        at[axis] = axis >= FIRST_AXIS ? number - rest * size[axis] : 0;
        number = rest;
    }
}

// From the end to the start, where the update begins while that is still in the cache.
INLINE void copy_word(Tensors tensors, const Geometry *g) {
    uint per_word = 16 / ELEMENT_BYTES, words = g->data_count / per_word;
    size_t item = (get_num_groups(0) - 1 - get_group_id(0)) * get_local_size(0) + get_local_id(0);
    size_t left_over = words * per_word + item;
    if (item < words) ((__global uint4 *)tensors.y)[item] = load_word_once((__global const uint4 *)tensors.data + item);
    if (left_over < g->data_count) tensors.y[left_over] = tensors.data[left_over];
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

typedef struct {
    int target, offset;  // target_offset's, or -1 for none; and in the updates
    element value;
} Update;

// Where the update with the coordinates `at` goes: an offset in y if IN_PLACE, else in the totals.
INLINE int target_offset(const Geometry *g, int at[WB_MAX_RANK], int index) {
    UNROLL for (int axis = FIRST_AXIS; axis <= LAST_AXIS; axis++) at[axis] = axis == g->axis ? index : at[axis];
    return IN_PLACE ? wb_offset(g->y, at) : wb_offset(g->totals, at);
}

INLINE void load_updates(Update *own, Tensors tensors, const Geometry *g, bool last_reading) {
    index_number targets[ITEMS];
    int at[ITEMS][WB_MAX_RANK];
    FOR_ITEMS(k, number) {
        locate(at[k], number, g->update_count, g->indices.size, g->by_index_size);
        __global const index_number *index = tensors.indices + wb_offset(g->indices, at[k]);
        targets[k] = last_reading ? load_index_once(index) : *index;
        own[k].offset = wb_offset(g->updates, at[k]);
        if (last_reading) own[k].value = load_element_once(tensors.updates + own[k].offset);
    }
    FOR_ITEMS(k, number) {
        bool wanted = resolve(&targets[k], g->axis_size) & (number < g->update_count);
        own[k].target = wanted ? target_offset(g, at[k], targets[k]) : -1;
    }
}

__kernel void scatter_update(ARGUMENTS) {
    const Tensors tensors = TENSORS;
    const Geometry g = GEOMETRY(geometry);
    Update own[ITEMS];
    load_updates(own, tensors, &g, true);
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
