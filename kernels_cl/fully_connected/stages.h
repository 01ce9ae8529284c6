// A step of warpgroup_prefill.cl in local memory, and the copies that bring it there. A stage holds, in this order:
//
//   activations   panels of 128 bytes from each row, swizzled in pieces of 16 bytes as wgmma expects
//   f16 rows      with FUSED, the activations before they are quantized, in panels too
//   weights       each block's bytes, as they are stored but for a swizzle
//   scales        [span][channel]
//   zero points   [span][channel]
//   row scales    [span][row], for int8, in the order of scale_place
//
// Whatever lies past the last row, channel or k arrives as zeros.
#pragma once

#include "roles.h"
#include "rounding.h"

#ifndef WHOLE_STEPS
#define WHOLE_STEPS 0  // 1: TILE_K divides K, so no copy has to test its k
#endif

#define OPERAND_BYTES (INT8 ? 1 : 2)
#define PANEL_K (INT8 && !FUSED ? 128 : 64)  // as the activations are copied
#define PANEL_BYTES (128 * TILE_M)
#define BLOCK_BYTES (BLOCK_WIDTH * TILE_K / 2)
#define WORD_ROW_BYTES (4 * BLOCK_WIDTH)  // 8 k of a block

#define HALVES_AT (TILE_M * TILE_K * OPERAND_BYTES)
#define WEIGHTS_AT (HALVES_AT + FUSED * 2 * TILE_M * TILE_K)
#define SCALES_AT (WEIGHTS_AT + GROUP_CHANNELS * TILE_K / 2)
#define ZEROS_AT (SCALES_AT + 4 * SPANS * GROUP_CHANNELS)
#define ROW_SCALES_AT (ZEROS_AT + SPANS * GROUP_CHANNELS)
#define STAGE_BYTES ((ROW_SCALES_AT + INT8 * 4 * SPANS * TILE_M + 1023) / 1024 * 1024)

INLINE uint stage_of(Work work, Cursor at) { return work.ring + at.stage * STAGE_BYTES; }

INLINE uint panel_offset(uint row, uint byte) {
    return byte / 128 * PANEL_BYTES + 128 * row + (byte % 128 ^ row % 8 * 16);
}

// In int8, a quad's lanes read the same channels at four k, which would otherwise share their banks.
INLINE uint swizzled(uint byte) { return INT8 ? byte ^ byte / WORD_ROW_BYTES % 4 * (WORD_LAYOUT ? 32 : 16) : byte; }

// The copiers take `count` pieces in turn.
#define FOR_PIECES(piece, count)                                                                  \
    UNROLL for (uint turn = 0, piece = COPIER; turn < (count); turn += COPIERS, piece += COPIERS) \
        if (turn + COPIERS <= (count) || piece < (count))

INLINE bool has_channel(Inputs in, uint channel) { return channel <= ((in.n - 1) | (CHANNEL_PADDING - 1)); }

INLINE bool has_k(Inputs in, uint k) { return WHOLE_STEPS | (k < in.k); }

INLINE void copy_activations(uint stage, Inputs in, uint first_row, uint at) {
    uint copier = COPIER;
    if (COPY_ENGINE) asm volatile("" : "+r"(copier));  // this runs once, so its addresses should keep no registers
    uint row = first_row + copier / 8, to = stage + FUSED * HALVES_AT + panel_offset(copier / 8, copier % 8 * 16);
    at += copier % 8 * (PANEL_K / 8);
    __global const activation *from = in.x + (size_t)row * in.k + at;
    int rows = in.m - row;
    UNROLL for (int down = 0; down < TILE_M; down += COPIERS / 8, from += (size_t)in.k * (COPIERS / 8)) {
        asm volatile("" : "+l"(from));  // or the compiler keeps a pointer for each row, and copiers have few registers
        UNROLL for (int panel = 0; panel < TILE_K / PANEL_K; panel++)
            start_copying_or_zeroing(to + panel_offset(down, 128 * panel), from + panel * PANEL_K,
                                     down < rows && has_k(in, at + panel * PANEL_K));
    }
}

