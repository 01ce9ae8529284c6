// First launches that copy an operand into a form that hopper.h or mma.h can take at full speed.
//
//   pad_rows        pads rows to a multiple of 16 bytes, which asynchronous copies need, and long ones to whole
//                   cache lines, which halves the copy engine's requests
//   transpose_int8  also turns int8 to lie along k, the only way that wgmma reads it
//   transpose_f32   also turns f32 to lie across k, which hopper_fma.h multiplies fastest
#pragma once

#ifndef X_PACKED
#define X_PACKED 0  // 1: the product reads the packed copy of x
#endif
#ifndef Y_PACKED
#define Y_PACKED 0  // 1: and that of y
#endif

#define PIECE_ELEMENTS (16 / ELEMENT_BYTES)
#define LINE_ELEMENTS (128 / ELEMENT_BYTES)

INLINE uint packed_pitch(uint length) {
    uint unit = length > LINE_ELEMENTS ? LINE_ELEMENTS : PIECE_ELEMENTS;
    return (length + unit - 1) & -unit;
}

// Reads `words` words from any address, by way of the aligned words that they overlap. Only the first `count` elements
// exist, and the rest are zero.
INLINE void gather_words(uint *to, int words, __global const element *from, int count) {
    int bytes = clamp(count, 0, PIECE_ELEMENTS) * ELEMENT_BYTES, skipped = (size_t)from % 4;
    __global const uint *aligned = (__global const uint *)((__global const char *)from - skipped);
    uint low = load_word_or_zero(aligned, bytes > 0);
    UNROLL for (int i = 0; i < words; i++) {
        uint high = load_word_or_zero(aligned + i + 1, skipped + bytes > 4 * (i + 1));
        to[i] = lowest_bytes(pick_bytes(low, high, 0x3210 + 0x1111 * skipped), max(bytes - 4 * i, 0));
        low = high;
    }
}

INLINE uint4 gather_piece(__global const element *from, int count) {
    uint words[4];
    gather_words(words, 4, from, count);
    return (uint4)(words[0], words[1], words[2], words[3]);
}

#if X_PACKED || Y_PACKED

// A work-item writes one piece. `rows` counts those of all the matrices.
__kernel void pad_rows(__global uint4 *restrict packed, __global const element *restrict from, long rows, int length) {
    size_t piece = get_global_id(0), across = packed_pitch(length) / PIECE_ELEMENTS, row = piece / across;
    int at = (piece - row * across) * PIECE_ELEMENTS;
    if (row < rows) packed[piece] = gather_piece(from + row * length + at, length - at);
}

// A work-group of the transposes takes one square of a stack of matrices, which are stored as [rows][columns].
typedef struct {
    size_t matrix;
    uint row, column;
} Square;

INLINE Square own_square(uint side, uint rows, uint columns) {
    uint across = (columns + side - 1) / side, down = (rows + side - 1) / side, square = get_group_id(0);
    return (Square){square / across / down, square / across % down * side, square % across * side};
}

#if INT8

// Each [k][lines] matrix becomes [lines][packed_pitch(k)]. A work-item turns 16 k of 4 lines, and a work-group of 256
// a square of 128, in which both its reads and its writes cover whole memory sectors.
__kernel void transpose_int8(__global uchar *restrict packed, __global const element *restrict from, int k, int lines) {
    Square square = own_square(128, k, lines);
    uint item = get_local_id(0);
    uint line = square.column + item / 32 % 4 * 32 + item % 8 * 4;
    uint first_k = square.row + item / 128 * 64 + item / 8 % 4 * 16;
    if (line >= lines || first_k >= k) return;
    from += (square.matrix * k + first_k) * lines + line;
    uint words[16];
    UNROLL for (int i = 0; i < 16; i++, from += lines)
        gather_words(words + i, 1, from, first_k + i < k ? min(lines - line, 4u) : 0);
    UNROLL for (int i = 0; i < 4; i++) {
        uint turned[4], both = 0x40 + 0x11 * i;
        UNROLL for (int j = 0; j < 4; j++)
            turned[j] = pick_bytes(pick_bytes(words[4 * j], words[4 * j + 1], both),
                                   pick_bytes(words[4 * j + 2], words[4 * j + 3], both), 0x5410);
        __global uchar *to = packed + (square.matrix * lines + line + i) * packed_pitch(k) + first_k;
        if (line + i < lines) *(__global uint4 *)to = (uint4)(turned[0], turned[1], turned[2], turned[3]);
    }
}

#elif ELEMENT_BYTES == 4

// Each [lines][k] matrix becomes [k][packed_pitch(lines)]. A work-item turns a square of 4, and a work-group of 256 one
// of 64.
__kernel void transpose_f32(__global float *restrict packed, __global const float *restrict from, int k, int lines) {
    Square square = own_square(64, lines, k);
    uint item = get_local_id(0);
    uint first_k = square.column + item / 32 % 2 * 32 + item % 8 * 4;
    uint line = square.row + item / 64 * 16 + item / 8 % 4 * 4;
    if (line >= lines || first_k >= k) return;
    float values[4][4];
    UNROLL for (uint i = 0; i < 4; i++)
        UNROLL for (uint j = 0; j < 4; j++)
            values[j][i] = from[(square.matrix * lines + min(line + i, lines - 1u)) * k + min(first_k + j, k - 1u)];
    UNROLL for (uint j = 0; j < 4; j++) {
        __global float *to = packed + (square.matrix * k + first_k + j) * packed_pitch(lines) + line;
        if (first_k + j < k) *(__global float4 *)to = vload4(0, values[j]);
    }
}

#endif
#endif
