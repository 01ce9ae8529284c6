// One step of a warp on the tensor cores: loading weights, unpacking them, and multiplying 8 rows by them.
//
// The weights are mma's 16-row operand and the activations its 8-column one, so one row wastes little. A sum doesn't
// care about the order of k, nor a tile about the order of its channels. So each lane just takes whole words:
//
//   lane = 4 * octet + quarter
//   weights       LANE_CHANNELS channels, picked by `octet`; of every 32 k, the 8 picked by `quarter`
//   activations   row `octet`; the same k
//   sums          its own channels; rows 2 * quarter and 2 * quarter + 1
//
// w - zero is exact in int8 and in f16. Scales are applied in f32, after each span of k that shares them.
#pragma once

#include "lanes.h"

#define LANE_CHANNELS (TILE_N / 8)
#define QUADS (LANE_CHANNELS / 4)
#define ROW_TILES (TILE_M / 8)
#define WORDS (TILE_K / 32)  // of a channel, in a lane
// Consecutive words in a lane, so that its activations come 16 bytes at once.
#define RUN (SPAN <= 32 ? 1 : 4 / PARTS)
#define RUN_K (32 * RUN)
#define RUNS (TILE_K / RUN_K)
#define RUN_REGISTERS (RUN * PARTS)

// An int32 sum that starts from the bits of 1.5 * 2^23 reads, as a float, as that plus the sum.
#define SUM_BIAS 12582912.0f

typedef struct {
    uint words[WORDS][QUADS][4];  // one for each channel; in OpenVINO's layouts, one for each row of bytes
    float4 scales[SPANS][QUADS];
    uint zeros[SPANS][QUADS];
} Packed;

typedef struct {
    uint parts[WORDS][LANE_CHANNELS][PARTS];
    float scales[SPANS][LANE_CHANNELS];
} Unpacked;

typedef struct {
    uint parts[WORDS * PARTS];
    float scales[SPANS][2];
} Activations;

typedef struct {
    float sums[2][LANE_CHANNELS];
} Totals;

// The first of four channels, within the tile. Either way a warp's loads are as wide and as dense as they can be.
INLINE uint quad_channel(int quad) { return WORD_LAYOUT ? 32 * quad + 4 * OCTET : LANE_CHANNELS * OCTET + 4 * quad; }

INLINE void load_weights(Packed *packed, Inputs in, uint tile, uint at) {
    UNROLL for (int quad = 0; quad < QUADS; quad++) {
        uint channel = tile + quad_channel(quad);
        __global const uchar *start =
            in.weights + word_offset(channel, 8 * RUN * QUARTER, in.k) + (size_t)at * (BLOCK_WIDTH / 2);
        UNROLL for (int word = 0; word < WORDS; word++) {
            __global const uchar *from = start + (word / RUN * RUN_K + word % RUN * 8) * (BLOCK_WIDTH / 2);
#if WORD_LAYOUT
            uint4 four = PREFILL ? *(__global const uint4 *)from : stream_16_bytes(from);
            uint *to = packed->words[word][quad];
            to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
#else
            UNROLL for (int row = 0; row < 4; row++) {
#if QUADS == 1
                packed->words[word][0][row] = *(__global const uint *)(from + row * BLOCK_WIDTH);
#else
                if (quad > 0) continue;
                uint2 both = *(__global const uint2 *)(from + row * BLOCK_WIDTH);
                packed->words[word][0][row] = both.x, packed->words[word][1][row] = both.y;
#endif
            }
#endif
        }
        UNROLL for (int span = 0; span < SPANS; span++) {
            size_t group = scale_offset(channel, at + span * SPAN, in.k);
            packed->scales[span][quad] = *(__global const float4 *)(in.scales + group);
            packed->zeros[span][quad] = *(__global const uint *)(in.zeros + group);
        }
    }
}

INLINE float scale_of(const Packed *packed, int span, int channel) {
    float4 four = packed->scales[span][channel / 4];
    return channel % 4 == 0 ? four.x : channel % 4 == 1 ? four.y : channel % 4 == 2 ? four.z : four.w;
}

