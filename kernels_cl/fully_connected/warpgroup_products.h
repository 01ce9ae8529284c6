// How a warpgroup of warpgroup_prefill.cl multiplies one tile. It takes a slice of k at a time, and loads and unpacks
// the next slice's weights, into a second set of registers, while the products run.
#pragma once

#include "scaling.h"

#define SLICES (TILE_K / SLICE_K)
#define PRODUCTS (SLICE_K / PRODUCT_K)  // in a slice

#if SLICES % 2 || SPAN % SLICE_K || SLICE_K % PRODUCT_K
#error unsupported: a step needs an even number of slices, each of whole products and within a span
#endif

typedef struct {
    Fragment weights[PRODUCTS];
    uint zeros;
    float2 scales;
} Slice;

INLINE void load_slice(Slice *slice, uint stage, int k) {
    uint place = k / SPAN * GROUP_CHANNELS + LANE_CHANNEL;
    slice->zeros = load_local_short(stage + ZEROS_AT + place);
    UNROLL for (int i = 0; i < PRODUCTS; i++) slice->weights[i] = load_fragment(stage, k + i * PRODUCT_K);
    if (k % SPAN == 0) slice->scales = as_float2(load_local_pair(stage + SCALES_AT + 4 * place));
}

INLINE void unpack_slice(Slice *slice) {
    UNROLL for (int i = 0; i < PRODUCTS; i++) {
        unpack_fragment(&slice->weights[i], (uint2)(slice->zeros & 0xFF, slice->zeros >> 8));
        pin_fragment(&slice->weights[i]);
    }
}

// Returns when this slice's products have started, and those of the slice before have finished.
INLINE void multiply_slice(Sums *sums, const Slice *slice, uint stage, int k) {
    open_products();
    UNROLL for (int i = 0; i < PRODUCTS; i++)
        start_product(sums->running, slice->weights[i], stage, k + i * PRODUCT_K, !INT8 || k % SPAN || i);
    close_products();
    if (k % SPAN) AWAIT_PRODUCTS(1);
}

// Returns the stage's address.
INLINE uint await_operands(Work work, Cursor at) {
    if (FUSED) await_quantizing(at);
    else if (COPY_ENGINE) await_stage(at);
    else begin_reading(at);
    return stage_of(work, at);
}

INLINE void multiply_tile(float *totals, Work work, Cursor *at) {
    Sums sums = {{0}};
    Slice slices[2];
    uint stage = await_operands(work, *at);
    load_slice(&slices[0], stage, 0);
    unpack_slice(&slices[0]);
    begin_span(&sums, slices[0].scales, stage, 0);
    pin_sums(sums.running);
    FOR_STEPS(step, work, LAYERS) {
        Cursor current = *at;
        UNROLL for (int i = 0; i < SLICES; i++) {
            multiply_slice(&sums, &slices[i % 2], stage, i * SLICE_K);
            if (i == SLICES - 1) {  // after the last step, its first slice is unpacked again and not used
                UNROLL for (int layer = 0; layer < LAYERS; layer++) advance(at);
                if (step + LAYERS < work.end_step) stage = await_operands(work, *at);
            }
            Slice *next = &slices[(i + 1) % 2];
            int k = (i + 1) % SLICES * SLICE_K;
            load_slice(next, stage, k);
            unpack_slice(next);
            if (k % SPAN == 0) change_span(&sums, next->scales, stage, k / SPAN);
        }
        // A step ends with a span, so its products have finished. Freeing the stage any later starves a short ring.
        end_reading(&current);
    }
    UNROLL for (int i = 0; i < LANE_SUMS; i++) totals[i] = total_of(&sums, i);
}
