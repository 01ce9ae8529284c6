// First launches that copy an operand into a form that the tensor cores can take at full speed. Part of tensor.h.
//
//   pad_rows        pads rows to a multiple of 16 bytes, which asynchronous copies need
//   transpose_int8  also turns int8 to lie along k, the only way that wgmma reads it
#pragma once

#ifndef X_PACKED
#define X_PACKED 0  // 1: the product reads the packed copy of x
#endif
#ifndef Y_PACKED
#define Y_PACKED 0  // 1: and that of y
#endif

#if INT8
typedef uchar element_bits;
#else
typedef ushort element_bits;
#endif

#define PIECE_ELEMENTS (16 / ELEMENT_BYTES)

INLINE uint packed_pitch(uint length) { return (length + PIECE_ELEMENTS - 1) / PIECE_ELEMENTS * PIECE_ELEMENTS; }

// Four bytes from any address, of which the first `count` elements exist. The rest are zero.
INLINE uint gather_word(__global const element *from, int count) {
    uint word = 0;
    UNROLL for (int i = 0; i < 4 / ELEMENT_BYTES; i++)
        if (i < count) word |= (uint)((__global const element_bits *)from)[i] << 8 * ELEMENT_BYTES * i;
    return word;
}

INLINE uint4 gather_piece(__global const element *from, int count) {
    const int step = 4 / ELEMENT_BYTES;
    return (uint4)(gather_word(from, count), gather_word(from + step, count - step),
                   gather_word(from + 2 * step, count - 2 * step), gather_word(from + 3 * step, count - 3 * step));
}

#if X_PACKED || Y_PACKED

// A work-item writes one piece. `rows` counts those of all the matrices.
__kernel void pad_rows(__global uint4 *restrict packed, __global const element *restrict from, long rows, int length) {
    size_t piece = get_global_id(0), across = packed_pitch(length) / PIECE_ELEMENTS, row = piece / across;
    int at = (piece - row * across) * PIECE_ELEMENTS;
    if (row < rows) packed[piece] = gather_piece(from + row * length + at, length - at);
}

#if INT8

// Each [k][lines] matrix becomes [lines][packed_pitch(k)]. A work-item turns 16 k of 4 lines, and a work-group of 256
// a square of 128, in which both its reads and its writes cover whole memory sectors.
__kernel void transpose_int8(__global uchar *restrict packed, __global const element *restrict from, int k, int lines) {
    uint across = ((uint)lines + 127) / 128, down = ((uint)k + 127) / 128;
    uint square = get_group_id(0), item = get_local_id(0);
    size_t matrix = square / across / down;
    uint line = square % across * 128 + item / 32 % 4 * 32 + item % 8 * 4;
    uint first_k = square / across % down * 128 + item / 128 * 64 + item / 8 % 4 * 16;
    if (line >= lines || first_k >= k) return;
    from += (matrix * k + first_k) * lines + line;
    uint words[16];
    UNROLL for (int i = 0; i < 16; i++, from += lines)
        words[i] = first_k + i >= k ? 0 : lines % 4 ? gather_word(from, lines - line) : *(__global const uint *)from;
    UNROLL for (int i = 0; i < 4; i++) {
        uint turned[4], both = 0x40 + 0x11 * i;
        UNROLL for (int j = 0; j < 4; j++)
            turned[j] = pick_bytes(pick_bytes(words[4 * j], words[4 * j + 1], both),
                                   pick_bytes(words[4 * j + 2], words[4 * j + 3], both), 0x5410);
        __global uchar *to = packed + (matrix * lines + line + i) * packed_pitch(k) + first_k;
        if (line + i < lines) *(__global uint4 *)to = (uint4)(turned[0], turned[1], turned[2], turned[3]);
    }
}

#endif
#endif
