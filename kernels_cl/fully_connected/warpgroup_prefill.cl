// prefill with Hopper's wgmma, for f16 or quantized activations.
//
// A warp reads its own weights into registers, one step ahead, and unpacks them as in fragments.h. The group's
// activations come through ring.h. While one group unpacks and scales, another has the tensor cores.

#ifndef TENSOR_CORES
#define TENSOR_CORES 1
#define PREFILL 1
#define WARPGROUPS 1
#define TILE_M 64
#define BLOCKS 4
#define WG 128
#endif

#include "fragments.h"
#include "tensor_stores.h"

#if TILE_M % 32 || TILE_N != 32 || BLOCKS != 4 || WG != 128
#error unsupported: wgmma needs rows in 32s, tiles 32 wide, and groups of four warps side by side
#endif

#include "ring.h"
#include "wgmma.h"

#define PAIRS (LANE_CHANNELS / 2)
#define BATCHES (TILE_M / STAGE_ROWS)  // of rows, each in a stage of its own
#define TOTAL_OF(totals, pair, batch, i) \
    totals[(batch) * STAGE_ROWS / 8 + (i) / 4].sums[(i) % 2][2 * (pair) + (i) / 2 % 2]

// The assembler would move the loads down to where they are used, if they didn't stand behind a branch.
INLINE void load_next_step(Packed *packed, Inputs in, Place place, uint tile, uint at) {
    if (at + place.k_stride < in.k) load_weights(packed, in, tile, at + place.k_stride);
}

#if INT8

// Integer sums can't be rescaled, so each span's are added to the totals.
INLINE void multiply_span(Totals *totals, int *sums, const Unpacked *weights, __local const Stage *stage, int span,
                          int pair, int batch) {
    open_products();
    UNROLL for (int i = 0; i < SPAN / 32; i++) {
        int word = span * SPAN / 32 + i;
        const uint *even = weights->parts[word][2 * pair], *odd = weights->parts[word][2 * pair + 1];
        start_product(sums, even, odd, describe_rows(stage), word * PARTS, i > 0);
    }
    close_products();
    AWAIT_PRODUCTS(0);
    pin_sums(sums);
    UNROLL for (int i = 0; i < STAGE_SUMS; i++) {
        float2 rows = ((__local const float2 *)(stage->scales[span] + i / 4 * 8))[QUARTER];
        float *total = &TOTAL_OF(totals, pair, batch, i);
        *total = fma(sums[i] * weights->scales[span][2 * pair + i / 2 % 2], i % 2 ? rows.y : rows.x, *total);
        asm volatile("" : "+f"(*total));  // or the compiler puts this off, and keeps every span's sums
    }
}

INLINE void multiply_steps(Totals *totals, Packed *packed, Ring ring, Inputs in, Place place, uint tile) {
    int sums[STAGE_SUMS] = {0};
    for (uint at = place.first_k, number = 0; at < in.k; at += place.k_stride) {
        Unpacked unpacked;
        unpack_weights(&unpacked, packed);
        finish_unpacking(&unpacked);
        load_next_step(packed, in, place, tile, at);
        UNROLL for (int batch = 0; batch < BATCHES; batch++, number++) {
            __local const Stage *stage = await_stage(ring, number);
            UNROLL for (int i = 0; i < SPANS * PAIRS; i++)
                multiply_span(totals, sums, &unpacked, stage, i / PAIRS, i % PAIRS, batch);
            release_previous(ring, number);  // other warps may still be reading this one's scales
        }
    }
}

#else

// f16 sums never leave wgmma's registers. They count in units of the current span's scale, and are multiplied by
// old / new when it changes. So w - zero stays exact, with no second set of registers.
typedef struct {
    float sums[PAIRS][STAGE_SUMS];
    float units[LANE_CHANNELS];
} Running;

// Stands in for a smaller scale, such as 0, which can't be divided by. What it adds is far below the smallest f16.
#define SMALLEST_UNIT 0x1p-64f
// Words that are multiplied together, while the next are unpacked.
#define SET_WORDS (SPAN > 32 && STAGE_K > 32 ? 2 : 1)
#define STAGE_WORDS (STAGE_K / 32)

