// The portable kernel for few rows. A work-item unpacks the words of its TILE_N channels in registers and uses them
// for TILE_M rows at once. Neighbouring work-items read neighbouring channels, and layers and groups split K.
//
// With a group of one work-item it is a plain vector kernel, which suits a CPU at any number of rows.

#include "words.h"

#define IN_SHORTS (INT8 && WG == 1 && TILE_K >= 32)

#if IN_SHORTS

#include "short_products.h"

#elif INT8

// Adds one step to `totals`. `rows` point at its activations, and `row_scales` are theirs.
INLINE void add_step(floatn *totals, __global const uchar *weights, floatn scale, uintn zero,
                     __global const activation **rows, const float *row_scales) {
    int dots[TILE_M][TILE_N] = {{0}};
    UNROLL for (int at = 0; at < TILE_K; at += 8) {
        uintn words = load_words(weights + at * (BLOCK_WIDTH / 2));
        uint low[TILE_N], high[TILE_N];
        vstoren(CENTRED_BYTES(words, zero), 0, low);
        vstoren(CENTRED_BYTES(words >> 4, zero), 0, high);
        UNROLL for (int row = 0; row < TILE_M; row++) {
            uint2 bytes = *(__global const uint2 *)(rows[row] + at);
            UNROLL for (int i = 0; i < TILE_N; i++)
                dots[row][i] = dot_bytes(high[i], bytes.y, dot_bytes(low[i], bytes.x, dots[row][i]));
        }
    }
    UNROLL for (int row = 0; row < TILE_M; row++) {
        union {
            floatn all;
            float each[TILE_N];
        } sums;
        UNROLL for (int i = 0; i < TILE_N; i++) sums.each[i] = dots[row][i];
        totals[row] += sums.all * scale * row_scales[row];
    }
}

#else

// One row alone would wait for each multiply-add before the next.
#define CHAINS (TILE_M == 1 ? 2 : 1)

INLINE void add_step(floatn *totals, __global const uchar *weights, floatn scale, uintn zero,
                     __global const activation **rows, const float *row_scales) {
    floatn dots[TILE_M * CHAINS];
    UNROLL for (int i = 0; i < TILE_M * CHAINS; i++) dots[i] = 0;
    _Pragma("unroll 4") for (int at = 0; at < TILE_K; at += 8) {
        uintn words = load_words(weights + at * (BLOCK_WIDTH / 2));
        float values[TILE_M][8];
        UNROLL for (int row = 0; row < TILE_M; row++) load_activations(values[row], rows[row] + at);
        UNROLL for (int nibble = 0; nibble < 8; nibble++) {
            floatn centred = centred_floats(words, nibble, zero);
            UNROLL for (int row = 0; row < TILE_M; row++)
                dots[row * CHAINS + nibble % CHAINS] += centred * values[row][K_OF_NIBBLE(nibble)];
        }
    }
    UNROLL for (int i = 0; i < TILE_M * CHAINS; i++) totals[i / CHAINS] += dots[i] * scale;
}

#endif

MULTIPLY_KERNEL(decode) {
    __local float sums[LAYERS * TILE_M * GROUP_CHANNELS];
    Place place = find_place(m);
    uint channel = readable_tile(place.channel + place.block * TILE_N, n);
    floatn totals[TILE_M];
    UNROLL for (int row = 0; row < TILE_M; row++) totals[row] = 0;

    for (uint at = place.first_k; at < k; at += place.k_stride) {
        __global const activation *rows[TILE_M];
        float row_scales[TILE_M];
        UNROLL for (int i = 0; i < TILE_M; i++) {
            uint row = readable_row(place.row + i, m);
            rows[i] = x + (size_t)row * k + at;
#if INT8
            row_scales[i] = x_scales[(size_t)(at / DYNAMIC_GROUP) * m + row];
#endif
        }
        size_t group = scale_offset(channel, at, k);
#if IN_SHORTS
        add_step_in_shorts(totals, weights, channel, at, k, load_floats(scales + group), load_bytes(zeros + group),
                           rows, row_scales, m - place.row);
#else
        add_step(totals, weights + word_offset(channel, at, k), load_floats(scales + group), load_bytes(zeros + group),
                 rows, row_scales);
#endif
    }

    UNROLL for (int row = 0; row < TILE_M; row++)
        vstoren(totals[row], place.block, sums + (place.layer * TILE_M + row) * GROUP_CHANNELS);
    Output output = {y, partials, bias, m, n};
    store_sum_of_layers(output, place, sums);
}
