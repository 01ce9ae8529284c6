// A scatter without atomics, in C or OpenCL. The thread that owns a column applies its updates in order, and gets the
// sequential result, bit for bit. A piece of columns is started, updated and finished while it is in the cache.
//
// Neighbouring columns are taken together, a row at a time, in runs that end where padding begins:
//
//            run       run
//   axis | x x x . . x x x . .      When the axis is the last one, a column is contiguous itself,
//        v x x x . . x x x . .      and is one run of one row.
#pragma once

#include "geometry.h"
#include "reduction.h"

#ifndef MAX_RUNS
#define MAX_RUNS 256  // taken together; 1 where private memory is scarce
#endif

typedef struct {
    Column first;
    int length, index_length;  // the indices may cover only part of it
} Run;

INLINE Run run_from(const Geometry *g, int column, int most) {
    Column first = column_at(g, column);
    int index_length = first.indexed ? g->indices.size[LAST_AXIS] - first.last_coordinate : 0;
    return (Run){first, smaller(most, g->data.size[LAST_AXIS] - first.last_coordinate), smaller(most, index_length)};
}

INLINE void start_run(Tensors tensors, const Geometry *g, Run run, int row) {
    GLOBAL element *y = tensors.y + OFFSET_IN(y, g, run.first, row);
    GLOBAL const element *data = tensors.data + OFFSET_IN(data, g, run.first, row);
    size_t total_at = OFFSET_IN(totals, g, run.first, row);
    for (int i = 0, count = g->data_count; i < run.length; i++) {
        if (IN_PLACE) y[i] = data[i];
        else start_total(tensors.totals, count, total_at + i, data[i]);
    }
}

#define SHORTEST_SLICE 8           // of equal indices, that is worth a loop of its own
#define FEWEST_TO_FETCH (1 << 19)  // elements: fewer stay in the cache
#define UPDATES_AHEAD 32
#define MOST_FETCHED 256           // more would push each other out of the cache

INLINE bool all_equal(GLOBAL const index_number *indices, size_t length) {
    if (indices[0] != indices[length - 1]) return false;
    index_number differences = 0;
    for (size_t i = 0; i < length; i++) differences |= indices[i] ^ indices[0];
    return !differences;
}

// x86 compilers load a single half into part of a used register, so that each update would wait for the one before.
INLINE element in_a_fresh_register(element value) {
#if FLOAT_TOTAL && ELEMENT_BYTES == 2 && defined(__x86_64__) && !defined(__OPENCL_VERSION__)
    typedef int words __attribute__((vector_size(16)));
    typedef _Float16 halves __attribute__((vector_size(16)));
    words fresh = {value};
    __asm__("" : "+x"(fresh));
    return (half_bits){.value = ((halves)fresh)[0]}.bits;
#else
    return value;
#endif
}

INLINE void update_run(Tensors tensors, const Geometry *g, Run run, int row, bool along_axis) {
    int update_at = OFFSET_IN(updates, g, run.first, row), axis_size = g->axis_size, count = g->data_count;
    GLOBAL const index_number *indices = tensors.indices + OFFSET_IN(indices, g, run.first, row);
    GLOBAL const element *updates = tensors.updates + update_at;
    size_t first = IN_PLACE ? run.first.start.y : run.first.start.totals;
    size_t pitch = IN_PLACE ? g->axis_pitch.y : g->axis_pitch.totals;
    size_t length = run.index_length, index_pitch = g->axis_pitch.indices;
    if (!along_axis && length >= SHORTEST_SLICE && all_equal(indices, length)) {  // then the loop is contiguous
        index_number index = indices[0];
        if (!resolve(&index, axis_size)) return;
        for (size_t i = 0; i < length; i++) apply(tensors, count, first + index * pitch + i, updates[i], update_at + i);
        return;
    }
    // Targets all over a large tensor miss the cache, so those of a later row are fetched now.
    int rows_ahead = 1 + UPDATES_AHEAD / (run.index_length + 1);
    if (!along_axis && count >= FEWEST_TO_FETCH && length <= MOST_FETCHED && row + rows_ahead < g->index_axis_size)
        for (size_t i = 0; i < length; i++) {
            index_number index = indices[rows_ahead * index_pitch + i];
            size_t at = first + i + (index + (index < 0 ? axis_size : 0)) * pitch;
            if (IN_PLACE) fetch_line(tensors.y + at);
            else fetch_line(tensors.totals + TOTALS_EACH * at);
        }
    for (size_t i = 0; i < length; i++) {
        index_number index = indices[i];
        if (!resolve(&index, axis_size)) continue;
        size_t at = first + (along_axis ? index : i + index * pitch);
        apply(tensors, count, at, in_a_fresh_register(updates[i]), update_at + i);
    }
}

INLINE void finish_run(Tensors tensors, const Geometry *g, Run run, int row) {
    GLOBAL element *y = tensors.y + OFFSET_IN(y, g, run.first, row);
    int data_at = OFFSET_IN(data, g, run.first, row), total_at = OFFSET_IN(totals, g, run.first, row);
    for (int i = 0, count = g->data_count; i < run.length; i++)
        y[i] = finished(tensors.totals, count, total_at + i, tensors, data_at + i);
}

// What one call does to its columns: it may start some of their rows, apply all their updates, and finish those rows.
typedef struct {
    int first_row, end_row;
    bool starts, updates, finishes;
} Work;

INLINE Work all_work(const Geometry *g) { return (Work){0, g->axis_size, true, true, true}; }

INLINE void scatter_runs(Tensors tensors, const Geometry *g, Work work, const Run *runs, int count, bool along_axis) {
#define FOR_RUNS(first, end) \
    for (int row = first; row < (along_axis ? 1 : end); row++) for (int i = 0; i < count; i++)
    // Whole rows with no padding between them are one run.
    int width = runs[0].length;
    bool dense = count == 1 && !along_axis && g->axis_pitch.y == width && g->axis_pitch.data == width;
    Run rows = {runs[0].first, dense ? width * (work.end_row - work.first_row) : 0};
    if (work.starts && dense) start_run(tensors, g, rows, work.first_row);
    if (work.starts && !dense) FOR_RUNS(work.first_row, work.end_row) start_run(tensors, g, runs[i], row);
    if (work.updates) FOR_RUNS(0, g->index_axis_size) update_run(tensors, g, runs[i], row, along_axis);
    if (IN_PLACE || !work.finishes) return;
    if (dense) finish_run(tensors, g, rows, work.first_row);
    else FOR_RUNS(work.first_row, work.end_row) finish_run(tensors, g, runs[i], row);
}

// Contiguous columns take turns with the totals of the column `seat`, which so stay in the cache. No other thread may
// have the same seat meanwhile.
INLINE void scatter_columns(Tensors tensors, const Geometry *g, Work work, int column, int end, int seat) {
    if (g->axis == LAST_AXIS) {
        for (; column < end; column++) {
            Run run = run_from(g, column, 0x7FFFFFFF);
            run.first.start.totals = seat * g->axis_size;
            scatter_runs(tensors, g, all_work(g), &run, 1, true);
        }
        return;
    }
    Run runs[MAX_RUNS];
    int neighbours = g->axis_pitch.totals;  // columns whose rows lie side by side
    while (column < end) {
        int stop = smaller(end, column - column % neighbours + neighbours), count = 0;
        for (; column < stop && count < MAX_RUNS; column += runs[count++].length)
            runs[count] = run_from(g, column, stop - column);
        scatter_runs(tensors, g, work, runs, count, false);
    }
}
