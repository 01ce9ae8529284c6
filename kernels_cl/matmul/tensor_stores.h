// Writes a warp's sums. The four lanes of a quad share a row, two columns each in every 8. Part of tensor.h.
#pragma once

#ifndef OUT_ALIGNED
#define OUT_ALIGNED 0  // 1: the rows of out are a multiple of 16 bytes long
#endif
#ifndef OUT_EVEN
#define OUT_EVEN 0  // 1: they have an even number of elements
#endif

// Whether each 16 columns came as 8 even and 8 odd ones (see load_fragment), which gives a lane four neighbours.
#define INTERLEAVED (INT8 && !Y_ALONG_K)

typedef struct {
    __global result *first;
    __global const float *scale;
    uint m, n;
    float alpha;
} Output;

INLINE uint column_of_pair(int j) { return INTERLEAVED ? j / 16 * 16 + LANE % 4 * 4 + j % 16 / 4 : j + LANE % 4 * 2; }

// `sums` is at the row's first.
INLINE float2 scaled_pair(Output output, const sum *sums, int j, uint column) {
    int at = INTERLEAVED ? j / 16 * 8 + j / 8 % 2 : j / 2, next = at + (INTERLEAVED ? 4 : 1);
    return (float2)(scaled(sums[at], output.scale + INT8 * min(column, output.n - 1), output.alpha),
                    scaled(sums[next], output.scale + INT8 * min(column + 1, output.n - 1), output.alpha));
}

// Lane i's word j becomes lane j's word i.
INLINE void transpose_in_quad(uint words[4]) {
    UNROLL for (int distance = 1; distance < 4; distance *= 2)
        UNROLL for (int low = 0; low < 4; low++) {
            if (low & distance) continue;
            bool upper = LANE & distance;
            uint received = exchange_in_warp(upper ? words[low] : words[low + distance], distance);
            words[low] = upper ? received : words[low];
            words[low + distance] = upper ? words[low + distance] : received;
        }
}

INLINE void store_row(Output output, const sum *sums, uint row, uint first_column) {
    __global result *to = output.first + (size_t)row * output.n;
    uint columns = row < output.m ? output.n : 0;
#if !INT8 && OUT_ALIGNED && WARP_N % 32 == 0
    // A quad's own 16 bytes would be half a memory sector, so its lanes trade until each has 8 columns.
    UNROLL for (int j = 0; j < WARP_N; j += 32) {
        uint words[4], column = first_column + j + LANE % 4 * 8;
        UNROLL for (int i = 0; i < 4; i++) words[i] = round_pair(scaled_pair(output, sums, j + 8 * i, 0));
        transpose_in_quad(words);
        if (column < columns) *(__global uint4 *)(to + column) = (uint4)(words[0], words[1], words[2], words[3]);
    }
#else
    const bool in_pairs = OUT_ALIGNED | OUT_EVEN;
    UNROLL for (int j = 0; j < WARP_N; j += 8) {
        uint column = first_column + column_of_pair(j);
        float2 pair = scaled_pair(output, sums, j, column);
        if (column >= columns) continue;
        if (in_pairs && INT8) {
            *(__global float2 *)(to + column) = pair;
        } else if (in_pairs) {
            *(__global uint *)(to + column) = round_pair(pair);
        } else {
            store_one(to + column, pair.x);
            if (column + 1 < columns) store_one(to + column + 1, pair.y);
        }
    }
#endif
}

INLINE void store_sums(Output output, const sum *sums, uint row, uint column) {
    UNROLL for (int i = 0; i < WARP_M; i += 8)
        store_row(output, sums + FIRST_SUM(i, 0) + i % 16 / 4, row + i + LANE / 4, column);
}
