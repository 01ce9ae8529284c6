// decode on NVIDIA's tensor cores, for f16 or quantized activations. fragments.h has the arithmetic.
//
// A warp reads its weights straight into registers and its activations through the cache. It fetches nothing ahead:
// many light warps hide the wait for memory better than fewer that hold two steps each.

#ifndef TENSOR_CORES
#define TENSOR_CORES 1
#endif

#include "fragments.h"

INLINE void load_rows(Activations *rows, __global const activation *x, __global const float *x_scales, uint first_row,
                      uint at, uint m, uint k) {
    __global const run_bits *from =
        (__global const run_bits *)(x + (size_t)readable_row(first_row + OCTET, m) * k + at);
    UNROLL for (int run = 0; run < RUNS; run++) keep_run(rows, run, from[4 * run + QUARTER]);
#if INT8
    UNROLL for (int span = 0; span < SPANS; span++)
        UNROLL for (int i = 0; i < 2; i++) {
            size_t group = (at + span * SPAN) / DYNAMIC_GROUP;
            rows->scales[span][i] = x_scales[group * m + readable_row(first_row + 2 * QUARTER + i, m)];
        }
#endif
}

MULTIPLY_KERNEL(decode) {
    __local float4 sums[LAYERS][TILE_M][GROUP_CHANNELS / 4];
    Place place = find_place(m);
    uint tile = readable_tile(place.channel + place.block * TILE_N, n);
    Totals totals[ROW_TILES] = {{{{0}}}};

    for (uint at = place.first_k; at < k; at += place.k_stride) {
        Packed packed;
        load_weights(&packed, weights, scales, zeros, tile, at, k);
        Activations rows[ROW_TILES];
        UNROLL for (int i = 0; i < ROW_TILES; i++) load_rows(&rows[i], x, x_scales, place.row + 8 * i, at, m, k);
        Unpacked unpacked;
        unpack_weights(&unpacked, &packed);
        UNROLL for (int i = 0; i < ROW_TILES; i++) multiply_rows(&totals[i], &unpacked, &rows[i]);
    }

    UNROLL for (int i = 0; i < 2 * ROW_TILES; i++)
        UNROLL for (int quad = 0; quad < QUADS; quad++) {
            uint row = i / 2 * 8 + 2 * QUARTER + i % 2, channel = place.block * TILE_N + quad_channel(quad);
            if (place.row + row < m) sums[place.layer][row][channel / 4] = quad_totals(&totals[i / 2], i % 2, quad);
        }
    Output output = {y, partials, bias, m, n};
    store_sum_of_layers(output, place, (__local const float *)sums);
}
