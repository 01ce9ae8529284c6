// prefill with Hopper's wgmma, for f16 or quantized activations.
//
// Each four warps, a warpgroup, make 64 channels of the group's TILE_M rows. Weights, scales and activations come
// through a ring in local memory (stages.h). For each span of k, a warpgroup unpacks its weights, multiplies, waits,
// and applies the scales. Other warpgroups have the tensor cores while it is busy with the rest.
//
// Groups that split K each take a run of steps, and add up their sums within this launch.

#ifndef TENSOR_CORES
#define TENSOR_CORES 1
#define PREFILL 1
#define WARPGROUPS 1
#define TILE_M 64
#define TILE_N 16
#define TILE_K 128
#define BLOCKS 4
#define WG 128
#endif
#ifndef STAGES
#define STAGES 3  // steps that local memory holds
#endif

#include "wgmma.h"

#include "../shared/ring.h"

#define sum float
#define sum4 float4
#define as_sum4 as_float4
#include "../shared/split_k.h"  // SPLITS_K

#if TILE_M % 16 || TILE_N != 16 || BLOCKS % 4 || WG != 32 * BLOCKS || TILE_K % PANEL_K || SPAN % PRODUCT_K
#error unsupported: wgmma needs rows in 16s, tiles 16 wide, warps side by side in fours, and steps of 128 bytes
#endif

#define PRODUCTS (SPAN / PRODUCT_K)  // in a span
#define PRODUCTS_AT_ONCE (PRODUCTS > 1 ? 2 : 1)  // which run while the next are unpacked

INLINE void start_span(accumulator *sums, uint stage, int span) {
    uint both = load_local_short(stage + ZEROS_AT + span * GROUP_CHANNELS + LANE_CHANNEL);
    Fragment weights[PRODUCTS];
    UNROLL for (int i = 0; i < PRODUCTS; i++) weights[i] = load_fragment(stage, span * SPAN + i * PRODUCT_K);
    pin_sums(sums);
    UNROLL for (int first = 0; first < PRODUCTS; first += PRODUCTS_AT_ONCE) {
        UNROLL for (int i = first; i < first + PRODUCTS_AT_ONCE; i++) {
            pin_fragment(&weights[i]);
            unpack_fragment(&weights[i], (uint2)(both & 0xFF, both >> 8));
            pin_fragment(&weights[i]);
        }
        open_products();
        UNROLL for (int i = first; i < first + PRODUCTS_AT_ONCE; i++)
            start_product(sums, weights[i], stage, span * SPAN + i * PRODUCT_K, !INT8 || i > 0);
    }
    close_products();
}

INLINE void finish_span(accumulator *sums) {
    AWAIT_PRODUCTS(0);
    pin_sums(sums);
}

#if INT8

// Integer sums can't be rescaled, so each span's are added to the totals.
INLINE void add_span(float *totals, const int *sums, float2 scales, uint stage, int span) {
    UNROLL for (int first = 0; first < LANE_SUMS; first += 8) {
        float4 four = as_float4(load_local_quad(stage + ROW_SCALES_AT + 4 * (span * TILE_M + 2 * first + 4 * QUARTER)));
        float rows[4] = {four.x, four.y, four.z, four.w};
        UNROLL for (int i = 0; i < 8; i++) {
            float *total = totals + first + i;
            *total = fma(sums[first + i] * (i / 2 % 2 ? scales.y : scales.x), rows[i / 4 * 2 + i % 2], *total);
            asm volatile("" : "+f"(*total));  // or the compiler puts this off, and keeps every span's sums
        }
    }
}

#else

// Stands in for a smaller scale, such as 0, which can't be divided by. What it adds is far below the smallest f16.
#define SMALLEST_UNIT 0x1p-64f