INLINE void unpack_word(uint *parts, const Packed *packed, int number, int channel) {
    int i = channel % 4;
    const uint *words = packed->words[number][channel / 4];
    uint zeros = packed->zeros[number * 32 / SPAN][channel / 4];
    if (SPAN == 16 && QUARTER >= 2) zeros = packed->zeros[(number * 32 + 16) / SPAN][channel / 4];
    uint zero = pick_bytes(zeros, 0, 0x4440 + i);
#if INT8
    uint pairs = i < 2 ? 0x5140 : 0x7362, halves = i % 2 ? 0x7632 : 0x5410;
    uint transposed = pick_bytes(pick_bytes(words[0], words[1], pairs), pick_bytes(words[2], words[3], pairs), halves);
    uint word = WORD_LAYOUT ? words[i] : transposed;
    parts[0] = centred_bytes(word, false, zero);
    parts[1] = centred_bytes(word, true, zero);
#else
    UNROLL for (int pair = 0; pair < 4; pair++) {
        uint source = WORD_LAYOUT ? words[i] >> pair / 2 * 8 : pick_bytes(words[pair], 0, 0x1111 * i);
        parts[pair] = centred_halves(source, WORD_LAYOUT && pair % 2, !WORD_LAYOUT || pair % 2, zero);
    }
#endif
}

INLINE void unpack_weights(Unpacked *unpacked, const Packed *packed) {
    UNROLL for (int channel = 0; channel < LANE_CHANNELS; channel++) {
        UNROLL for (int word = 0; word < WORDS; word++)
            unpack_word(unpacked->parts[word][channel], packed, word, channel);
        UNROLL for (int span = 0; span < SPANS; span++) {
            float scale = scale_of(packed, span, channel);
            // Without its last two bits, a scale times SUM_BIAS is exact.
            unpacked->scales[span][channel] = INT8 ? as_float(as_uint(scale) & ~3u) : scale;
        }
    }
}

// Keeps the compiler from putting the unpacking off until the next step's loads are under way, and waiting for those.
INLINE void finish_unpacking(Unpacked *unpacked) {
    UNROLL for (int channel = 0; channel < LANE_CHANNELS; channel++) {
        UNROLL for (int i = 0; i < WORDS * PARTS; i++)
            asm volatile("" : "+r"(unpacked->parts[i / PARTS][channel][i % PARTS]));
        UNROLL for (int span = 0; span < SPANS; span++) asm volatile("" : "+f"(unpacked->scales[span][channel]));
    }
}

#if RUN_REGISTERS == 4
typedef uint4 run_bits;
INLINE void keep_run(Activations *to, int run, uint4 bits) {
    uint *parts = to->parts + 4 * run;
    parts[0] = bits.x, parts[1] = bits.y, parts[2] = bits.z, parts[3] = bits.w;
}
#else
typedef uint2 run_bits;
INLINE void keep_run(Activations *to, int run, uint2 bits) {
    to->parts[2 * run] = bits.x, to->parts[2 * run + 1] = bits.y;
}
#endif

INLINE void multiply_rows(Totals *totals, const Unpacked *weights, const Activations *rows) {
    UNROLL for (int span = 0; span < SPANS; span++)
        UNROLL for (int channel = 0; channel < LANE_CHANNELS; channel += 2) {
            uint start = INT8 ? as_uint(SUM_BIAS) : 0, sums[4] = {start, start, start, start};
            UNROLL for (int word = span * SPAN / 32; 32 * word < (span + 1) * SPAN; word++)
                UNROLL for (int part = 0; part < PARTS; part += 2) {
                    const uint *even = weights->parts[word][channel] + part;
                    const uint *odd = weights->parts[word][channel + 1] + part;
                    const uint *values = rows->parts + word * PARTS + part;
                    // A span of 16 is in the words of two quarters, and the other two give zeros.
                    uint mask = SPAN > 16 || QUARTER / 2 == span % 2 ? ~0u : 0;
                    multiply_fragments(sums, even[0], odd[0], even[1], odd[1], values[0] & mask, values[1] & mask);
                }
            UNROLL for (int i = 0; i < 4; i++) {
                float scale = weights->scales[span][channel + i / 2], sum = as_float(sums[i]);
                float *total = &totals->sums[i % 2][channel + i / 2];
                *total = INT8 ? fma(fma(sum, scale, -SUM_BIAS * scale), rows->scales[span][i % 2], *total)
                              : fma(sum, scale, *total);
            }
        }
}
