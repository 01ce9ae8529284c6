// Softmax over contiguous rows: y = exp(x - max) / sum(exp(x - max)), summed in f32.
//
// Threads take whole rows, in three passes: find the maximum; keep the exponentials and sum them; scale them into y.
// The second pass is arithmetic on cached data, so it fetches what comes next meanwhile. A long row has its first
// two passes in blocks, each with its own maximum, so that it too is read from memory only once.
// A row or block that isn't a whole number of vectors ends in one that overlaps the one before:
//
//   | x x x x | x x x x | x x
//                   | x x x x |
//
// Shorter rows than NARROW_COLS go through ../softmax/c_narrow.h.
//
// The maximum may ignore NaN. NaN, +inf and a row of -inf all make x - max NaN somewhere, and so the sum.

#include "../shared/c_loops.h"
#include "simd.h"  // ISA
#include "workbench.h"

#ifndef HALF
#define HALF 0  // 1: the data is f16
#endif
#ifndef THREADS
#define THREADS 0  // 0: one for each core
#endif
#ifndef STREAM
#define STREAM 0  // 1: write f32 results past the cache, which pays when they wouldn't fit
#endif

#if HALF
#include "../shared/c_half.h"
typedef f16 element;
#define load_elements vf_load_f16
#define store_elements vf_store_f16
#else
typedef float element;
#define load_elements vf_load
#define store_elements vf_store
#endif

#define USES_SCRATCH (HALF || STREAM)  // otherwise the exponentials wait in y
#define ELEMENTS_PER_PIECE 16384
#define SHORTEST_BLOCK 2048  // with the next one and its exponentials, it fits the first-level cache
#define MOST_BLOCKS 256
#define SUM_RUN 4096  // added to the total this often, so that the terms of a long sum stay similar in size
#define SCRATCH_ALIGNMENT 32  // floats: keeps threads' scratch rows on cache lines of their own

typedef struct {
    element *y;
    const element *x;
    float *scratch;
    size_t cols;
} Job;

typedef uint32_t vu32 __attribute__((vector_size(sizeof(vf32))));
#include "../softmax/power_of_e.h"

#include "../softmax/c_narrow.h"

INLINE float row_maximum(const element *x, size_t cols) {
    vf32 last = load_elements(x + cols - LANES), tops[4] = {last, last, last, last};
    size_t at = 0;
    for (; at + 4 * LANES <= cols; at += 4 * LANES)
        for (int i = 0; i < 4; i++) tops[i] = vf_max(tops[i], load_elements(x + at + i * LANES));
    for (; at + LANES <= cols; at += LANES) tops[0] = vf_max(tops[0], load_elements(x + at));
    return vf_max_lanes(vf_max(vf_max(tops[0], tops[1]), vf_max(tops[2], tops[3])));
}

INLINE float exponentiate(float *powers, const element *x, size_t cols, vf32 top) {
    static const float overlap_mask[32] = {[16 ... 31] = 1};
    size_t body = cols - cols % LANES;
    vf32 sums = vf_splat(0);
    if (body < cols) {
        vf32 power = power_of_e(load_elements(x + cols - LANES) - top);
        vf_store(powers + cols - LANES, power);
        sums = power * vf_load(overlap_mask + 16 - LANES + (cols - body));
    }
    for (size_t start = 0; start < body; start += SUM_RUN) {
        size_t end = smaller(start + SUM_RUN, body);
        vf32 run_sums = vf_splat(0);
#pragma GCC unroll 2
        for (size_t at = start; at < end; at += LANES) {
            __builtin_prefetch(x + cols + at, 0, 2);
            vf32 power = power_of_e(load_elements(x + at) - top);
            vf_store(powers + at, power);
            run_sums += power;
        }
        sums += run_sums;
    }
    return vf_sum_lanes(sums);
}

// `powers` may be y itself.
INLINE void write_scaled(element *y, const float *powers, size_t cols, vf32 scale) {
    vf32 last = vf_load(powers + cols - LANES) * scale;
    size_t at = 0;
#if STREAM && !HALF
    at = -(uintptr_t)y % sizeof(vf32) / sizeof(float);
    if (at) vf_store(y, vf_load(powers) * scale);
    for (; at + LANES <= cols; at += LANES) vf_stream(y + at, vf_load(powers + at) * scale);
#else
    for (; at + LANES <= cols; at += LANES) store_elements(y + at, vf_load(powers + at) * scale);
#endif
    if (at < cols) store_elements(y + cols - LANES, last);
}

// `cols` is at least LANES.
INLINE void softmax_row(element *y, const element *x, float *powers, size_t cols) {
    float sum = exponentiate(powers, x, cols, vf_splat(row_maximum(x, cols)));
    write_scaled(y, powers, cols, vf_splat(1 / sum));
}

static void softmax_long_row(element *y, const element *x, float *powers, size_t cols) {
    size_t width = SHORTEST_BLOCK * pieces_of(cols, SHORTEST_BLOCK * MOST_BLOCKS), blocks = cols / width;
    size_t last_width = cols - (blocks - 1) * width;
    float tops[MOST_BLOCKS], sums[MOST_BLOCKS], weights[MOST_BLOCKS], top = -__FLT_MAX__, sum = 0;
    for (size_t block = 0, at = 0; block < blocks; block++, at += width) {
        size_t count = block + 1 < blocks ? width : last_width;
        // Finite, so that a block of -inf gives zeros. A whole row of them still gives 0 / 0.
        tops[block] = __builtin_fmaxf(row_maximum(x + at, count), -__FLT_MAX__);
        top = __builtin_fmaxf(top, tops[block]);
        sums[block] = exponentiate(powers + at, x + at, count, vf_splat(tops[block]));
    }
    for (size_t block = 0; block < blocks; block++) {
        weights[block] = vf_max_lanes(power_of_e(vf_splat(tops[block] - top)));
        sum += sums[block] * weights[block];
    }
    // Backwards, since the last blocks are still in the cache.
    for (size_t block = blocks, count = last_width; block--; count = width)
        write_scaled(y + block * width, powers + block * width, count, vf_splat(weights[block] / sum));
}

static void softmax_piece(void *context, size_t begin, size_t end, int thread) {
    const Job job = *(const Job *)context;
    if (job.cols < NARROW_COLS) {
        softmax_narrow_rows(job.y + begin * job.cols, job.x + begin * job.cols, end - begin, job.cols);
        return;
    }
    size_t scratch_start = thread * SCRATCH_ALIGNMENT * pieces_of(job.cols, SCRATCH_ALIGNMENT);
    for (size_t row = begin; row < end; row++) {
        const element *x = job.x + row * job.cols;
        element *y = job.y + row * job.cols;
        float *powers = USES_SCRATCH ? job.scratch + scratch_start : (float *)y;
        if (job.cols < 2 * SHORTEST_BLOCK) softmax_row(y, x, powers, job.cols);
        else softmax_long_row(y, x, powers, job.cols);
    }
    if (STREAM) vf_stream_fence();
}

// With USES_SCRATCH, `scratch` has a row of floats, rounded up to SCRATCH_ALIGNMENT, for each thread that gets a row.
void softmax(element *y, const element *x, float *scratch, int rows, int cols) {
    Job job = {y, x, scratch, cols};
    if (cols > 0) wb_parallel_for(THREADS, rows, ELEMENTS_PER_PIECE / cols + 1, softmax_piece, &job);
}
