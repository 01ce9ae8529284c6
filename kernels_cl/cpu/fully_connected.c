// Int4 fully-connected: y[m, n] = sum over k of x[m, k] * (w[n, k] - zero) * scale + bias[n], summed in f32.
//
// First the activations are staged, as int8 with DYNAMIC_GROUP and else as floats, in spans of k over which no scale
// changes:   staged[span][row] = { SPAN values; for int8 also their scale and their sum }
//
// Then each task takes a panel of channels and a block of rows, and walks along k a span at a time. A vector holds
// one word (8 k) of each of LANES channels, and is unpacked in registers for TILE_M rows at once. Upstream's layouts
// are first transposed into words, one span of one panel at a time. ../fully_connected/layout.h describes the data.

#include <stddef.h>

#include "../fully_connected/layout.h"
#include "fully_connected_dot.h"  // ISA
#include "workbench.h"

#ifndef HALF
#define HALF 0  // 1: x and y are f16
#endif
#ifndef TILE_K
#define TILE_K 32  // the most k in a step: 32, 64 or 128, and a divisor of K
#endif
#ifndef TILE_M
#define TILE_M 4  // rows that share the unpacking of a word; those left over go one at a time
#endif
#ifndef BLOCKS
#define BLOCKS 2  // runs of 32 channels in a panel: 1, 2 or 4
#endif
#ifndef AHEAD
#define AHEAD 2048  // bytes by which the prefetch runs ahead in each block of the weights; 0: no prefetch
#endif
#ifndef THREADS
#define THREADS 0  // 0: one for each core
#endif

#define SPAN SPAN_WITHIN(TILE_K)
#define RUN SCALE_BLOCK
#define PANEL (BLOCKS * RUN)
#define BLOCK_ROWS (64 / TILE_M * TILE_M)
#define TILE_VECTORS (ISA_IS(neon) ? 4 : 2)
#define LONE_ROW_VECTORS (ISA_IS(avx512) ? 2 : 4)
#define CACHE_LINE 64
#define UNROLL _Pragma("GCC unroll 32")

#if HALF
typedef f16 element;
#else
typedef float element;
#endif

typedef struct {
#if DYNAMIC_GROUP
    int8_t values[SPAN];
    float scale, sum;
#else
    float values[SPAN];
#endif
} Staged;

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

// Adds one span of `rows` rows by `vectors` vectors to `totals`. The zero points come off afterwards, as
// zero * sum(q); all of that is exact in floats.
INLINE void add_tile(int rows, int vectors, float (*totals)[PANEL], int column, const Staged *x, const uint8_t *words,
                     const float *scales, const uint8_t *zeros) {
    enum { STRETCH = 4 * DOTS_BEFORE_WIDENING < SPAN ? 4 * DOTS_BEFORE_WIDENING : SPAN };
    vi32 dots[TILE_M][LONE_ROW_VECTORS] = {0};
    _Pragma("GCC unroll 1") for (int start = 0; start < SPAN; start += STRETCH) {
        vi32 narrow[TILE_M][LONE_ROW_VECTORS] = {0};
        _Pragma("GCC unroll 4") for (int at = start; at < start + STRETCH; at += 8)
            UNROLL for (int half = 0; half < 2; half++) {
                vi32 nibbles[LONE_ROW_VECTORS];
                UNROLL for (int v = 0; v < vectors; v++) {
                    vi32 word = vi_load(words + at * (RUN / 2) + 4 * LANES * v) ^ (int32_t)SIGN_BITS;
                    nibbles[v] = word >> 4 * half & (int32_t)LOW_NIBBLES;
                }
                UNROLL for (int row = 0; row < rows; row++)
                    UNROLL for (int v = 0; v < vectors; v++)
                        narrow[row][v] = dots_add(narrow[row][v], nibbles[v], x[row].values + at + 4 * half);
            }
        UNROLL for (int row = 0; row < rows; row++)
            UNROLL for (int v = 0; v < vectors; v++) dots[row][v] += dots_widen(narrow[row][v]);
    }
    UNROLL for (int v = 0; v < vectors; v++) {
        vf32 scale = vf_load(scales + LANES * v), zero = -vi_to_floats(vi_load_bytes(zeros + LANES * v));
        UNROLL for (int row = 0; row < rows; row++) {
            float *total = &totals[row][column + LANES * v];
            vf32 dot = vf_fma(zero, vf_splat(x[row].sum), vi_to_floats(dots[row][v]));
            vf_store(total, vf_fma(dot * scale, vf_splat(x[row].scale), vf_load(total)));
        }
    }
}

#else

INLINE void stage_group(Staged *to, size_t stride, const element *from) {
    for (int i = 0; i < SPAN; i++) to->values[i] = from[i];
}

