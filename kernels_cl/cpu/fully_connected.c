// Int4 fully-connected: y[m, n] = sum over k of x[m, k] * (w[n, k] - zero) * scale + bias[n], summed in f32.
//
// First the activations are staged, as int8 with DYNAMIC_GROUP and else as floats, in spans of k over which no scale
// changes:   staged[span][row] = { SPAN values; for int8 also their scale and their sum }
//
// Then each task takes a panel of channels and a block of rows, and walks along k a span at a time, in the register
// tiles of ../fully_connected/c_tile.h. layout.h, beside it, describes the data.

#include <stddef.h>

#include "../fully_connected/c_tile.h"  // ISA, TILE_K, TILE_M, BLOCKS, AHEAD
#include "../shared/c_shuffle.h"
#include "workbench.h"

#ifndef HALF
#define HALF 0  // 1: x and y are f16
#endif
#ifndef SHARED_UNPACKING
#define SHARED_UNPACKING 0  // 1: with float activations, many rows share weights that are unpacked to memory
#endif
#ifndef THREADS
#define THREADS 0  // 0: one for each core
#endif

#define BLOCK_ROWS (64 / TILE_M * TILE_M)
#define TILES_TO_SHARE_UNPACKING 3

#if HALF
#include "../shared/c_half.h"
typedef f16 element;
#else
typedef float element;
#endif

typedef struct {
    element *y;
    const element *x;
    Staged *staged;
    const uint8_t *weights, *zeros;
    const float *scales, *bias;
    size_t m, k, n;
} Job;

#if DYNAMIC_GROUP

// A group that holds NaN or inf gets the scale NaN, which reaches every output of its row.
INLINE void stage_group(Staged *to, size_t stride, const element *from) {
    float values[DYNAMIC_GROUP];
    union {
        int32_t bits;  // magnitudes order as their bits do, with NaN above inf
        float value;
    } largest = {.value = SMALLEST_RANGE};
    for (int i = 0; i < DYNAMIC_GROUP; i++) values[i] = from[i];
    for (int i = 0; i < DYNAMIC_GROUP; i++) {
        int32_t magnitude = four_bytes((const int8_t *)&values[i]) & INT32_MAX;
        largest.bits = magnitude > largest.bits ? magnitude : largest.bits;
    }
    if (!__builtin_isfinite(largest.value)) {
        for (int span = 0; span < DYNAMIC_GROUP / SPAN; span++)
            to[span * stride] = (Staged){.scale = __builtin_nanf("")};
        return;
    }
    float scale = largest.value / INT8_RANGE;
    for (int span = 0; span < DYNAMIC_GROUP / SPAN; span++, to += stride) {
        int8_t rounded[SPAN];
        int32_t sum = 0;
        for (int i = 0; i < SPAN; i++) sum += rounded[i] = (int32_t)__builtin_rintf(values[span * SPAN + i] / scale);
        for (int at = 0; at < SPAN; at += 8)
            UNROLL for (int byte = 0; byte < 8; byte++) to->values[at + byte] = rounded[at + K_OF_BYTE(byte)];
        to->scale = scale;
        to->sum = sum;
    }
}

#else

INLINE void stage_group(Staged *to, size_t stride, const element *from) {
    for (int i = 0; i < SPAN; i++) to->values[i] = from[i];
}

#endif

static void stage_rows(void *context, size_t begin, size_t end, int thread) {
    const Job *job = context;
    for (size_t row = begin; row < end; row++)
        for (size_t at = 0; at < job->k; at += DYNAMIC_GROUP ? DYNAMIC_GROUP : SPAN)
            stage_group(job->staged + at / SPAN * job->m + row, job->m, job->x + row * job->k + at);
}

typedef uint8_t bytes16 __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint16_t pairs8 __attribute__((vector_size(16), aligned(1), may_alias));

