// Max pooling of NCHW planes, and YOLO's SPPF block. Threads share out bands of rows: max_pool/bands.h has the
// algorithm, and max_pool/order_keys.h the vectors of each instruction set.

#include <stdbool.h>

#include "isa.h"  // ISA
#include "workbench.h"

#include "../max_pool/bands.h"  // ROWS, HALF and the window

#ifndef THREADS
#define THREADS 0  // 0: one for each core
#endif

#define ELEMENTS_PER_PIECE 16384

static void pool_piece(void *job, size_t begin, size_t end, int thread) {
    pool_bands(*(const Pooling *)job, begin, end, thread);
}

// `scratch` has a part for each thread that gets a band.
void max_pool(bits *y, const bits *x, const Sizes *sizes, bits *scratch) {
    Pooling job = {y, x, scratch, *sizes};
    size_t bands = bands_in_a_plane(*sizes), band_elements = (size_t)sizes->height * sizes->width / bands + 1;
    wb_parallel_for(THREADS, sizes->planes * bands, ELEMENTS_PER_PIECE / band_elements + 1, pool_piece, &job);
}