INLINE Boxes activation_boxes(Inputs in) {
    return (Boxes){in.x, in.k, in.m, 1, (ulong)in.k * OPERAND_BYTES, OPERAND_BYTES, PANEL_K, TILE_M, true};
}

// One work-item has the copy engine do the work of copy_activations.
INLINE void load_activations(uint stage, Cursor writer, __global const TensorMap *map, uint first_row, uint at) {
    expect_bytes(writer, TILE_K / PANEL_K * PANEL_BYTES);
    UNROLL for (int panel = 0; panel < TILE_K / PANEL_K; panel++)
        load_box(stage + panel * PANEL_BYTES, map, (Corner){at + panel * PANEL_K, first_row}, full_barrier(writer));
}

// A turn of the copiers brings 64 k of 64 channels.
INLINE void copy_weights(uint stage, Inputs in, uint first_channel, uint at) {
    const uint copiers = 2 * BLOCK_WIDTH;  // of a block
    uint block = COPIER / copiers, byte = COPIER % copiers * 16;
    uint to = stage + WEIGHTS_AT + block * BLOCK_BYTES + swizzled(byte);
    __global const uchar *from = in.weights + word_offset(first_channel + block * BLOCK_WIDTH, at, in.k) + byte;
    UNROLL for (int channel = 0; channel < GROUP_CHANNELS; channel += 64, from += (size_t)in.k * (64 / 2))
        UNROLL for (int k = 0; k < TILE_K; k += 64)
            start_copying_or_zeroing(to + channel * (TILE_K / 2) + k * (BLOCK_WIDTH / 2), from + k * (BLOCK_WIDTH / 2),
                                     first_channel + channel < in.n && has_k(in, at + k + byte / (BLOCK_WIDTH / 2)));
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
#if INT8 && !FUSED
    FOR_PIECES(piece, SPANS * TILE_M / 4) {
        uint place = first_row + 4 * piece % TILE_M, k = at + 4 * piece / TILE_M * SPAN, rows = SCALED_ROWS(in.m);
        __global const float *from = in.x_scales + (size_t)(k / DYNAMIC_GROUP) * rows + place;
        start_copying_or_zeroing(stage + ROW_SCALES_AT + 16 * piece, from, place < rows && has_k(in, k));
    }
#endif
}

INLINE void copy_step(uint stage, Inputs in, Origin origin, uint at, bool by_engine) {
    copy_weights(stage, in, origin.channel, at);
    copy_by_span(stage + SCALES_AT, in.scales, 4, in, origin.channel, at);
    copy_by_span(stage + ZEROS_AT, in.zeros, 16, in, origin.channel, at);
    if (!by_engine) copy_activations(stage, in, origin.row, at);
    copy_row_scales(stage, in, origin.row, at);
}

// With COPY_ENGINE, the last warp makes the group's `map`, by way of local memory at `draft`. That and the engine's
// first box take a microsecond, so the group's first step does without it.
INLINE void copy_jobs(Work work, Cursor at, Inputs in, __global TensorMap *map, uint draft) {
    bool drives_engine = COPY_ENGINE && same_in_warp(COPIER / 32) == COPIERS / 32 - 1, has_begun = false;
    FOR_JOBS(number, work) {
        Job job = job_of(work, number);
        Origin origin = origin_of(work, job);
        FOR_STEPS(step, job, 1) {
            if (has_begun) begin_filling(at);
            if (has_begun && drives_engine && is_elected())
                load_activations(stage_of(work, at), at, map, origin.row, step * TILE_K);
            copy_step(stage_of(work, at), in, origin, step * TILE_K, COPY_ENGINE && has_begun);
            if (!has_begun) await_ring();
            if (!has_begun && drives_engine && is_elected()) expect_bytes(at, 0);
            end_filling(&at);
            if (!has_begun && drives_engine) make_tensor_map(map, draft, activation_boxes(in));
            has_begun = true;
        }
    }
    if (!has_begun) await_ring();
    finish_copies();
}