// Four rows of 16 bytes become 16 words.
INLINE void transpose_to_words(uint8_t *to, const uint8_t *from) {
    pairs8 low[2], high[2];
    UNROLL for (int i = 0; i < 2; i++) {
        bytes16 a = *(const bytes16 *)(from + 2 * i * BLOCK_WIDTH);
        bytes16 b = *(const bytes16 *)(from + (2 * i + 1) * BLOCK_WIDTH);
        low[i] = (pairs8)SHUFFLE(bytes16, a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        high[i] = (pairs8)SHUFFLE(bytes16, a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    }
    UNROLL for (int i = 0; i < 2; i++) {
        const pairs8 *half = i ? high : low;
        ((pairs8 *)to)[2 * i] = SHUFFLE(pairs8, half[0], half[1], 0, 8, 1, 9, 2, 10, 3, 11);
        ((pairs8 *)to)[2 * i + 1] = SHUFFLE(pairs8, half[0], half[1], 4, 12, 5, 13, 6, 14, 7, 15);
    }
}

// One span of one run of channels, as [SPAN / 8][RUN].
INLINE void transpose_run(uint8_t *words, const Job *job, size_t channel, size_t at) {
    for (int within = 0; within < RUN; within += 16) {
        const uint8_t *from = job->weights + word_offset(channel + within, at, job->k);
        for (int word = 0; word < SPAN / 8; word++, from += 4 * BLOCK_WIDTH)
            transpose_to_words(words + 4 * (word * RUN + within), from);
    }
}

INLINE Weights weights_of(const Job *job, size_t channel, size_t at, const uint8_t *words) {
    size_t within = channel % BLOCK_WIDTH, group = scale_offset(channel, at, job->k);
    return (Weights){
        .values = TRANSPOSED ? words + channel % RUN * 4 : job->weights + word_offset(channel, at, job->k),
        .ahead = job->weights + word_offset(channel - within, at, job->k) + within * (SPAN / 2) + AHEAD,
        .block_bytes = job->k / 2 * BLOCK_WIDTH,
        .scales = job->scales + group,
        .zeros = job->zeros + group,
    };
}

#if SHARED_UNPACKING && !DYNAMIC_GROUP

// Adds one span of one run to all the whole tiles of rows, and returns how many rows those are.
INLINE int add_unpacked(float (*totals)[PANEL], int rows, int run, const Staged *x, const Job *job,
                        size_t first_channel, size_t at) {
    _Alignas(CACHE_LINE) float centred[SPAN * RUN];
    for (int i = 0; i < RUN; i += LANES) unpack_span(centred + i, weights_of(job, first_channel + run + i, at, NULL));
    for (int row = 0; row + TILE_M <= rows; row += TILE_M)
        _Pragma("GCC unroll 1") for (int i = 0; i < RUN; i += TILE_VECTORS * LANES) {
            Weights w = weights_of(job, first_channel + run + i, at, NULL);
            w.centred = centred + i;
            add_tile(TILE_M, TILE_VECTORS, totals + row, run + i, x + row, w);
        }
    return rows - rows % TILE_M;
}

#endif

static void multiply_panel(const Job *job, size_t first_row, size_t first_channel) {
    int rows = smaller(BLOCK_ROWS, job->m - first_row), channels = smaller(PANEL, job->n - first_channel);
    _Alignas(CACHE_LINE) float totals[BLOCK_ROWS][PANEL];
    _Alignas(CACHE_LINE) uint8_t words[SPAN / 2 * RUN];
    __builtin_memset(totals, 0, rows * sizeof totals[0]);

    for (size_t at = 0; at < job->k; at += SPAN)
        for (int run = 0; run < channels; run += RUN) {
            const Staged *x = job->staged + at / SPAN * job->m + first_row;
            if (TRANSPOSED) transpose_run(words, job, first_channel + run, at);
            int row = 0;
#if SHARED_UNPACKING && !DYNAMIC_GROUP
            if (rows >= TILES_TO_SHARE_UNPACKING * TILE_M)
                row = add_unpacked(totals, rows, run, x, job, first_channel, at);
#endif
            for (; TILE_M > 1 && row + TILE_M <= rows; row += TILE_M)
                _Pragma("GCC unroll 1") for (int i = run; i < run + RUN; i += TILE_VECTORS * LANES)
                    add_tile(TILE_M, TILE_VECTORS, totals + row, i, x + row,
                             weights_of(job, first_channel + i, at, words));
            for (; row < rows; row++)
                _Pragma("GCC unroll 1") for (int i = run; i < run + RUN; i += LONE_ROW_VECTORS * LANES)
                    add_tile(1, LONE_ROW_VECTORS, totals + row, i, x + row,
                             weights_of(job, first_channel + i, at, words));
        }

    for (int row = 0; row < rows; row++) {
        element *y = job->y + (first_row + row) * job->n + first_channel;
        for (int i = 0; i < channels; i++) y[i] = (element)(totals[row][i] + job->bias[first_channel + i]);
    }
}

// Panels vary fastest, so that a block of rows stays in the cache.
static void multiply_panels(void *context, size_t begin, size_t end, int thread) {
    const Job *job = context;
    size_t panels = pieces_of(job->n, PANEL);
    for (size_t task = begin; task < end; task++)
        multiply_panel(job, task / panels * BLOCK_ROWS, task % panels * PANEL);
}

void fully_connected(element *y, const element *x, void *staged, const uint8_t *weights, const float *scales,
                     const uint8_t *zeros, const float *bias, int m, int k, int n) {
    // Less work than this is not worth handing to another thread.
    enum { STAGED_PER_PIECE = 1 << 15, PRODUCTS_PER_PIECE = 1 << 19 };
    Job job = {y, x, staged, weights, zeros, scales, bias, m, k, n};
    size_t tasks = pieces_of(n, PANEL) * pieces_of(m, BLOCK_ROWS);
    wb_parallel_for(THREADS, m, 1 + STAGED_PER_PIECE / k, stage_rows, &job);
    wb_parallel_for(THREADS, tasks, 1 + PRODUCTS_PER_PIECE / PANEL / job.k / job.m, multiply_panels, &job);
}