INLINE void multiply_running(Running *running, const float *factors) {
    UNROLL for (int pair = 0; pair < PAIRS; pair++) {
        pin_sums(running->sums[pair]);
        UNROLL for (int i = 0; i < STAGE_SUMS; i++) running->sums[pair][i] *= factors[2 * pair + i / 2 % 2];
        pin_sums(running->sums[pair]);
    }
}

INLINE void change_units(Running *running, const Packed *packed, int span) {
    float ratios[LANE_CHANNELS];
    UNROLL for (int channel = 0; channel < LANE_CHANNELS; channel++) {
        float scale = scale_of(packed, span, channel), unit = fabs(scale) < SMALLEST_UNIT ? SMALLEST_UNIT : scale;
        ratios[channel] = running->units[channel] * reciprocal(unit);
        running->units[channel] = unit;
    }
    if (span) AWAIT_PRODUCTS(0);
    multiply_running(running, ratios);
}

INLINE void start_set(Running *running, const Packed *packed, int first_word, ulong stage) {
    uint parts[LANE_CHANNELS][SET_WORDS * PARTS];
    UNROLL for (int channel = 0; channel < LANE_CHANNELS; channel++) {
        UNROLL for (int i = 0; i < SET_WORDS; i++)
            unpack_word(parts[channel] + i * PARTS, packed, first_word + i, channel);
        UNROLL for (int i = 0; i < SET_WORDS * PARTS; i++) asm volatile("" : "+r"(parts[channel][i]));
    }
    if (first_word * 32 % SPAN == 0) change_units(running, packed, first_word * 32 / SPAN);
    open_products();
    UNROLL for (int i = 0; i < SET_WORDS * PARTS; i += 2)
        UNROLL for (int pair = 0; pair < PAIRS; pair++)
            start_product(running->sums[pair], parts[2 * pair] + i, parts[2 * pair + 1] + i, stage,
                          first_word % STAGE_WORDS * PARTS + i, true);
    close_products();
}

INLINE void multiply_steps(Totals *totals, Packed *coming, Ring ring, Inputs in, Place place, uint tile) {
    Running running = {{{0}}, {1, 1, 1, 1}};
    uint at = place.first_k, number = 0;
    do {
        Packed packed = *coming;
        load_next_step(coming, in, place, tile, at);
        UNROLL for (int first_word = 0; first_word < WORDS; first_word += STAGE_WORDS, number++) {
            ulong stage = describe_rows(await_stage(ring, number));
            UNROLL for (int word = 0; word < STAGE_WORDS; word += SET_WORDS) {
                start_set(&running, &packed, first_word + word, stage);
                AWAIT_PRODUCTS(1);
                if (word == 0) release_previous(ring, number);
            }
        }
        AWAIT_PRODUCTS(0);  // a running product still reads its weights' registers, which the next step writes
        at += place.k_stride;
    } while (at < in.k);

    multiply_running(&running, running.units);
    UNROLL for (int i = 0; i < PAIRS * STAGE_SUMS; i++)
        TOTAL_OF(totals, i / STAGE_SUMS, 0, i % STAGE_SUMS) = running.sums[i / STAGE_SUMS][i % STAGE_SUMS];
}

#endif

MULTIPLY_KERNEL(prefill) {
    __local Slots slots __attribute__((aligned(128)));
    Inputs in = {x, x_scales, weights, scales, zeros, m, k};
    Output output = {y, partials, bias, m, n};
    Place place = find_place(m);
    uint channel = place.channel + place.block * TILE_N, tile = readable_tile(channel, n);
    Totals totals[ROW_TILES] = {{{{0}}}};
    prefetch_bias(output, channel);
    if (place.first_k < k) {
        Packed packed;
        load_weights(&packed, in, tile, place.first_k);
        multiply_steps(totals, &packed, open_ring(&slots, x, place, k), in, place, tile);
    }
    store_totals(output, totals, place.row, channel);
}
