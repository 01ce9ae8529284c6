// A step's products with mma.sync, whose operands each warp loads into registers. Part of tensor.h.
#pragma once

// Loads 16 lines by 32 bytes of k as four registers: lines 0 to 7, lines 8 to 15, and the same for the second 16 bytes.
// Each lane gives the address of one stored row of one of the four.
INLINE void load_fragment(uint *fragment, Slice slice, uint stage, uint line, uint k) {
    uint row = LANE % 8, odd = LANE / 8 % 2;
    k += LANE / 16 * (INSTRUCTION_K / 2);
    if (slice.along_k) {
        load_matrices(fragment, stage + swizzled(slice, offset_of(slice, line + 8 * odd + row, k)));
    } else if (!INT8) {
        load_transposed_matrices(fragment, stage + swizzled(slice, offset_of(slice, line + 8 * odd, k + row)));
    } else {
        // ldmatrix transposes pairs of bytes, so a register gets two k of two lines. Exchanging bytes leaves four k of
        // one line: the even lines take the place of lines 0 to 7, and the odd ones that of 8 to 15.
        uint pairs[4];
        k += row / 2 * 4 + 2 * odd + row % 2;
        load_transposed_matrices(pairs, stage + swizzled(slice, offset_of(slice, line, k)));
        UNROLL for (int i = 0; i < 4; i++)
            fragment[i] = pick_bytes(pairs[i & 2], pairs[i | 1], i % 2 ? 0x7531 : 0x6420);
    }
}

INLINE void multiply_step(sum *sums, uint stage) {
    UNROLL for (int k = 0; k < TILE_K; k += INSTRUCTION_K) {
        uint rows[WARP_M / 16][4], columns[4];
        UNROLL for (int i = 0; i < WARP_M; i += 16) load_fragment(rows[i / 16], X_SLICE, stage, WARP_ROW + i, k);
        UNROLL for (int j = 0; j < WARP_N; j += 8) {
            if (j % 16 == 0) load_fragment(columns, Y_SLICE, stage + X_BYTES, WARP_COLUMN + j, k);
            UNROLL for (int i = 0; i < WARP_M; i += 16) {
                const uint *a = rows[i / 16], *b = columns + j / 8 % 2;
                uint bits[4];
                UNROLL for (int each = 0; each < 4; each++) bits[each] = as_uint(sums[FIRST_SUM(i, j) + each]);
                multiply_fragments(bits, a[0], a[1], a[2], a[3], b[0], b[2]);
                UNROLL for (int each = 0; each < 4; each++) sums[FIRST_SUM(i, j) + each] = as_sum(bits[each]);
            }
        }
    }
}

// mma.sync finishes as it goes.
INLINE void publish_copies(void) {}
INLINE void finish_previous_step(void) {}
INLINE void finish_all_steps(sum *sums) {}
