// How warpgroup_prefill.cl applies scales to a lane's sums, in f32, where one span of k ends and the next begins.
#pragma once

#include "wgmma.h"

#if INT8

// Integer sums can't be rescaled, so each span's are added to the totals.
typedef struct {
    int running[MOST_SUMS];
    float totals[LANE_SUMS];
    float2 scales;
    uint row_scales;  // their address
} Sums;

INLINE void begin_span(Sums *sums, float2 scales, uint stage, int span) {
    sums->scales = scales;
    sums->row_scales = stage + ROW_SCALES_AT + 4 * (span * TILE_M + 4 * QUARTER);
}

INLINE void change_span(Sums *sums, float2 scales, uint stage, int span) {
    finish_products(sums->running);
    float rows[4];
    UNROLL for (int i = 0; i < LANE_SUMS; i++) {
        if (i % 8 == 0) vstore4(as_float4(load_local_quad(sums->row_scales + 8 * i)), 0, rows);
        float *total = sums->totals + i;
        *total = fma(sums->running[i] * OF_CHANNEL(sums->scales, i), rows[i / 4 % 2 * 2 + i % 2], *total);
        asm volatile("" : "+f"(*total));  // or the compiler puts this off, and keeps every span's sums
    }
    begin_span(sums, scales, stage, span);
}

INLINE float total_of(const Sums *sums, int i) { return sums->totals[i]; }

#else

// f16 sums never leave wgmma's registers. They count in units of the current span's scale, and are multiplied by
// old / new when it changes. So w - zero stays exact, with no second set of registers.
typedef struct {
    float running[MOST_SUMS];
    float2 units;
} Sums;

// Stands in for a smaller scale, such as 0, which can't be divided by. What it adds is far below the smallest f16.
#define SMALLEST_UNIT 0x1p-64f

INLINE void begin_span(Sums *sums, float2 scales, uint stage, int span) {
    sums->units = (float2)(fabs(scales.x) < SMALLEST_UNIT ? SMALLEST_UNIT : scales.x,
                           fabs(scales.y) < SMALLEST_UNIT ? SMALLEST_UNIT : scales.y);
}

INLINE void change_span(Sums *sums, float2 scales, uint stage, int span) {
    float2 old = sums->units;
    begin_span(sums, scales, stage, span);
    float2 ratios = old * (float2)(reciprocal(sums->units.x), reciprocal(sums->units.y));
    finish_products(sums->running);
    UNROLL for (int i = 0; i < (GROUP ? LANE_SUMS : 0); i++) sums->running[i] *= OF_CHANNEL(ratios, i);
    pin_sums(sums->running);
}

INLINE float total_of(const Sums *sums, int i) { return sums->running[i] * OF_CHANNEL(sums->units, i); }

#endif
