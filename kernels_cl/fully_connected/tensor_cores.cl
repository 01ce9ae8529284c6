// decode and prefill on NVIDIA's tensor cores, for f16 or quantized activations. fragments.h has the arithmetic.
//
// In both, a warp reads its weights straight into registers, one step ahead of their use. decode reads activations
// through the cache. prefill holds them in local memory, and copies the next step's while it multiplies.

#ifndef TENSOR_CORES
#define TENSOR_CORES 1
#endif

#include "tiles.h"

#if !defined(__NV_CL_C_VERSION) || !(INT8 || (HALF && !DYNAMIC_GROUP))
#error unsupported: the tensor-core kernels need an NVIDIA GPU, and f16 or int8 activations
#endif

#include "fragments.h"

#define RUNS (TILE_K / RUN_K)

INLINE float4 quad_totals(const Totals *totals, int row, int quad) {
    const float *sums = totals->sums[row] + 4 * quad;
    return (float4)(sums[0], sums[1], sums[2], sums[3]);
}

#if !PREFILL

INLINE void load_rows(Activations *rows, __global const activation *x, __global const float *x_scales, uint first_row,
                      uint at, uint m, uint k) {
    __global const run_bits *from = (__global const run_bits *)(x + (size_t)readable_row(first_row + OCTET, m) * k + at);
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
    Packed next;
    if (place.first_k < k) load_weights(&next, weights, scales, zeros, tile, place.first_k, k);

    for (uint at = place.first_k; at < k; at += place.k_stride) {
        Activations rows[ROW_TILES];
        UNROLL for (int i = 0; i < ROW_TILES; i++) load_rows(&rows[i], x, x_scales, place.row + 8 * i, at, m, k);
        Packed packed = next;
        if (at + place.k_stride < k) load_weights(&next, weights, scales, zeros, tile, at + place.k_stride, k);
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

#else

// A warp's read of 8 rows is one unbroken stretch, so it meets no bank twice.
typedef struct {
    run_bits runs[RUNS][GROUP_ROWS][4];
    float scales[SPANS][GROUP_ROWS];
} __attribute__((aligned(16))) Stage;

#define ROW_PIECES (sizeof(run_bits) / 4)  // of 16 bytes, in a run
#define RUN_PIECES (GROUP_ROWS * ROW_PIECES)

INLINE void start_copying_stage(__local Stage *stage, __global const activation *x, __global const float *x_scales,
                                uint first_row, uint at, uint m, uint k) {
    UNROLL for (uint turn = 0; turn < RUN_PIECES; turn += WG) {
        uint piece = turn + get_local_id(0);
        if (RUN_PIECES % WG && piece >= RUN_PIECES) break;
        __global const activation *row = x + (size_t)readable_row(first_row + piece / ROW_PIECES, m) * k + at;
        UNROLL for (int run = 0; run < RUNS; run++)
            start_copying_16_bytes((__local uint4 *)stage->runs[run] + piece,
                                   (__global const uint4 *)(row + run * RUN_K) + piece % ROW_PIECES);
    }
#if INT8
    UNROLL for (uint turn = 0; turn < GROUP_ROWS; turn += WG) {
        uint row = turn + get_local_id(0);
        if (GROUP_ROWS % WG && row >= GROUP_ROWS) break;
        UNROLL for (int span = 0; span < SPANS; span++) {
            size_t group = (at + span * SPAN) / DYNAMIC_GROUP;
            start_copying_float(&stage->scales[span][row], x_scales + group * m + readable_row(first_row + row, m));
        }
    }
#endif
}

INLINE void read_rows(Activations *rows, __local const Stage *stage, uint first_row) {
    UNROLL for (int run = 0; run < RUNS; run++) keep_run(rows, run, stage->runs[run][first_row + OCTET][QUARTER]);
    UNROLL for (int span = 0; span < (INT8 ? SPANS : 0); span++) {
        float2 both = ((__local const float2 *)(stage->scales[span] + first_row))[QUARTER];
        rows->scales[span][0] = both.x, rows->scales[span][1] = both.y;
    }
}

// Where n is a multiple of 4, four outputs are aligned and go out as one.
INLINE void store_quads(Output output, const Totals *totals, uint first_row, uint channel, int quad) {
    if (channel >= output.n) return;
    bool whole = output.n % 4 == 0 && get_num_groups(1) == 1;
    float4 bias = whole ? *(__global const float4 *)(output.bias + channel) : (float4)0;
    UNROLL for (int i = 0; i < 2 * ROW_TILES; i++) {
        uint row = first_row + i / 2 * 8 + 2 * QUARTER + i % 2;
        float4 sums = quad_totals(&totals[i / 2], i % 2, quad) + bias;
        __global element *to = output.y + (size_t)row * output.n + channel;
        if (!whole) {
            store_output(output, row, channel, sums.x), store_output(output, row, channel + 1, sums.y);
            store_output(output, row, channel + 2, sums.z), store_output(output, row, channel + 3, sums.w);
        } else if (row < output.m) {
#if HALF
            *(__global uint2 *)to = (uint2)(pack_halves(sums.x, sums.y), pack_halves(sums.z, sums.w));
#else
            *(__global float4 *)to = sums;
#endif
        }
    }
}

MULTIPLY_KERNEL(prefill) {
    __local Stage stages[2];
    Place place = find_place(m);
    uint channel = place.channel + place.block * TILE_N, tile = readable_tile(channel, n);
    Totals totals[ROW_TILES] = {{{{0}}}};
    Packed packed;
    if (place.first_k < k) {
        start_copying_stage(&stages[0], x, x_scales, place.row, place.first_k, m, k);
        load_weights(&packed, weights, scales, zeros, tile, place.first_k, k);
    }

    for (uint at = place.first_k, stage = 0; at < k; at += place.k_stride, stage ^= 1) {
        Unpacked unpacked;
        unpack_weights(&unpacked, &packed);
        finish_copies();
        barrier(CLK_LOCAL_MEM_FENCE);  // this stage is whole, and no warp still reads the other
        if (at + place.k_stride < k) {
            start_copying_stage(&stages[stage ^ 1], x, x_scales, place.row, at + place.k_stride, m, k);
            load_weights(&packed, weights, scales, zeros, tile, at + place.k_stride, k);
        }
        UNROLL for (int i = 0; i < ROW_TILES; i++) {
            Activations rows;
            read_rows(&rows, &stages[stage], place.layer * TILE_M + 8 * i);
            multiply_rows(&totals[i], &unpacked, &rows);
        }
    }

    Output output = {y, partials, bias, m, n};
    UNROLL for (int quad = 0; quad < QUADS; quad++)
        store_quads(output, totals, place.row + place.layer * TILE_M, channel + quad_channel(quad), quad);
}

#endif
