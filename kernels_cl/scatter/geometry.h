// Where a scatter's elements lie. A dynamic build takes all of it as an argument; a static one has it compiled in.
#pragma once

#include "padded_tensor.h"
#include "../shared/cpu.h"

#ifndef RANK
#define RANK WB_MAX_RANK  // only the layouts' last RANK axes are looked at
#endif

#define FIRST_AXIS (WB_MAX_RANK - RANK)
#define LAST_AXIS (WB_MAX_RANK - 1)

// Divides a number below 2^31 by multiplying, as a compiler does for a constant divisor.
typedef struct {
    unsigned multiplier, shift;
} Divisor;

typedef struct {
    int y, data, indices, updates, totals;
} Offsets;

// A scatter is plain if no tensor has padding, and the indices have the data's sizes off the axis. Then all are
// [slabs][rows along the axis][pitch], and a GPU reads only the first few fields. Each cache line of a kernel's
// arguments that it reads adds to the time of a small launch.
typedef struct {
    int plain, streams, axis, axis_size, index_axis_size, columns, data_count, update_count;
    Divisor by_pitch, by_index_axis_size;
    Offsets axis_pitch;
    Divisor by_data_size[WB_MAX_RANK], by_index_size[WB_MAX_RANK];
    wb_layout y, data, indices, updates, totals;
} Geometry;

#ifdef STATIC_GEOMETRY  // the struct's numbers, in order
#define GEOMETRY(argument) {STATIC_GEOMETRY}
#else
#define GEOMETRY(argument) argument
#endif

INLINE unsigned quotient(unsigned number, Divisor by) {
    return ((unsigned)((unsigned long)number * by.multiplier >> 32) + number) >> by.shift;
}

// An index changes only the coordinate along the axis. So duplicates meet only within a column: the elements that
// agree in all other coordinates. Columns are numbered in row-major order.
typedef struct {
    Offsets start;
    int last_coordinate;
    bool indexed;  // the indices may be smaller than the data, and miss it
} Column;

INLINE Column column_at(const Geometry *g, int number) {
    int at[WB_MAX_RANK] = {0};
    bool indexed = true;
    UNROLL for (int axis = LAST_AXIS; axis >= FIRST_AXIS; axis--) {
        if (axis == g->axis) continue;
        int rest = quotient(number, g->by_data_size[axis]);
        at[axis] = number - rest * g->data.size[axis];
        indexed &= at[axis] < g->indices.size[axis];
        number = rest;
    }
    Offsets start = {wb_offset(g->y, at), wb_offset(g->data, at), indexed ? wb_offset(g->indices, at) : 0,
                     indexed ? wb_offset(g->updates, at) : 0, wb_offset(g->totals, at)};
    return (Column){start, at[LAST_AXIS], indexed};
}

INLINE Column plain_column_at(const Geometry *g, int number) {
    int slab = quotient(number, g->by_pitch), pitch = g->axis_pitch.totals;
    int in_data = number + slab * (g->axis_size - 1) * pitch;
    int in_indices = number + slab * (g->index_axis_size - 1) * pitch;
    return (Column){{in_data, in_data, in_indices, in_indices, in_data}, .indexed = true};
}

#define OFFSET_IN(tensor, g, column, row) ((column).start.tensor + (row) * (g)->axis_pitch.tensor)