INLINE void add_tile(int rows, int vectors, float (*totals)[PANEL], int column, const Staged *x, const uint8_t *words,
                     const float *scales, const uint8_t *zeros) {
    vf32 dots[TILE_M][LONE_ROW_VECTORS] = {0};
    vi32 zero[LONE_ROW_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++) zero[v] = vi_load_bytes(zeros + LANES * v);
    _Pragma("GCC unroll 1") for (int at = 0; at < SPAN; at += 8)
        UNROLL for (int nibble = 0; nibble < 8; nibble++) {
            vf32 centred[LONE_ROW_VECTORS];
            UNROLL for (int v = 0; v < vectors; v++) {
                vi32 word = vi_load(words + at * (RUN / 2) + 4 * LANES * v) ^ (int32_t)SIGN_BITS;
                centred[v] = vi_to_floats((word >> 4 * nibble & 15) - zero[v]);
            }
            UNROLL for (int row = 0; row < rows; row++)
                UNROLL for (int v = 0; v < vectors; v++)
                    dots[row][v] = vf_fma(centred[v], vf_splat(x[row].values[at + K_OF_NIBBLE(nibble)]), dots[row][v]);
        }
    UNROLL for (int v = 0; v < vectors; v++)
        UNROLL for (int row = 0; row < rows; row++) {
            float *total = &totals[row][column + LANES * v];
            vf_store(total, vf_fma(dots[row][v], vf_load(scales + LANES * v), vf_load(total)));
        }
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
        low[i] = (pairs8)__builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        high[i] = (pairs8)__builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    }
    UNROLL for (int i = 0; i < 2; i++) {
        const pairs8 *half = i ? high : low;
        ((pairs8 *)to)[2 * i] = __builtin_shufflevector(half[0], half[1], 0, 8, 1, 9, 2, 10, 3, 11);
        ((pairs8 *)to)[2 * i + 1] = __builtin_shufflevector(half[0], half[1], 4, 12, 5, 13, 6, 14, 7, 15);
    }
}

// One span of one run of channels as words, [SPAN / 8][RUN]: where they lie, or else in `buffer`.
INLINE const uint8_t *words_of(const Job *job, size_t channel, size_t at, uint8_t *buffer) {
    for (int within = 0; within < RUN; within += WORD_LAYOUT ? RUN : 16) {
        const uint8_t *from = job->weights + word_offset(channel + within, at, job->k);
        for (int word = 0; word < SPAN / 8; word++, from += 4 * BLOCK_WIDTH) {
            // Each 16 channels ask for their share of a word's lines: a longer burst would stall the core.
            const uint8_t *share = from + (WORD_LAYOUT ? 0 : 3 * ((channel + within) % BLOCK_WIDTH)) + AHEAD;
            if (AHEAD) __builtin_prefetch(share);
            if (AHEAD && WORD_LAYOUT) __builtin_prefetch(share + CACHE_LINE);
            if (!WORD_LAYOUT) transpose_to_words(buffer + 4 * (word * RUN + within), from);
        }
    }
    return WORD_LAYOUT ? job->weights + word_offset(channel, at, job->k) : buffer;
}

static void multiply_panel(const Job *job, size_t first_row, size_t first_channel) {
    int rows = job->m - first_row < BLOCK_ROWS ? job->m - first_row : BLOCK_ROWS;
    int channels = job->n - first_channel < PANEL ? job->n - first_channel : PANEL;
    _Alignas(CACHE_LINE) float totals[BLOCK_ROWS][PANEL];
    _Alignas(CACHE_LINE) uint8_t buffer[SPAN / 2 * RUN];
    __builtin_memset(totals, 0, rows * sizeof totals[0]);

    for (size_t at = 0; at < job->k; at += SPAN)
        for (int run = 0; run < channels; run += RUN) {
            const Staged *x = job->staged + at / SPAN * job->m + first_row;
            const uint8_t *words = words_of(job, first_channel + run, at, buffer);
            size_t group = scale_offset(first_channel + run, at, job->k);
            const float *scales = job->scales + group;
            const uint8_t *zeros = job->zeros + group;
            int row = 0;
            for (; TILE_M > 1 && row + TILE_M <= rows; row += TILE_M)
                _Pragma("GCC unroll 1") for (int i = 0; i < RUN; i += TILE_VECTORS * LANES)
                    add_tile(TILE_M, TILE_VECTORS, totals + row, run + i, x + row, words + 4 * i, scales + i,
                             zeros + i);
            for (; row < rows; row++)
                _Pragma("GCC unroll 1") for (int i = 0; i < RUN; i += LONE_ROW_VECTORS * LANES)
                    add_tile(1, LONE_ROW_VECTORS, totals + row, run + i, x + row, words + 4 * i, scales + i, zeros + i);
        }

    for (int row = 0; row < rows; row++) {
        element *y = job->y + (first_row + row) * job->n + first_channel;
        for (int i = 0; i < channels; i++) y[i] = (element)(totals[row][i] + job->bias[first_channel + i]);
    }
}

// Panels vary fastest, so that a block of rows stays in the cache.
static void multiply_panels(void *context, size_t begin, size_t end, int thread) {
    const Job *job = context;
    size_t panels = (job->n + PANEL - 1) / PANEL;
    for (size_t task = begin; task < end; task++)
        multiply_panel(job, task / panels * BLOCK_ROWS, task % panels * PANEL);
}

void fully_connected(element *y, const element *x, void *staged, const uint8_t *weights, const float *scales,
                     const uint8_t *zeros, const float *bias, int m, int k, int n) {
    // Less work than this is not worth handing to another thread.
    enum { STAGED_PER_PIECE = 1 << 15, PRODUCTS_PER_PIECE = 1 << 19 };
    Job job = {y, x, staged, weights, zeros, scales, bias, m, k, n};
    size_t tasks = (job.n + PANEL - 1) / PANEL * ((job.m + BLOCK_ROWS - 1) / BLOCK_ROWS);
    wb_parallel_for(THREADS, m, 1 + STAGED_PER_PIECE / k, stage_rows, &job);
    wb_parallel_for(THREADS, tasks, 1 + PRODUCTS_PER_PIECE / PANEL / job.k / job.m, multiply_panels, &job);
}
