// decode.cl's int8 step for a CPU. OpenCL C can't name its byte multiplies, but it multiplies vectors of
// 16-bit integers at twice the rate of floats. Each channel's word is two such lanes, which take a nibble at a time:
//
//   word        | 0 1 2 3 | 4 5 6 7 |      nibbles
//   turn j      |    j    |  j + 4  |      times a pair of activations that all channels share
//
// A lane takes 16 products of up to 15 * 127 before it is widened.
#pragma once

#include "../shared/cpu.h"
#include "words.h"

#define STRETCH 32  // k over which sums stay in 16 bits
#define PAIRS (STRETCH / 2)
#define ROWS_AT_ONCE (TILE_M < 8 / PIECES ? TILE_M : 8 / PIECES)

#if TILE_M == 1  // the unpacked weights then stay in registers
#define UNROLL_PAIRS UNROLL
#else  // more, and the compiler regroups the additions and runs out of registers
#define UNROLL_PAIRS _Pragma("unroll 2")
#endif

#if TILE_N == 4
#define PIECES 1
typedef short8 shorts;
#else
#define PIECES (TILE_N / 8)
typedef short16 shorts;
#endif

typedef union {
    uintn words;
    shorts pieces[PIECES];
} Lanes;

// The sum of each channel's two lanes. Written so, it is cheaper than with shifts.
INLINE intn widened(Lanes lanes) {
#if TILE_N == 4
    int8 both = convert_int8(lanes.pieces[0]);
    return both.even + both.odd;
#elif TILE_N == 8
    int16 both = convert_int16(lanes.pieces[0]);
    return both.even + both.odd;
#else
    int16 low = convert_int16(lanes.pieces[0]), high = convert_int16(lanes.pieces[1]);
    return (int16)(low.even + low.odd, high.even + high.odd);
#endif
}

// Both operands have their pairs in this order: turns 0 and 1 of each word, then turns 2 and 3 of each. That is how
// the even and the odd bytes of the staged activations lie.
INLINE void unpack_stretch(Lanes *centred, __global const uchar *weights, __global const uchar *ahead, Lanes zero) {
    UNROLL for (int word = 0; word < STRETCH / 8; word++, weights += 4 * BLOCK_WIDTH) {
        fetch_line(ahead + word * 4 * TILE_N);
        Lanes nibbles = {load_words(weights)};
        UNROLL for (int turn = 0; turn < 4; turn++)
            UNROLL for (int i = 0; i < PIECES; i++)
                centred[turn / 2 * (PAIRS / 2) + 2 * word + turn % 2].pieces[i] =
                    (nibbles.pieces[i] >> 4 * turn & (short)15) - zero.pieces[i];
    }
}

INLINE void add_stretch(intn *dots, const Lanes *centred, const uint *pairs) {
    Lanes sums[ROWS_AT_ONCE];
    UNROLL for (int row = 0; row < ROWS_AT_ONCE; row++) sums[row].words = 0;
    UNROLL_PAIRS for (int pair = 0; pair < PAIRS; pair++)
        UNROLL for (int row = 0; row < ROWS_AT_ONCE; row++) {
            Lanes shared = {(uintn)pairs[row * (TILE_K / 2) + pair]};
            UNROLL for (int i = 0; i < PIECES; i++) sums[row].pieces[i] += centred[pair].pieces[i] * shared.pieces[i];
        }
    UNROLL for (int row = 0; row < ROWS_AT_ONCE; row++) dots[row] += widened(sums[row]);
}

INLINE void add_step_in_shorts(floatn *totals, __global const uchar *weights, uint channel, uint first_k, uint k,
                               floatn scale, uintn zero, __global const activation **rows, const float *row_scales,
                               uint rows_left) {
    // Groups run in order, and several read each line of a block. Each fetches its share of the next block.
    __global const uchar *ahead = weights + (size_t)(channel + BLOCK_WIDTH) * (k / 2) + first_k * (TILE_N / 2);
    weights += word_offset(channel, first_k, k);
    Lanes centred[TILE_K / 2], zeros = {zero | zero << 16};
    _Pragma("unroll 1") for (uint first = 0; first < min((uint)TILE_M, rows_left); first += ROWS_AT_ONCE) {
        uint pairs[ROWS_AT_ONCE * TILE_K / 2];
        intn dots[ROWS_AT_ONCE];
        UNROLL for (int row = 0; row < ROWS_AT_ONCE; row++) {
            dots[row] = 0;
            UNROLL for (int i = 0; i < TILE_K / STRETCH; i++) {
                short16 bytes = ((__global const short16 *)rows[first + row])[i];
                vstore8(as_uint8(bytes << 8 >> 8), 2 * i, pairs + row * (TILE_K / 2));
                vstore8(as_uint8(bytes >> 8), 2 * i + 1, pairs + row * (TILE_K / 2));
            }
        }
        _Pragma("unroll 1") for (int pair = 0; pair < TILE_K / 2; pair += PAIRS) {
            if (first == 0) unpack_stretch(centred + pair, weights + pair * BLOCK_WIDTH, ahead + pair * TILE_N, zeros);
            add_stretch(dots, centred + pair, pairs + pair);
        }
        UNROLL for (int row = 0; row < ROWS_AT_ONCE; row++)
            totals[first + row] += convert_floatn(dots[row]) * scale * row_scales[first + row];
    }
}
