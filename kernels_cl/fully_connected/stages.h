// A step of warpgroup_prefill.cl in local memory, and the copies that bring it there. A stage holds, in this order:
//
//   activations   panels of 128 bytes from each row, swizzled in pieces of 16 bytes as wgmma expects
//   weights       each block's bytes, as they are stored
//   scales        [span][channel]
//   zero points   [span][channel]
//   row scales    [span][row], for int8. Each 16 rows are in the order in which the lanes of a quad take them
//
// Whatever lies past the last row, channel or k arrives as zeros.
#pragma once

#include "lanes.h"

#ifndef WHOLE_STEPS
#define WHOLE_STEPS 0  // 1: TILE_K divides K, so no copy has to test its k
#endif

#define ACTIVATION_BYTES (INT8 ? 1 : 2)
#define PANEL_K (128 / ACTIVATION_BYTES)
#define PANEL_BYTES (128 * TILE_M)
#define BLOCK_BYTES (BLOCK_WIDTH * TILE_K / 2)

#define WEIGHTS_AT (TILE_K / PANEL_K * PANEL_BYTES)
#define SCALES_AT (WEIGHTS_AT + GROUP_CHANNELS * TILE_K / 2)
#define ZEROS_AT (SCALES_AT + 4 * SPANS * GROUP_CHANNELS)
#define ROW_SCALES_AT (ZEROS_AT + SPANS * GROUP_CHANNELS)
#define STAGE_BYTES ((ROW_SCALES_AT + INT8 * 4 * SPANS * TILE_M + 1023) / 1024 * 1024)

// The work-items take `count` pieces in turn.
#define FOR_PIECES(piece, count)                                                                   \
    UNROLL for (uint turn = 0, piece = get_local_id(0); turn < (count); turn += WG, piece += WG) \
        if (turn + WG <= (count) || piece < (count))

INLINE bool has_channel(Inputs in, uint channel) { return channel <= ((in.n - 1) | (CHANNEL_PADDING - 1)); }

INLINE bool has_k(Inputs in, uint k) { return WHOLE_STEPS | (k < in.k); }

INLINE void copy_activations(uint stage, Inputs in, uint first_row, uint at) {
    uint item = get_local_id(0), row = first_row + item / 8, to = stage + 16 * (item ^ item / 8 % 8);
    at += item % 8 * (PANEL_K / 8);
    __global const activation *from = in.x + (size_t)row * in.k + at;
    FOR_PIECES(piece, 8 * TILE_M)
        UNROLL for (int panel = 0; panel < TILE_K / PANEL_K; panel++)
            start_copying_or_zeroing(to + panel * PANEL_BYTES + 16 * turn,
                                     from + (size_t)(turn / 8) * in.k + panel * PANEL_K,
                                     row + turn / 8 < in.m && has_k(in, at + panel * PANEL_K));
}

INLINE void copy_weights(uint stage, Inputs in, uint first_channel, uint at) {
    const uint copiers = 2 * BLOCK_WIDTH;  // of a block
    uint block = get_local_id(0) / copiers, byte = get_local_id(0) % copiers * 16;
    uint channel = first_channel + block * BLOCK_WIDTH, to = stage + WEIGHTS_AT + block * BLOCK_BYTES + byte;
    __global const uchar *from = in.weights + word_offset(channel, at, in.k) + byte;
    UNROLL for (int k = 0; k < TILE_K; k += 64)
        start_copying_or_zeroing(to + k * (BLOCK_WIDTH / 2), from + k * (BLOCK_WIDTH / 2),
                                 has_channel(in, channel) && has_k(in, at + k + byte / (BLOCK_WIDTH / 2)));
}

// A piece has `width` channels of one span.
INLINE void copy_by_span(uint to, __global const void *from, uint width, Inputs in, uint first_channel, uint at) {
    FOR_PIECES(piece, SPANS * GROUP_CHANNELS / width) {
        uint channel = first_channel + piece * width % GROUP_CHANNELS, k = at + piece * width / GROUP_CHANNELS * SPAN;
        __global const char *source = (__global const char *)from + 16 / width * scale_offset(channel, k, in.k);
        start_copying_or_zeroing(to + 16 * piece, source, has_channel(in, channel) && has_k(in, GROUP ? k : 0));
    }
}

INLINE void copy_row_scales(uint stage, Inputs in, uint first_row, uint at) {
#if INT8
    FOR_PIECES(piece, SPANS * TILE_M) {
        uint row = first_row + piece % TILE_M, k = at + piece / TILE_M * SPAN;
        uint place = piece / 16 * 16 + piece % 8 / 2 * 4 + piece / 8 % 2 * 2 + piece % 2;
        start_copying_float_or_zero(stage + ROW_SCALES_AT + 4 * place,
                                    in.x_scales + (size_t)(k / DYNAMIC_GROUP) * in.m + row, row < in.m && has_k(in, k));
    }
#endif
}

INLINE void copy_step(uint stage, Inputs in, Place place, uint at) {
    copy_weights(stage, in, place.channel, at);
    copy_by_span(stage + SCALES_AT, in.scales, 4, in, place.channel, at);
    copy_by_span(stage + ZEROS_AT, in.zeros, 16, in, place.channel, at);
    copy_activations(stage, in, place.row, at);
    copy_row_scales(stage, in, place.row, at);
}
