// Dynamic quantization within warpgroup_prefill.cl: a warp turns a patch of a stage's f16 rows into int8.
//
// A patch is 8 rows by 128 k, of which a lane takes 32 k of one row. Every work-group that needs a row quantizes it
// again. For a small layer that costs less than another launch.
#pragma once

#include "stages.h"

#define PATCH_ROWS 8
#define PATCH_K 128

// Of two pairs of f16. NaN wins.
INLINE uint larger_magnitudes(uint a, uint b) {
    uint larger;
    asm("max.NaN.xorsign.abs.f16x2 %0, %1, %2;" : "=r"(larger) : "r"(a), "r"(b));
    return larger;
}

INLINE float largest_in_group(const uint *pairs) {
    uint largest = pairs[0];
    UNROLL for (int i = 1; i < 16; i++) largest = larger_magnitudes(largest, pairs[i]);
    UNROLL for (int lanes = 1; lanes < DYNAMIC_GROUP / 32; lanes *= 2)
        largest = larger_magnitudes(largest, exchange_in_warp(largest, PATCH_ROWS * lanes));
    return fabs(unpack_halves(larger_magnitudes(largest, largest >> 16)).x);
}

// 1 / scale as the sum of two floats. With it, two instructions give every f16 the q that rounding.h defines.
INLINE float2 long_reciprocal(float scale) {
    float high = reciprocal(scale);
    return (float2)(high, fma(-scale, high, 1) * high);
}

// Of eight activations, the four that meet a word's low nibbles, or its high ones.
INLINE uint word_of_halves(const uint *pairs, float2 inverse, bool high) {
    float quotients[4];
    UNROLL for (int i = 0; i < 4; i++) {
        int k = K_OF_BYTE(4 * high + i);
        float2 pair = unpack_halves(pairs[k / 2]);
        float value = k % 2 ? pair.y : pair.x;
        quotients[i] = fma(value, inverse.x, value * inverse.y);
    }
    return round_to_bytes(quotients);
}

INLINE void quantize_patch(uint stage, uint patch) {
    uint lane = (uint)get_local_id(0) % 32, across = TILE_K / PATCH_K;
    uint row = patch / across * PATCH_ROWS + lane % PATCH_ROWS, k = patch % across * PATCH_K + lane / PATCH_ROWS * 32;
    uint pairs[16];
    UNROLL for (int i = 0; i < 4; i++)
        vstore4(load_local_quad(stage + HALVES_AT + panel_offset(row, 2 * k + 16 * i)), i, pairs);
    float scale = scale_for(largest_in_group(pairs));
    UNROLL for (int high = 0; high < 2; high++) {
        uint words[4];
        UNROLL for (int i = 0; i < 4; i++) words[i] = word_of_halves(pairs + 4 * i, long_reciprocal(scale), high);
        store_to_local(stage + panel_offset(row, k + 16 * high), (uint4)(words[0], words[1], words[2], words[3]));
    }
    uint scale_at = stage + ROW_SCALES_AT + 4 * (k / SPAN * TILE_M + scale_place(row));
    if (k % SPAN == 0) store_local_word(scale_at, as_uint(scale));
}

// Rows past the last are left as they are, since their sums are never stored.
INLINE uint patches_in_stage(uint m) {
    return (min(m, (uint)TILE_M) + PATCH_ROWS - 1) / PATCH_ROWS * (TILE_K / PATCH_K);
}

// The warps take patches in turn, from one stage into the next. None may skip more than a lap, or it would misread
// the next mbarrier that it waits at.
INLINE void quantize_jobs(Work work, Cursor at, uint patches) {
    uint patch = ((uint)get_local_id(0) - WG - COPIERS) / 32, warps = min(QUANTIZERS / 32u, STAGES * patches);
    if (patch >= warps) return;
    FOR_JOBS(number, work) FOR_STEPS(step, job_of(work, number), 1) {
        _Pragma("unroll 1") for (; patch < patches; patch += warps) {
            await_stage(at);
            quantize_patch(stage_of(work, at), patch);
            publish_local_writes();
            Cursor quantized = as_quantizer(at);
            end_reading(&quantized);
        }
        patch -= patches;
        advance(&at);
    }
}
