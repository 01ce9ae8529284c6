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

// With TAKES_TURNS, a warpgroup waits at a barrier of its own until the one before has started a span's products.
// Otherwise they tend to multiply at the same time, and then to scale at the same time, with the tensor cores idle.
#define WARPGROUP ((uint)get_local_id(0) / 128)
#define TURN_BARRIER(warpgroup) (2 + (warpgroup) % (WG / 128))

INLINE void await_turn(void) {
    if (TAKES_TURNS) asm volatile("bar.sync %0, 256;" : : "r"(TURN_BARRIER(WARPGROUP)) : "memory");
}
INLINE void pass_turn(void) {
    if (TAKES_TURNS) asm volatile("bar.arrive %0, 256;" : : "r"(TURN_BARRIER(WARPGROUP + 1)) : "memory");
}
INLINE void open_turns(void) {
    if (WARPGROUP == WG / 128 - 1) pass_turn();
}

// Returns when this slice's products have started, and those of the slice before have finished.
INLINE void multiply_slice(Sums *sums, const Slice *slice, uint stage, int k) {
    if (k % SPAN == 0) await_turn();
    open_products();
    UNROLL for (int i = 0; i < PRODUCTS; i++)
        start_product(sums->running, slice->weights[i], stage, k + i * PRODUCT_K, !INT8 || k % SPAN || i);
    close_products();
    if ((k + SLICE_K) % SPAN == 0) pass_turn();
    if (k % SPAN) AWAIT_PRODUCTS(1);
}

// Returns the stage's address. A job's first step may not be the copy engine's.
INLINE uint await_operands(Work work, Cursor at, bool is_first) {
    if (FUSED) await_quantizing(at);
    else if (COPY_ENGINE && !is_first) await_stage(at);
    else begin_reading(at);
    return stage_of(work, at);
}

INLINE void multiply_job(float *totals, Work work, Job job, Cursor *at) {
    Sums sums = {{0}};
    Slice slices[2];
    uint stage = await_operands(work, *at, true);
    load_slice(&slices[0], stage, 0);
    unpack_slice(&slices[0]);
    begin_span(&sums, slices[0].scales, stage, 0);
    pin_sums(sums.running);
    FOR_STEPS(step, job, LAYERS) {
        Cursor current = *at;
        UNROLL for (int i = 0; i < SLICES; i++) {
            multiply_slice(&sums, &slices[i % 2], stage, i * SLICE_K);
            if (i == SLICES - 1) {  // after the last step, its first slice is unpacked again and not used
                UNROLL for (int layer = 0; layer < LAYERS; layer++) advance(at);
                if (step + LAYERS < job.end_step) stage = await_operands(work, *at, false);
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
