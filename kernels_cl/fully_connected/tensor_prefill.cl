// prefill on NVIDIA's tensor cores, for f16 or quantized activations. fragments.h has the arithmetic.
//
// A warp reads its own weights into registers, one step ahead. The group's activations pass through two stages
// in local memory: the next step's are copied while it multiplies.

#ifndef TENSOR_CORES
#define TENSOR_CORES 1
#endif
#ifndef PREFILL
#define PREFILL 1
#endif

#include "fragments.h"
#include "tensor_stores.h"

#define RUN_PIECES RUN_REGISTERS  // of 16 bytes, in one row
#define ROW_PIECES (RUNS * RUN_PIECES)

typedef struct {
    uint4 pieces[2][GROUP_ROWS][ROW_PIECES];
    float scales[2][SPANS][GROUP_ROWS];
} Stages;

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

// Rows past the last are left as they are: nothing that depends on them is stored.
INLINE void start_copying_stage(__local Stages *stages, uint stage, Inputs in, uint first_row, uint at) {
    uint rows = min((uint)GROUP_ROWS, in.m - first_row), k = in.k, item = get_local_id(0);
    uint own_row = item / ROW_PIECES, piece = item % ROW_PIECES;
    __global const activation *from = in.x + (size_t)(first_row + own_row) * k + at + piece * (TILE_K / ROW_PIECES);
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
                start_copying_float(&stages->scales[stage][span][row], in.x_scales + group * in.m + first_row + row);
        }
#endif
}

MULTIPLY_KERNEL(prefill) {
    __local Stages stages;
    Inputs in = {x, x_scales, weights, scales, zeros, m, k, n};
    Place place = find_place(m);
    uint channel = place.channel + place.block * TILE_N, tile = readable_tile(channel, n);
    uint own_rows = LAYERS > 1 ? place.layer * TILE_M : 0;
    Totals totals[ROW_TILES] = {{{{0}}}};
    Packed packed;
    if (place.first_k < k) {
        load_weights(&packed, in, tile, place.first_k);
        start_copying_stage(&stages, 0, in, place.row, place.first_k);
    }

    for (uint at = place.first_k, stage = 0; at < k; at += place.k_stride, stage ^= 1) {
        Unpacked unpacked;
        unpack_weights(&unpacked, &packed);
        finish_unpacking(&unpacked);
        uint next = at + place.k_stride;
        load_weights(&packed, in, tile, next < k ? next : at);  // the assembler spreads these among the products
        finish_copies();
        barrier(CLK_LOCAL_MEM_FENCE);  // this stage is whole, and no warp still reads the other
        if (next < k) start_copying_stage(&stages, stage ^ 1, in, place.row, next);
        multiply_stage(totals, &unpacked, stages.pieces[stage][own_rows], stages.scales[stage][0] + own_rows);
    }

    Output output = {y, partials, bias, m, n};
    store_totals(output, totals, place.row + own_rows, channel);
}
