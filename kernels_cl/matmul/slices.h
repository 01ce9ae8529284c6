// The ring of hopper.h and mma.h: STAGES stages in local memory, each with the slices of x and y for a step along k.
//
// A slice keeps the stored rows of its operand, whether they run along k or across the lines (a line is a row of op(x)
// or a column of op(y)). The rows are cut into panels of up to 128 bytes, which follow each other. In a panel, pieces
// of 16 bytes are swizzled as wgmma expects, so that a piece from each of 8 rows meets every bank once:
//
//   row 0   | 0 1 2 3 4 5 6 7 |
//   row 1   | 1 0 3 2 5 4 7 6 |
//   row 2   | 2 3 0 1 6 7 4 5 |
//
// Past the last k, a slice is zero. Addresses in local memory are 32-bit numbers, as PTX takes them.
#pragma once

#include "types.h"

#include "../shared/ptx.h"
#include "packing.h"  // X_PACKED and Y_PACKED

#ifndef TILE_M
#define TILE_M 64  // rows that a work-group makes
#endif
#ifndef TILE_N
#define TILE_N 64  // columns that a work-group makes
#endif
#ifndef TILE_K
#define TILE_K 64  // values of k in a step: 128 or 256 bytes of them or, for mma.h, 64
#endif
#ifndef STAGES
#define STAGES 2  // steps that local memory holds, from 2
#endif
#ifndef X_ALIGNMENT
#define X_ALIGNMENT 1  // the greatest power of two, up to 16, that divides the bytes in a stored row of x
#endif
#ifndef Y_ALIGNMENT
#define Y_ALIGNMENT 1  // and of y
#endif

#define WARP ((uint)get_local_id(0) / 32)
#define LANE ((uint)get_local_id(0) % 32)
#define RING_ARGUMENTS \
    MATMUL_ARGUMENTS, int batches, __global const element *restrict packed_x, __global const element *restrict packed_y

// All constants.
typedef struct {
    uint lines, alignment;
    bool along_k, packed;
} Slice;

// Packing leaves int8 along k, and f32 across it.
#define ALONG_K(as_stored, packed) ((packed) && ELEMENT_BYTES != 2 ? INT8 : (as_stored))
#define X_ALONG_K ALONG_K(!TRANS_X, X_PACKED)
#define Y_ALONG_K ALONG_K(TRANS_Y, Y_PACKED)
#define X_SLICE ((Slice){TILE_M, X_PACKED ? 16 : X_ALIGNMENT, X_ALONG_K, X_PACKED})
#define Y_SLICE ((Slice){TILE_N, Y_PACKED ? 16 : Y_ALIGNMENT, Y_ALONG_K, Y_PACKED})
#define X_BYTES (TILE_M * TILE_K * ELEMENT_BYTES)
#define STAGE_BYTES ((TILE_M + TILE_N) * TILE_K * ELEMENT_BYTES)
#define INSTRUCTION_K (32 / ELEMENT_BYTES)

#if INT8 && !X_ALONG_K
#error unsupported: tensor cores take int8 along k, so x must be packed
#endif

#define PANEL_WIDTH(row_bytes) ((row_bytes) % 128 == 0 ? 128 : (row_bytes) % 64 == 0 ? 64 : 32)

INLINE uint rows_in(Slice slice) { return slice.along_k ? slice.lines : TILE_K; }
INLINE uint row_bytes(Slice slice) { return (slice.along_k ? TILE_K : slice.lines) * ELEMENT_BYTES; }
INLINE uint panel_width(Slice slice) { return PANEL_WIDTH(row_bytes(slice)); }
INLINE uint swizzled(uint offset, uint width) { return offset ^ (offset >> 3 & (width - 16)); }

// Before swizzling.
INLINE uint offset_of(Slice slice, uint line, uint k) {
    uint row = slice.along_k ? line : k, byte = (slice.along_k ? k : line) * ELEMENT_BYTES, width = panel_width(slice);
    return (byte / width * rows_in(slice) + row) * width + byte % width;
}

INLINE uint address_of(Slice slice, uint start, uint line, uint k) {
    return start + swizzled(offset_of(slice, line, k), panel_width(slice));
}

// Loads 16 lines by 32 bytes of k as four registers: lines 0 to 7, lines 8 to 15, and the same for the second 16 bytes.
// Each lane gives the address of one stored row of one of the four.
INLINE void load_fragment(uint *fragment, Slice slice, uint start, uint line, uint k) {
    uint row = LANE % 8, odd = LANE / 8 % 2;
    k += LANE / 16 * (INSTRUCTION_K / 2);
    if (slice.along_k) {
        load_matrices(fragment, address_of(slice, start, line + 8 * odd + row, k));
    } else if (!INT8) {
        load_transposed_matrices(fragment, address_of(slice, start, line + 8 * odd, k + row));
    } else {
        // ldmatrix transposes pairs of bytes, so a register gets two k of two lines. Exchanging bytes leaves four k of
        // one line: the even lines take the place of lines 0 to 7, and the odd ones that of 8 to 15.
        uint pairs[4];
        k += row / 2 * 4 + 2 * odd + row % 2;
        load_transposed_matrices(pairs, address_of(slice, start, line, k));
        UNROLL for (int i = 0; i < 4; i++)
            fragment[i] = pick_bytes(pairs[i & 2], pairs[i | 1], i % 2 ? 0x7531 : 0x6420);
    }
}
