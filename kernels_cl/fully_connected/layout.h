// Where the weights, scales and zero points lie. The OpenCL and the C kernels share this file.
//
// Channels (outputs) come in blocks of BLOCK_WIDTH. A block holds all its k before the next block starts, and
// every kernel takes 8 k of a channel at a time, as one 32-bit word:
//
//   OpenVINO's layouts, a byte to a channel        ours, a word to a channel
//
//             channel 0   1   2  ...                         channel 0         1        ...
//   k 0, 1        byte  byte  byte                 k 0..7    0 2 4 6 1 3 5 7   0 2 4 6 1 3 5 7
//   k 2, 3        byte  byte  byte                 k 8..15   (k of each nibble, lowest first)
//
// So a word takes four rows of bytes there and one load here. Our nibble order lets one mask cut out two
// neighbouring k as an f16 pair.
//
// Scales (f32) and zero points (bytes) are [channel / 32][group][channel % 32]. For i4, a nibble's top bit is
// flipped on reading and the zero points come with 8 added, so all arithmetic sees unsigned nibbles.
// Channels are padded to a multiple of 64, and k to a multiple of 32.
#pragma once

#ifndef BLOCK_WIDTH
#define BLOCK_WIDTH 64  // channels in a block: 16, 32 or 64
#endif
#ifndef WORD_LAYOUT
#define WORD_LAYOUT 0  // 1: our layout, whose blocks are 32 wide
#endif
#ifndef SIGNED
#define SIGNED 0  // 1: the weights are i4
#endif
#ifndef GROUP
#define GROUP 128  // consecutive k that share a scale and a zero point; 0: all of a channel
#endif
#ifndef DYNAMIC_GROUP
#define DYNAMIC_GROUP 0  // consecutive activations that share an int8 scale; 0: they stay floats
#endif

#define CHANNEL_PADDING 64
#define SCALE_BLOCK 32
#define SIGN_BITS (SIGNED ? 0x88888888u : 0u)
#define LOW_NIBBLES 0x0F0F0F0Fu
#define SMALLEST_RANGE 0.001f
#define INT8_RANGE 127.0f

#define K_OF_NIBBLE(nibble) (WORD_LAYOUT ? (nibble) % 4 * 2 + (nibble) / 4 : (nibble))
// Quantized activations are stored to match a word's four low nibbles, then its four high ones.
#define K_OF_BYTE(byte) K_OF_NIBBLE((byte) % 4 * 2 + (byte) / 4)

// The longest run of k, up to `most`, over which no scale and no zero point changes.
#define UNIFORM_OVER(count) (GROUP % (count) == 0 && DYNAMIC_GROUP % (count) == 0)
#define SPAN_OF(count, most) ((most) >= (count) && UNIFORM_OVER(count))
#define SPAN_WITHIN(most) (SPAN_OF(128, most) ? 128 : SPAN_OF(64, most) ? 64 : SPAN_OF(32, most) ? 32 : 16)

// In bytes. `at` is a multiple of 8.
static inline size_t word_offset(unsigned channel, unsigned at, unsigned k) {
    size_t block = (size_t)(channel / BLOCK_WIDTH) * (k / 2) * BLOCK_WIDTH;
    return block + channel % BLOCK_WIDTH * (WORD_LAYOUT ? 4 : 1) + (size_t)at * (BLOCK_WIDTH / 2);
}

static inline size_t scale_offset(unsigned channel, unsigned at, unsigned k) {
#if GROUP
    size_t block = (size_t)(channel / SCALE_BLOCK) * (k / GROUP) * SCALE_BLOCK;
    return block + channel % SCALE_BLOCK + at / GROUP * SCALE_BLOCK;
#else
    return channel;
#endif
}
