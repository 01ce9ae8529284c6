// ScatterElementsUpdate. Threads share out the columns: scatter/columns.h has the algorithm, and
// scatter/reduction.h the types and reductions.

#include <stdbool.h>

#include "workbench.h"

#include "../scatter/columns.h"

#ifndef THREADS
#define THREADS 0  // 0: one for each core
#endif

typedef struct {
    Tensors tensors;
    const Geometry *geometry;
} Job;

static void scatter_piece(void *context, size_t begin, size_t end, int thread) {
    const Job *job = context;
    const Geometry geometry = GEOMETRY(*job->geometry);
    scatter_columns(job->tensors, &geometry, begin, end);
}

void scatter(element *y, const element *data, const index_number *indices, const element *updates, total *totals,
             const Geometry *geometry, int columns_per_piece) {
    Job job = {{y, data, indices, updates, totals}, geometry};
    wb_parallel_for(THREADS, geometry->columns, columns_per_piece, scatter_piece, &job);
}
