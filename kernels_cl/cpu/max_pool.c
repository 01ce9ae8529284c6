// Max pooling of NCHW planes, and YOLO's SPPF block. Threads share out bands of rows: max_pool_bands.h has the
// algorithm, and order_keys.h the vectors of each instruction set.

#include "../max_pool_bands.h"  // ROWS, ISA, HALF, and the window
#include "workbench.h"

#ifndef THREADS
#define THREADS 0  // 0: one for each core
#endif

#define ELEMENTS_PER_PIECE 16384

typedef struct {
    Pooling pooling;
    size_t scratch_per_thread;
} Job;

static void pool_piece(void *context, size_t begin, size_t end, int thread) {
    const Job *job = context;
    Pooling own = job->pooling;
    own.scratch += thread * job->scratch_per_thread;
    pool_bands(own, begin, end);
}

// `scratch` has `scratch_per_thread` elements for each thread that gets a band.
void max_pool(bits *y, const bits *x, int planes, int channels, int height, int width, int out_height, int out_width,
              int step, bits *scratch, int pitch, int scratch_rows, long long scratch_per_thread) {
    Sizes sizes = {planes, channels, height, width, out_height, out_width, step};
    Job job = {{y, x, scratch, pitch, scratch_rows, sizes}, scratch_per_thread};
    size_t bands = bands_in_a_plane(sizes), band_elements = (size_t)height * width / bands + 1;
    wb_parallel_for(THREADS, planes * bands, ELEMENTS_PER_PIECE / band_elements + 1, pool_piece, &job);
}
