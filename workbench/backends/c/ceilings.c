// The most that a CPU can do, for rooflines: a plain copy, and multiply-adds that touch no memory.
// Counts are multiples of PIECE.

#include "simd.h"
#include "workbench.h"

#ifndef STREAM
#define STREAM 0  // 1: the copy writes past the cache
#endif

#define PIECE 1024
#define CHAINS 12  // independent sums, to cover the latency of a multiply-add

typedef struct {
    float *y;
    const float *x;
    float factor;
    int steps;
} Job;

static void copy_piece(void *context, size_t begin, size_t end, int thread) {
    const Job job = *(const Job *)context;
    for (size_t at = begin; at < end; at += LANES) {
        if (STREAM) vf_stream(job.y + at, vf_load(job.x + at));
        else vf_store(job.y + at, vf_load(job.x + at));
    }
    vf_stream_fence();
}

void copy(float *y, const float *x, size_t count) {
    Job job = {.y = y, .x = x};
    wb_parallel_for(0, count, 256 * PIECE, copy_piece, &job);
}

// Each chain of sum = sum * factor + 1 settles at 1 / (1 - factor), wherever it starts.
static void multiply_add_piece(void *context, size_t begin, size_t end, int thread) {
    const Job job = *(const Job *)context;
    for (size_t at = begin; at < end; at += LANES) {
        vf32 sums[CHAINS], total = vf_splat(0);
        for (int chain = 0; chain < CHAINS; chain++) sums[chain] = vf_load(job.x + at) + vf_splat(chain);
        for (int step = 0; step < job.steps; step++)
            for (int chain = 0; chain < CHAINS; chain++)
                sums[chain] = vf_fma(sums[chain], vf_splat(job.factor), vf_splat(1));
        for (int chain = 0; chain < CHAINS; chain++) total += sums[chain];
        vf_store(job.y + at, total * vf_splat(1.0f / CHAINS));
    }
}

void multiply_add(float *y, const float *x, float factor, int steps, size_t count) {
    Job job = {y, x, factor, steps};
    wb_parallel_for(0, count, PIECE, multiply_add_piece, &job);
}
