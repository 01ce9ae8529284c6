// Writes a warp's sums. The four lanes of a quad share a row, two columns each in every 8. Part of mma.h.
#pragma once

// Whether each 16 columns came as 8 even and 8 odd ones (see load_fragment), which gives a lane four neighbours.
#define INTERLEAVED (INT8 && !Y_ALONG_K)

INLINE uint column_of_pair(int j) { return INTERLEAVED ? j / 16 * 16 + LANE % 4 * 4 + j % 16 / 4 : j + LANE % 4 * 2; }

// `sums` is at the row's first.
INLINE float2 pair_at(Output output, const sum *sums, int j, uint column) {
    int at = INTERLEAVED ? j / 16 * 8 + j / 8 % 2 : j / 2;
    return scaled_pair(output, sums[at], sums[at + (INTERLEAVED ? 4 : 1)], column);
}

// Of two lanes `distance` apart, the lower trades its second word for the upper one's first.
INLINE uint2 trade(uint first, uint second, uint distance) {
    bool upper = LANE & distance;
    uint received = exchange_in_warp(upper ? first : second, distance);
    return (uint2)(upper ? received : first, upper ? second : received);
}

// Lane i's word j becomes lane j's word i.
INLINE uint4 transposed_in_quad(const uint words[4]) {
    uint2 low = trade(words[0], words[1], 1), high = trade(words[2], words[3], 1);
    uint2 even = trade(low.x, high.x, 2), odd = trade(low.y, high.y, 2);
    return (uint4)(even.x, odd.x, even.y, odd.y);
}

INLINE void store_row(Output output, const sum *sums, uint row, uint first_column) {
    __global result *to = output.first + (size_t)row * output.n;
    uint columns = row < output.m ? output.n : 0;
#if !INT8 && OUT_ALIGNMENT == 16 && WARP_N % 32 == 0
    // A quad's own 16 bytes would be half a memory sector, so its lanes trade until each has 8 columns.
    UNROLL for (int j = 0; j < WARP_N; j += 32) {
        uint words[4], column = first_column + j + LANE % 4 * 8;
        UNROLL for (int i = 0; i < 4; i++) words[i] = round_pair(pair_at(output, sums, j + 8 * i, 0));
        uint4 own = transposed_in_quad(words);
        if (column < columns) *(__global uint4 *)(to + column) = own;
    }
#elif INTERLEAVED && OUT_ALIGNMENT == 16
    // Stored in pairs, a lane's four neighbours would leave half of each memory sector for a second store.
    UNROLL for (int j = 0; j < WARP_N; j += 16) {
        uint column = first_column + column_of_pair(j);
        float4 four = (float4)(pair_at(output, sums, j, column), pair_at(output, sums, j + 8, column + 2));
        if (column < columns) *(__global float4 *)(to + column) = four;
    }
#else
    const bool in_pairs = OUT_ALIGNMENT >= 2 * RESULT_BYTES;
    UNROLL for (int j = 0; j < WARP_N; j += 8) {
        uint column = first_column + column_of_pair(j);
        float2 pair = pair_at(output, sums, j, column);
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
