// The portable kernel for many rows. At each step a group unpacks a tile of weights into local memory, once for all
// its rows, and copies a tile of activations beside it. Each work-item then multiplies TILE_M rows by TILE_N channels.
//
//   weight_tile[term][channel]   activation_tile[term][row]
//
// A term is four int8 in a word, or one float. Float weights are scaled as they are unpacked; integer sums are
// scaled after each step. A group may be narrower or wider than the layout's blocks.

#include "words.h"

#if INT8
typedef uint term;
#define TERMS_PER_WORD 2
#else
typedef float term;
#define TERMS_PER_WORD 8
#endif

#define WORDS (TILE_K / 8)
#define TERMS (WORDS * TERMS_PER_WORD)

INLINE void unpack_words(__local term *to, uintn words, uintn zero, __global const float *scale) {
#if INT8
    vstoren(CENTRED_BYTES(words, zero), 0, to);
    vstoren(CENTRED_BYTES(words >> 4, zero), 0, to + GROUP_CHANNELS);
#else
    UNROLL for (int nibble = 0; nibble < 8; nibble++)
        vstoren(centred_floats(words, nibble, zero) * load_floats(scale), 0, to + K_OF_NIBBLE(nibble) * GROUP_CHANNELS);
#endif
}

INLINE void copy_activations(__local term *to, __global const activation *from) {
    term terms[TERMS_PER_WORD];
#if INT8
    vstore2(*(__global const uint2 *)from, 0, terms);
#else
    load_activations(terms, from);
#endif
    UNROLL for (int i = 0; i < TERMS_PER_WORD; i++) to[i * GROUP_ROWS] = terms[i];
}

MULTIPLY_KERNEL(prefill) {
    __local term weight_tile[TERMS][GROUP_CHANNELS] __attribute__((aligned(16)));
    __local term activation_tile[TERMS][GROUP_ROWS] __attribute__((aligned(16)));
    Place place = find_place(m);
    uint first_row = place.layer * TILE_M, first_channel = place.block * TILE_N;
    float totals[TILE_M][TILE_N] = {{0}};

    for (uint at = place.first_k; at < k; at += place.k_stride) {
        for (uint piece = get_local_id(0); piece < WORDS * BLOCKS; piece += WG) {
            uint word = piece / BLOCKS, within = piece % BLOCKS * TILE_N;
            uint channel = readable_tile(place.channel + within, n);
            size_t group = scale_offset(channel, at, k);
            uintn words = load_words(weights + word_offset(channel, at + 8 * word, k));
            unpack_words(&weight_tile[word * TERMS_PER_WORD][within], words, load_bytes(zeros + group), scales + group);
        }
        for (uint piece = get_local_id(0); piece < WORDS * GROUP_ROWS; piece += WG) {
            uint word = piece / GROUP_ROWS, row = piece % GROUP_ROWS;
            size_t start = (size_t)readable_row(place.row + row, m) * k + at + 8 * word;
            copy_activations(&activation_tile[word * TERMS_PER_WORD][row], x + start);
        }
        barrier(CLK_LOCAL_MEM_FENCE);

#if INT8
        int dots[TILE_M][TILE_N] = {{0}};
#endif
        _Pragma("unroll 4") for (int t = 0; t < TERMS; t++)
            UNROLL for (int row = 0; row < TILE_M; row++)
                UNROLL for (int i = 0; i < TILE_N; i++) {
                    term weight = weight_tile[t][first_channel + i], value = activation_tile[t][first_row + row];
#if INT8
                    dots[row][i] = dot_bytes(weight, value, dots[row][i]);
#else
                    totals[row][i] += weight * value;
#endif
                }
#if INT8
        __global const float *scale = scales + scale_offset(readable_tile(place.channel + first_channel, n), at, k);
        UNROLL for (int row = 0; row < TILE_M; row++) {
            float row_scale = x_scales[(size_t)(at / DYNAMIC_GROUP) * m + readable_row(place.row + first_row + row, m)];
            UNROLL for (int i = 0; i < TILE_N; i++) totals[row][i] += dots[row][i] * scale[i] * row_scale;
        }
#endif
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    Output output = {y, partials, bias, m, n};
    UNROLL for (int row = 0; row < TILE_M; row++)
        UNROLL for (int i = 0; i < TILE_N; i++)
            store_output(output, place.row + first_row + row, place.channel + first_channel + i, totals[row][i]);
}