// f16 sums never leave wgmma's registers. They count in units of the current span's scale, and are multiplied by
// old / new when it changes. So w - zero stays exact, with no second set of registers.
INLINE void change_units(float *sums, float2 *units, float2 scales) {
    float2 next = (float2)(fabs(scales.x) < SMALLEST_UNIT ? SMALLEST_UNIT : scales.x,
                           fabs(scales.y) < SMALLEST_UNIT ? SMALLEST_UNIT : scales.y);
    float2 ratios = *units * (float2)(reciprocal(next.x), reciprocal(next.y));
    UNROLL for (int i = 0; i < (GROUP ? LANE_SUMS : 0); i++) sums[i] *= i / 2 % 2 ? ratios.y : ratios.x;
    *units = next;
}

#endif

INLINE void store_rows(Output output, const float *totals, float2 bias, uint first_row, uint channel, bool even) {
    __global element *to = output.y + (size_t)first_row * output.n + channel;
    int rows = channel < output.n ? output.m - first_row : 0;
    UNROLL for (int j = 0; j < LANE_SUMS / 2; j++, to += (j % 2 ? 1 : 7) * output.n) {
        int i = j / 2 * 4 + j % 2;
        float2 pair = (float2)(totals[i], totals[i + 2]) + bias;
        uint halves = round_pair(pair);
        if (j / 2 * 8 + j % 2 >= rows) continue;
        if (even & HALF) *(__global uint *)to = halves;
        else if (even) *(__global float2 *)to = pair;
        else store_element(to, pair.x);
        if (!even && channel + 1 < output.n) store_element(to + 1, pair.y);
    }
}

INLINE void fill_stage(Cursor *writer, uint ring, Inputs in, Place place, uint step) {
    begin_filling(*writer);
    copy_step(ring + writer->stage * STAGE_BYTES, in, place, step * TILE_K);
    end_filling(writer);
}

MULTIPLY_KERNEL(prefill) {
    __local int is_last;
    DECLARE_LOCAL_BYTES(ring, STAGES * STAGE_BYTES + RING_BARRIER_BYTES);
    Inputs in = {x, x_scales, weights, scales, zeros, m, k, n};
    Place place = find_place(m);
    uint2 steps = own_steps(((uint)k + TILE_K - 1) / TILE_K);
    Cursor reader = open_ring(ring + STAGES * STAGE_BYTES, WG), writer = reader;
    _Pragma("unroll 1") for (uint step = steps.x; step < min(steps.x + STAGES - 1, steps.y); step++)
        fill_stage(&writer, ring, in, place, step);
    uint row = place.row + 2 * QUARTER, channel = place.channel + LANE_CHANNEL;
    prefetch_to_cache(bias + min(channel, n - 1u));
    open_counter((__global ulong *)partials);

    float totals[LANE_SUMS] = {0};
#if INT8
    int sums[LANE_SUMS] = {0};
#else
    float *sums = totals;
#endif
    float2 units = 1;
    _Pragma("unroll 1") for (uint step = steps.x; step < steps.y; step++) {
        uint stage = ring + reader.stage * STAGE_BYTES, coming = step + STAGES - 1;
        begin_reading(reader);
        UNROLL for (int span = 0; span < SPANS; span++) {
            float2 scales = as_float2(load_local_pair(stage + SCALES_AT + 4 * (span * GROUP_CHANNELS + LANE_CHANNEL)));
#if !INT8
            change_units(sums, &units, scales);
#endif
            start_span(sums, stage, span);
            if (span == SPANS - 1 && coming < steps.y) fill_stage(&writer, ring, in, place, coming);
            finish_span(sums);
#if INT8
            add_span(totals, sums, scales, stage, span);
#endif
        }
        end_reading(&reader);
    }

    float2 offsets = (float2)(bias[min(channel, n - 1u)], bias[min(channel + 1, n - 1u)]);
    UNROLL for (int i = 0; i < LANE_SUMS; i++) totals[i] *= i / 2 % 2 ? units.y : units.x;
    if (!join_splits(totals, LANE_SUMS, WG, row < m && channel < n, (__global ulong *)partials, &is_last)) return;
    Output output = {y, partials, bias, m, n};
    if (n % 2) store_rows(output, totals, offsets, row, channel, false);  // a constant gives each way its own loop
    else store_rows(output, totals, offsets, row, channel, true);
}
