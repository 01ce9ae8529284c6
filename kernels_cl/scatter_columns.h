// A scatter without atomics, in C or OpenCL.
//
// An index changes only the coordinate along the axis. So duplicates meet only within a column: the elements that
// agree in all other coordinates. Whoever owns a column applies its updates in order, and gets the sequential
// result, bit for bit. A piece of columns is started, updated and finished while it is in the cache.
//
// Neighbouring columns are taken together, a row at a time, in runs that end where padding begins:
//
//            run       run
//   axis | x x x . . x x x . .      When the axis is the last one, a column is contiguous itself,
//        v x x x . . x x x . .      and is one run of one row.
#pragma once

#include "scatter_geometry.h"
#include "scatter_reduction.h"

#ifndef BLOCK
#define BLOCK 1024  // the most columns in a piece, unless they are very short
#endif

#define MAX_RUNS (BLOCK < 256 ? BLOCK : 256)

typedef struct {
    int y, data, indices, updates, totals;  // offsets in the first row
    int length, index_length;               // the indices may cover only part of it
} Run;

INLINE Run run_from(const Geometry *g, int column, int most) {
    int at[WB_MAX_RANK] = {0};
    bool indexed = true;
    for (int axis = LAST_AXIS; axis >= FIRST_AXIS; axis--) {
        if (axis == g->axis) continue;
        int rest = quotient(column, g->by_data_size[axis]);
        at[axis] = column - rest * g->data.size[axis];
        indexed &= at[axis] < g->indices.size[axis];
        column = rest;
    }
    Run run = {wb_offset(g->y, at), wb_offset(g->data, at), 0, 0, wb_offset(g->totals, at), 0, 0};
    if (g->axis == LAST_AXIS) most = 0x7FFFFFFF;
    run.length = smaller(most, g->data.size[LAST_AXIS] - at[LAST_AXIS]);
    if (indexed) {
        run.indices = wb_offset(g->indices, at);
        run.updates = wb_offset(g->updates, at);
        run.index_length = smaller(most, g->indices.size[LAST_AXIS] - at[LAST_AXIS]);
    }
    return run;
}

INLINE void copy_elements(GLOBAL element *restrict to, GLOBAL const element *restrict from, int count) {
    for (int i = 0; i < count; i++) to[i] = from[i];
}

// `step` is 0 if the run lies along the axis, and 1 if across it.
INLINE void update_run(Tensors tensors, const Geometry *g, Run run, int row, int step) {
    int update_at = run.updates + row * g->updates.pitch[g->axis], axis_size = g->axis_size;
    GLOBAL const index_number *indices = tensors.indices + run.indices + row * g->indices.pitch[g->axis];
    GLOBAL const element *updates = tensors.updates + update_at;
    size_t first = IN_PLACE ? run.y : run.totals, pitch = step ? (IN_PLACE ? g->y : g->totals).pitch[g->axis] : 1;
    for (size_t i = 0; i < (size_t)run.index_length; i++) {
        index_number index = indices[i];
        if (resolve(&index, axis_size)) apply(tensors, first + i * step + index * pitch, updates[i], update_at + i);
    }
}

#define FOR_RUNS(layout)                                                \
    for (int row = 0; row < (step ? g->layout.size[axis] : 1); row++) \
        for (const Run *run = runs; run < runs + count; run++)
#define START_IN(layout) (run->layout + row * g->layout.pitch[axis])

INLINE void scatter_runs(Tensors tensors, const Geometry *g, const Run *runs, int count, int step) {
    int axis = g->axis;
    FOR_RUNS(data) {
        int y = START_IN(y), data = START_IN(data), totals = START_IN(totals), length = run->length;
        if (IN_PLACE) copy_elements(tensors.y + y, tensors.data + data, length);
        else for (int i = 0; i < length; i++) start_total(tensors, totals + i, data + i);
    }
    FOR_RUNS(indices) update_run(tensors, g, *run, row, step);
    if (!IN_PLACE) FOR_RUNS(data) {
        int y = START_IN(y), data = START_IN(data), totals = START_IN(totals), length = run->length;
        for (int i = 0; i < length; i++) tensors.y[y + i] = finished(tensors, totals + i, data + i);
    }
}

// Columns are numbered in row-major order.
INLINE void scatter_columns(Tensors tensors, const Geometry *g, int column, int end) {
    Run runs[MAX_RUNS];
    if (g->axis == LAST_AXIS) {
        for (; column < end; column++) {
            runs[0] = run_from(g, column, 1);
            scatter_runs(tensors, g, runs, 1, 0);
        }
        return;
    }
    int neighbours = g->totals.pitch[g->axis];  // columns whose rows lie side by side
    while (column < end) {
        int stop = smaller(end, column - column % neighbours + neighbours), count = 0;
        for (; column < stop && count < MAX_RUNS; column += runs[count++].length)
            runs[count] = run_from(g, column, stop - column);
        scatter_runs(tensors, g, runs, count, 1);
    }
}
