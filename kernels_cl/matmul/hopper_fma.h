// A step's products in true f32, with plain multiply-adds. Part of hopper.h.
//
// A warp's lanes lie 4 down by 8 across, and each keeps ITEM_M by ITEM_N sums. Every load from local memory brings 16
// bytes: four k of one line, or one k of four lines. A lane's lines are spread so that those loads meet no bank twice.
#pragma once

#ifndef ITEM_M
#define ITEM_M 8  // rows that a lane makes: 2, 4, 8 or 16; from 4 if x lies across k
#endif
#ifndef ITEM_N
#define ITEM_N 8  // columns that a lane makes: 4 or 8
#endif

#define WARP_M (4 * ITEM_M)
#define WARP_N (8 * ITEM_N)
#define MOST_SUMS LANE_SUMS
#define STEPS_RUNNING 0

// A load takes half the time if each lane shares its address with a close neighbour, so the lanes' bits alternate.
#define LANE_DOWN (LANE / 2 % 2 + LANE / 8 % 2 * 2)
#define LANE_ACROSS (LANE % 2 + LANE / 4 % 2 * 2 + LANE / 16 * 4)
// How many of a lane's lines are neighbours. Columns come at least in pairs, for the stores.
#define ROW_RUN (X_ALONG_K ? 1 : 4)
#define COLUMN_RUN (Y_ALONG_K ? 2 : 4)

// Registers lie in two banks, even and odd, and a multiply-add takes longer if two operands come from one of them. A
// load fills four neighbouring registers, and so does a quad of sums, which holds two rows of two columns. A sum's
// place in its quad puts it in the other bank than the operand that changes from one multiply-add to the next.
#define IN_QUAD(i, j) (Y_ALONG_K ? 2 * (j) + !(i) : 2 * (i) + !(j))
#define SUM_AT(i, j) ((j) / 2 * 2 * ITEM_M + (i) / 2 * 4 + IN_QUAD((i) % 2, (j) % 2))
// If both operands lie along k, all those of one k are in one bank. Odd rows then swap each pair of k.
#define K_IN_PASS(pass, i) ((pass) ^ (X_ALONG_K && Y_ALONG_K && (i) % 2))

// The values of k in one turn of a loop. 2,048 multiply-adds are slower than 1,024: their code takes over 32 KiB.
#define LONG_TURN (LANE_SUMS > 32 ? 1024 / LANE_SUMS : TILE_K)
#define SHORT_TURN 8  // after which the swizzle repeats

// How far a lane's line i is from its first, where `lanes` take runs of lines in turn.
INLINE uint spread(uint i, uint run, uint lanes) { return i / run * run * lanes + i % run; }

// Loads four k, from `k`, of a lane's lines. `first` is the address of its first line. The swizzle is an exclusive
// or, so it can be applied to `first` and the distance apart. All addresses are then constants from a few registers.
INLINE void load_lines(float (*values)[4], int count, Slice slice, uint first, uint run, uint lanes, uint k) {
    UNROLL for (int i = 0; i < count; i++) {
        uint line = spread(slice.along_k ? i : i / 4 * 4, run, lanes), bits = panel_width(slice) - 16;
        uint distance = address_of(slice, 0, line, slice.along_k ? k : k + i % 4);
        float4 four = as_float4(load_local_quad((first ^ (distance & bits)) + (distance & ~bits)));
        float each[4] = {four.x, four.y, four.z, four.w};
        UNROLL for (int j = 0; j < 4; j++) *(slice.along_k ? &values[i][j] : &values[i / 4 * 4 + j][i % 4]) = each[j];
    }
}

// The sums are taken to and fro, so that each multiply-add finds one operand where the last one left it.
INLINE int2 sum_in_turn(int turn) {
    const int length = Y_ALONG_K ? ITEM_M : ITEM_N;
    int2 at = (int2)(turn / length, turn / length % 2 ? length - 1 - turn % length : turn % length);
    return Y_ALONG_K ? at.yx : at;
}

// Multiplies `count` values of k, from `first_k`. Both are multiples of SHORT_TURN.
INLINE void multiply_slices(float *sums, uint stage, uint warp, uint first_k, int count) {
    uint first_row = address_of(X_SLICE, stage, WARP_CORNER(warp).x + LANE_DOWN * ROW_RUN, first_k);
    uint first_column = address_of(Y_SLICE, stage + X_BYTES, WARP_CORNER(warp).y + LANE_ACROSS * COLUMN_RUN, first_k);
    UNROLL for (int k = 0; k < count; k += 4) {
        float rows[ITEM_M][4], columns[ITEM_N][4];
        load_lines(rows, ITEM_M, X_SLICE, first_row, ROW_RUN, 4, k);
        load_lines(columns, ITEM_N, Y_SLICE, first_column, COLUMN_RUN, 8, k);
        UNROLL for (int pass = 0; pass < 4; pass++)
            UNROLL for (int turn = 0; turn < ITEM_M * ITEM_N; turn++) {
                int i = sum_in_turn(turn).x, j = sum_in_turn(turn).y, each = K_IN_PASS(pass, i);
                sums[SUM_AT(i, j)] = fma(rows[i][each], columns[j][each], sums[SUM_AT(i, j)]);
            }
    }
}

// `left` counts the values of k from this step's first to the last of all. The last step skips most of its zeros.
INLINE void start_step(float *sums, uint stage, uint warp, uint left) {
    uint k = 0, end = min(left, (uint)TILE_K);
    _Pragma("unroll 1") for (; k + LONG_TURN - SHORT_TURN < end; k += LONG_TURN)
        multiply_slices(sums, stage, warp, k, LONG_TURN);
    _Pragma("unroll 1") for (; LONG_TURN > SHORT_TURN && k < end; k += SHORT_TURN)
        multiply_slices(sums, stage, warp, k, SHORT_TURN);
}

INLINE void finish_steps(float *sums) {}

// The row and column, in the warp's part of the tile, of a lane's pair of results. A quad makes two.
INLINE uint2 place_of_pair(uint pair) {
    return (uint2)(LANE_DOWN * ROW_RUN + spread(pair % ITEM_M, ROW_RUN, 4),
                   LANE_ACROSS * COLUMN_RUN + spread(pair / ITEM_M * 2, COLUMN_RUN, 8));
}

INLINE uint2 results_of(Output output, float4 four, uint which, uint column) {
    float each[4] = {four.x, four.y, four.z, four.w};
    return as_uint2((float2)(each[IN_QUAD(which, 0)], each[IN_QUAD(which, 1)]) * output.alpha);
}
