// The register tile of fully_connected.c: one span of k, for a few rows by a few vectors of channels.
//
// A lane is one channel. Its weights are unpacked in registers, once for all the tile's rows. Floats are made straight
// from any layout. The int8 dot product needs a word (8 k) in each lane, so OpenVINO's layouts are transposed first.
#pragma once

#include "layout.h"
#include "c_dot.h"  // ISA
#include "../shared/c_loops.h"

#ifndef TILE_K
#define TILE_K 32  // the most k in a step: 16, 32, 64 or 128, and a divisor of K
#endif
#ifndef TILE_M
#define TILE_M 4  // rows that share the unpacking of a word; those left over go one at a time
#endif
#ifndef BLOCKS
#define BLOCKS 2  // runs of 32 channels in a panel: 1, 2 or 4
#endif
#ifndef AHEAD
#define AHEAD 4096  // bytes by which the prefetch runs ahead in each block of the weights; 0: no prefetch
#endif

#define SPAN SPAN_WITHIN(TILE_K)
#define RUN SCALE_BLOCK
#define PANEL (BLOCKS * RUN)
#define TILE_VECTORS (ISA_IS(neon) ? 4 : 2)
#define LONE_ROW_VECTORS (ISA_IS(avx512) ? 2 : 4)
#define TRANSPOSED (DYNAMIC_GROUP && !WORD_LAYOUT)

typedef struct {
#if DYNAMIC_GROUP
    int8_t values[SPAN];
    float scale, sum;
#else
    float values[SPAN];
#endif
} Staged;

// A span's weights, from a tile's first channel on.
typedef struct {
    const uint8_t *values;  // as they are stored or, if TRANSPOSED, as words: [SPAN / 8][RUN]
    const uint8_t *ahead;   // the start of this tile's share of the bytes to prefetch
    size_t block_bytes;
    const float *scales;
    const uint8_t *zeros;
    const float *centred;  // w - zero as [SPAN][RUN], if they are unpacked already; else null
} Weights;

// Asks for as many bytes as 8 k of the tile use. A burst would stall the core, and memory serves lines fastest in
// order, so each tile's share is contiguous even where its weights are not.
INLINE void fetch_ahead(Weights w, size_t channels, size_t at) {
    size_t width = smaller(channels, BLOCK_WIDTH);
    UNROLL for (size_t block = 0; block < (AHEAD ? channels / width : 0); block++)
        prefetch(w.ahead + block * w.block_bytes + at / 2 * width, 4 * width);
}

#if DYNAMIC_GROUP

// Adds one span of `rows` rows by `vectors` vectors to `totals`. The zero points come off afterwards, as
// zero * sum(q); all of that is exact in floats.
INLINE void add_tile(int rows, int vectors, float (*totals)[PANEL], int column, const Staged *x, Weights w) {
    enum { STRETCH = 4 * DOTS_BEFORE_WIDENING < SPAN ? 4 * DOTS_BEFORE_WIDENING : SPAN };
    vi32 dots[TILE_M][LONE_ROW_VECTORS] = {0};
    _Pragma("GCC unroll 1") for (int start = 0; start < SPAN; start += STRETCH) {
        vi32 narrow[TILE_M][LONE_ROW_VECTORS] = {0};
        _Pragma("GCC unroll 4") for (int at = start; at < start + STRETCH; at += 8) {
            fetch_ahead(w, vectors * LANES, at);
            UNROLL for (int half = 0; half < 2; half++) {
                vi32 nibbles[LONE_ROW_VECTORS];
                UNROLL for (int v = 0; v < vectors; v++) {
                    vi32 word = vi_load(w.values + at * (RUN / 2) + 4 * LANES * v) ^ (int32_t)SIGN_BITS;
                    nibbles[v] = word >> 4 * half & (int32_t)LOW_NIBBLES;
                }
                UNROLL for (int row = 0; row < rows; row++)
                    UNROLL for (int v = 0; v < vectors; v++)
                        narrow[row][v] = dots_add(narrow[row][v], nibbles[v], x[row].values + at + 4 * half);
            }
        }
        UNROLL for (int row = 0; row < rows; row++)
            UNROLL for (int v = 0; v < vectors; v++) dots[row][v] += dots_widen(narrow[row][v]);
    }
    UNROLL for (int v = 0; v < vectors; v++) {
        vf32 scale = vf_load(w.scales + LANES * v), zero = -vi_to_floats(vi_load_bytes(w.zeros + LANES * v));
        UNROLL for (int row = 0; row < rows; row++) {
            float *total = &totals[row][column + LANES * v];
            vf32 dot = vf_fma(zero, vf_splat(x[row].sum), vi_to_floats(dots[row][v]));
            vf_store(total, vf_fma(dot * scale, vf_splat(x[row].scale), vf_load(total)));
        }
    }
}

#else

// For each lane, the weight that is that nibble of the word at `at`.
INLINE vi32 weights_at(Weights w, int channel, int at, int nibble) {
    const uint8_t *word = w.values + channel / BLOCK_WIDTH * w.block_bytes + word_offset(channel % BLOCK_WIDTH, at, 0);
    if (WORD_LAYOUT) return (vi_load(word) ^ (int32_t)SIGN_BITS) >> 4 * nibble & 15;
    return (vi_load_bytes(word + nibble / 2 * BLOCK_WIDTH) ^ (int32_t)(SIGN_BITS & 0xFF)) >> nibble % 2 * 4 & 15;
}

// Unpacks a vector of channels to memory, for many tiles of rows to share.
INLINE void unpack_span(float *centred, Weights w) {
    vi32 zero = vi_load_bytes(w.zeros);
    for (int at = 0; at < SPAN; at += 8) {
        fetch_ahead(w, LANES, at);
        UNROLL for (int nibble = 0; nibble < 8; nibble++)
            vf_store(centred + (at + K_OF_NIBBLE(nibble)) * RUN, vi_to_floats(weights_at(w, 0, at, nibble) - zero));
    }
}

INLINE void add_tile(int rows, int vectors, float (*totals)[PANEL], int column, const Staged *x, Weights w) {
    vf32 dots[TILE_M][LONE_ROW_VECTORS] = {0};
    vi32 zero[LONE_ROW_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++) zero[v] = vi_load_bytes(w.zeros + LANES * v);
    _Pragma("GCC unroll 1") for (int at = 0; at < SPAN; at += 8) {
        if (!w.centred) fetch_ahead(w, vectors * LANES, at);
        UNROLL for (int nibble = 0; nibble < 8; nibble++) {
            vf32 centred[LONE_ROW_VECTORS];
            UNROLL for (int v = 0; v < vectors; v++)
                centred[v] = w.centred ? vf_load(w.centred + (at + K_OF_NIBBLE(nibble)) * RUN + LANES * v)
                                       : vi_to_floats(weights_at(w, LANES * v, at, nibble) - zero[v]);
            UNROLL for (int row = 0; row < rows; row++)
                UNROLL for (int v = 0; v < vectors; v++)
                    dots[row][v] = vf_fma(centred[v], vf_splat(x[row].values[at + K_OF_NIBBLE(nibble)]), dots[row][v]);
        }
    }
    UNROLL for (int v = 0; v < vectors; v++)
        UNROLL for (int row = 0; row < rows; row++) {
            float *total = &totals[row][column + LANES * v];
            vf_store(total, vf_fma(dots[row][v], vf_load(w.scales + LANES * v), vf_load(total)));
        }
}

#endif
