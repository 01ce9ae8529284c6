// prefill on NVIDIA's tensor cores, for f16 or quantized activations. fragments.h has the arithmetic.
//
// A warp reads its own weights into registers, one step ahead. The group's activations pass through two stages
// in local memory: the next step's are copied while it multiplies. With WARPGROUPS, warpgroups.h multiplies.

#ifndef TENSOR_CORES
#define TENSOR_CORES 1
#endif
#ifndef PREFILL
#define PREFILL 1
#endif

#include "fragments.h"

#define RUN_PIECES RUN_REGISTERS  // of 16 bytes, in one row
#define ROW_PIECES (RUNS * RUN_PIECES)

typedef struct {
    uint4 pieces[2][GROUP_ROWS][ROW_PIECES];
    float scales[2][SPANS][GROUP_ROWS];
} Stages;

#if WARPGROUPS

#include "warpgroups.h"

#else

// Neighbouring rows keep a run in different places, so that reading it from all of them meets no bank twice.
INLINE uint place_of_piece(uint piece, uint row) { return piece ^ row % min((uint)RUNS, 8u / RUN_PIECES) * RUN_PIECES; }

INLINE void multiply_stage(Totals *totals, const Unpacked *weights, __local const uint4 *pieces,
                           __local const float *row_scales) {
    UNROLL for (int i = 0; i < ROW_TILES; i++) {
        Activations rows;
        __local const uint4 *row = pieces + (8 * i + OCTET) * ROW_PIECES;
        UNROLL for (int run = 0; run < RUNS; run++)
            keep_run(&rows, run, ((__local const run_bits *)(row + place_of_piece(run * RUN_PIECES, OCTET)))[QUARTER]);
        UNROLL for (int span = 0; span < (INT8 ? SPANS : 0); span++) {
            float2 both = ((__local const float2 *)(row_scales + span * GROUP_ROWS + 8 * i))[QUARTER];
            rows.scales[span][0] = both.x, rows.scales[span][1] = both.y;
        }
        multiply_rows(&totals[i], weights, &rows);
    }
}

#endif

// Rows past the last are left as they are: nothing that depends on them is stored.
INLINE void start_copying_stage(__local Stages *stages, uint stage, __global const activation *x,
                                __global const float *x_scales, uint first_row, uint at, uint m, uint k) {
    uint rows = min((uint)GROUP_ROWS, m - first_row), item = get_local_id(0);
    uint own_row = item / ROW_PIECES, piece = item % ROW_PIECES;
    __global const activation *from = x + (size_t)(first_row + own_row) * k + at + piece * (TILE_K / ROW_PIECES);
    UNROLL for (uint turn = 0; turn < GROUP_ROWS; turn += WG / ROW_PIECES) {
        uint row = turn + own_row;
        if (row < rows)
            start_copying_16_bytes(&stages->pieces[stage][row][place_of_piece(piece, row)], from + (size_t)turn * k);
    }
#if INT8
    UNROLL for (uint turn = 0; turn < GROUP_ROWS; turn += WG)
        UNROLL for (int span = 0; span < SPANS; span++) {
            size_t group = (at + span * SPAN) / DYNAMIC_GROUP;
            uint row = turn + item;
            if (row < rows)
                start_copying_float(&stages->scales[stage][span][row], x_scales + group * m + first_row + row);
        }
#endif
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
    __local Stages stages __attribute__((aligned(1024)));
    Place place = find_place(m);
    uint channel = place.channel + place.block * TILE_N, tile = readable_tile(channel, n);
    uint own_rows = LAYERS > 1 ? place.layer * TILE_M : 0;
    Totals totals[ROW_TILES] = {{{{0}}}};
    Packed packed;
    if (place.first_k < k) {
        load_weights(&packed, weights, scales, zeros, tile, place.first_k, k);
        start_copying_stage(&stages, 0, x, x_scales, place.row, place.first_k, m, k);
    }

    for (uint at = place.first_k, stage = 0; at < k; at += place.k_stride, stage ^= 1) {
        Unpacked unpacked;
        unpack_weights(&unpacked, &packed);
        finish_unpacking(&unpacked);
        // The assembler moves these loads down among the products. That suits mma, but would put them after all of
        // wgmma's, so there they stand behind the branch.
        uint next = at + place.k_stride;
        if (!WARPGROUPS) load_weights(&packed, weights, scales, zeros, tile, next < k ? next : at, k);
        finish_copies();
        barrier(CLK_LOCAL_MEM_FENCE);  // this stage is whole, and no warp still reads the other
        if (next < k) {
#if WARPGROUPS
            load_weights(&packed, weights, scales, zeros, tile, next, k);
            if (AHEAD) prefetch_weights(weights, scales, zeros, tile, at + AHEAD * place.k_stride, k);
#endif
            start_copying_stage(&stages, stage ^ 1, x, x_scales, place.row, next, m, k);
        }
        multiply_stage(totals, &unpacked, stages.pieces[stage][own_rows], stages.scales[stage][0] + own_rows);
    }

    Output output = {y, partials, bias, m, n};
    UNROLL for (int quad = 0; quad < QUADS; quad++)
        store_quads(output, totals, place.row + own_rows, channel + quad_channel(quad), quad);
}
