// ScatterElementsUpdate. Threads share out the columns: scatter/columns.h has the algorithm, and
// scatter/reduction.h the types and reductions. Where there are few columns, only the updates go by column, and
// threads share out the rows before and after.

#include <stdbool.h>

#include "workbench.h"

#include "../scatter/columns.h"

#ifndef THREADS
#define THREADS 0  // 0: one for each core
#endif

#define NARROW_BYTES 1024         // of a row: threads that shared it would each use too little of every page
#define ELEMENTS_PER_PIECE 16384  // worth handing to a thread

typedef struct {
    Tensors tensors;
    const Geometry *geometry;
    Work work;
    size_t columns_per_piece;
} Job;

static void work_on_columns(void *context, size_t begin, size_t end, int thread) {
    const Job *job = context;
    const Geometry geometry = GEOMETRY(*job->geometry);
    // There are no more threads than pieces, so each can sit at the start of one.
    scatter_columns(job->tensors, &geometry, job->work, begin, end, thread * job->columns_per_piece);
}

static void work_on_rows(void *context, size_t begin, size_t end, int thread) {
    Job job = *(const Job *)context;
    job.work.first_row = begin, job.work.end_row = end;
    work_on_columns(&job, 0, job.geometry->columns, thread);
}

void scatter(element *y, const element *data, const index_number *indices, const element *updates, total *totals,
             const Geometry *geometry, int columns_per_piece) {
    Job job = {{y, data, indices, updates, totals}, geometry, all_work(geometry), columns_per_piece};
    size_t columns = geometry->columns, rows_per_piece = ELEMENTS_PER_PIECE / columns + 1;
    bool narrow = geometry->axis != LAST_AXIS && columns * sizeof(element) <= NARROW_BYTES;
    if (narrow) {
        job.work = (Work){.starts = true};
        wb_parallel_for(THREADS, geometry->axis_size, rows_per_piece, work_on_rows, &job);
        job.work = (Work){.updates = true};
    }
    wb_parallel_for(THREADS, columns, columns_per_piece, work_on_columns, &job);
    job.work = (Work){.finishes = true};
    if (narrow && !IN_PLACE) wb_parallel_for(THREADS, geometry->axis_size, rows_per_piece, work_on_rows, &job);
}
