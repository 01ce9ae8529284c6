// The portable matrix product for GPUs.
//
// A work-group makes a tile of TILE_M rows by TILE_N columns. For each TILE_K values of k it copies a slice of x and
// of y to local memory, both as [k][line], where a line is a row of op(x) or a column of op(y); that absorbs the
// transposes. Each item keeps ITEM_M by ITEM_N sums in registers. They are spread over the tile in pieces of 4 rows
// by VEC columns, so that neighbouring items read neighbouring local memory:
//
//            <------ TILE_N ------>
//          ^ | 0  1  .  | 0  1  . |     each number is a piece of that item's
//   TILE_M | | 8  9  .  | 8  9  . |
//          | +----------+---------+
//          v | 0  1  .  | 0  1  . |
//
// A work-group has LAYERS such sets of items, each of which takes its own part of a slice's k. So a small output can
// occupy many items, and their sums meet in local memory.
//
// Past the last line an item reads that line again, and its sums are dropped. Past the last k it reads zero.
#pragma once

#include "tiles.h"
#include "types.h"

#include "../shared/split_k.h"  // SPLITS_K

#ifndef PAD
#define PAD 1  // 1: an unused vector after each row of a slice, which spreads a transposing copy over the banks
#endif
#ifndef DOUBLE
#define DOUBLE 1  // 1: two slices of each operand, so that the next is fetched while this one is multiplied
#endif
#ifndef LAYERS
#define LAYERS 1  // items that share each sum's k: a divisor of ITEM_M and of TILE_K
#endif
#ifndef UNROLL_K
#define UNROLL_K 32  // values of k in one turn of the inner loop; a processor's compiler is slow on many
#endif
#ifndef LONG_K
#define LONG_K 0  // 1: every SUM_BLOCK values of k are summed apart, so that the terms of a sum stay of a size
#endif
#ifndef X_ALIGNED
#define X_ALIGNED 0  // 1: the stored rows of x are a multiple of 4 long
#endif
#ifndef Y_ALIGNED
#define Y_ALIGNED 0  // 1: those of y are
#endif
#ifndef OUT_ALIGNED
#define OUT_ALIGNED 0  // 1: those of out are
#endif

#define SUM_BLOCK 1024
#define EACH_SUM UNROLL for (uint i = 0; i < ITEM_M; i++) UNROLL for (uint j = 0; j < ITEM_N / VEC; j++)
#define ITEMS_DOWN (TILE_M / ITEM_M)
#define ITEMS_ACROSS (TILE_N / ITEM_N)
#define LAYER_ITEMS (ITEMS_DOWN * ITEMS_ACROSS)
#define GROUP (LAYERS * LAYER_ITEMS)
#define LAYER_K (TILE_K / LAYERS)
#define OWN_ROWS (ITEM_M / LAYERS)  // that an item writes
// 32 neighbouring items cover 4 by 8 pieces, which takes fewer reads of local memory than 2 by 16.
#define PATCH_ACROSS (ITEMS_ACROSS % 8 ? ITEMS_ACROSS : 8)
#define X_PITCH (TILE_M + 4 * PAD)
#define Y_PITCH (TILE_N + (VEC > 4 ? VEC : 4) * PAD)
#define SLICES_PITCH (TILE_K * (X_PITCH + Y_PITCH))
// A run is the elements in one load or store.
#define RUN(aligned) (aligned && VEC >= 4 ? 4 : 1)
#define RUNS_PER_ITEM(lines, run) ((lines * TILE_K / run + GROUP - 1) / GROUP)

#if LAYERS > 1 && GROUP * ITEM_N > (1 + DOUBLE) * SLICES_PITCH
#error unsupported: the slices have no room for a row of every item's sums
#endif

#if VEC == 1
typedef sum sums;
#else
typedef VECTOR_OF(sum, VEC) sums;
#endif

typedef struct {
    __global const element *matrix;
    uint all_lines, first_line;
    uint tile_lines, pitch, run;  // constants, like along_k
    bool along_k;                 // whether the stored rows run along k, or across the lines
} Operand;

// The line and the k, within a slice, at which this item's run of that number starts.
INLINE uint2 place_of(Operand operand, uint number) {
    uint at = (get_local_id(0) + number * GROUP) * operand.run;
    if (operand.along_k) return (uint2)(at / TILE_K, at % TILE_K);
    return (uint2)(at % operand.tile_lines, at / operand.tile_lines);
}

// Whether that run exists: a small slice has fewer runs than the group has items.
INLINE bool has_run(Operand operand, uint number) {
    uint runs = operand.tile_lines * TILE_K / operand.run;
    return runs % GROUP == 0 || get_local_id(0) + number * GROUP < runs;
}

INLINE void fetch(sum4 *runs, uint count, Operand operand, uint first_k, uint all_k, uint end) {
    UNROLL for (uint number = 0; number < count; number++) {
        if (!has_run(operand, number)) break;
        uint2 place = place_of(operand, number);
        uint line = min(operand.first_line + place.x, operand.all_lines - (operand.along_k ? 1 : operand.run));
        uint k = first_k + place.y;
        uint at = operand.along_k ? line * all_k + k : k * operand.all_lines + line;
        runs[number] = 0;
        if (k < end && operand.run == 4) runs[number] = load_four(operand.matrix + at);
        if (k < end && operand.run == 1) runs[number].x = load_one(operand.matrix + at);
    }
}

INLINE void keep(__local sum *slice, const sum4 *runs, uint count, Operand operand) {
    UNROLL for (uint number = 0; number < count; number++) {
        if (!has_run(operand, number)) break;
        uint2 place = place_of(operand, number);
        __local sum *to = slice + place.y * operand.pitch + place.x;
        if (operand.run == 1) {
            *to = runs[number].x;
        } else if (operand.along_k) {
            to[0] = runs[number].x;
            to[operand.pitch] = runs[number].y;
            to[2 * operand.pitch] = runs[number].z;
            to[3 * operand.pitch] = runs[number].w;
        } else {
            *(__local sum4 *)to = runs[number];
        }
    }
}

// The slices are given at this item's first piece.
INLINE void multiply_slices(sums totals[ITEM_M][ITEM_N / VEC], __local const sum *x_slice, __local const sum *y_slice) {
#pragma unroll UNROLL_K
    for (uint k = 0; k < LAYER_K; k++) {
        sums columns[ITEM_N / VEC];
        UNROLL for (uint j = 0; j < ITEM_N / VEC; j++)
            columns[j] = *(__local const sums *)(y_slice + k * Y_PITCH + j * ITEMS_ACROSS * VEC);
        UNROLL for (uint i = 0; i < ITEM_M; i += 4) {
            sum4 rows = *(__local const sum4 *)(x_slice + k * X_PITCH + i * ITEMS_DOWN);
            UNROLL for (uint j = 0; j < ITEM_N / VEC; j++) totals[i][j] += rows.x * columns[j];
            UNROLL for (uint j = 0; j < ITEM_N / VEC; j++) totals[i + 1][j] += rows.y * columns[j];
            UNROLL for (uint j = 0; j < ITEM_N / VEC; j++) totals[i + 2][j] += rows.z * columns[j];
            UNROLL for (uint j = 0; j < ITEM_N / VEC; j++) totals[i + 3][j] += rows.w * columns[j];
        }
    }
}

// Deals out the rows: an item's row i becomes the sum of all layers' rows i * LAYERS + layer.
INLINE void sum_layers(sums totals[ITEM_M][ITEM_N / VEC], __local sums *shared, uint layer, uint item) {
    UNROLL for (uint i = 0; i < ITEM_M; i++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (uint j = 0; j < ITEM_N / VEC; j++) shared[j * GROUP + get_local_id(0)] = totals[i][j];
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (uint j = 0; j < ITEM_N / VEC; j++) {
            if (layer != i % LAYERS) continue;
            totals[i / LAYERS][j] = 0;
            UNROLL for (uint other = 0; other < LAYERS; other++)
                totals[i / LAYERS][j] += shared[j * GROUP + other * LAYER_ITEMS + item];
        }
    }
}

INLINE void write_piece(__global result *row, uint column, uint n, sums totals, __global const float *scale,
                        float alpha) {
    union {
        sums whole;
        sum each[VEC];
    } piece = {totals};
    UNROLL for (uint lane = 0; lane < VEC; lane += RUN(OUT_ALIGNED)) {
        if (column + lane >= n) break;
        float values[4];
        UNROLL for (uint i = 0; i < RUN(OUT_ALIGNED); i++)
            values[i] = scaled(piece.each[lane + i], scale + INT8 * (column + lane + i), alpha);
        if (RUN(OUT_ALIGNED) == 4) store_four(row + column + lane, vload4(0, values));
        else store_one(row + column + lane, values[0]);
    }
}

// One group for each tile of each product, and for each split of K.
__kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void matmul(MATMUL_ARGUMENTS) {
    __local sum slices[(1 + DOUBLE) * SLICES_PITCH] __attribute__((aligned(64)));
    uint tiles_across = ((uint)n + TILE_N - 1) / TILE_N, tiles_down = ((uint)m + TILE_M - 1) / TILE_M;
    uint tile = get_group_id(0), item = (uint)get_local_id(0) % LAYER_ITEMS;
    uint layer = LAYERS > 1 ? (uint)get_local_id(0) / LAYER_ITEMS : 0;
    size_t batch = tile / tiles_across / tiles_down;
    uint first_row = tile / tiles_across % tiles_down * TILE_M, first_column = tile % tiles_across * TILE_N;
    uint down = item / PATCH_ACROSS % ITEMS_DOWN;
    uint across = item % PATCH_ACROSS + item / (PATCH_ACROSS * ITEMS_DOWN) * PATCH_ACROSS;

    x += (size_t)pair_of(pairs, batch).x * m * k;
    y += (size_t)pair_of(pairs, batch).y * k * n;
    const Operand left = {x, m, first_row, TILE_M, X_PITCH, RUN(X_ALIGNED), !TRANS_X};
    const Operand right = {y, n, first_column, TILE_N, Y_PITCH, RUN(Y_ALIGNED), TRANS_Y};
    enum { X_RUNS = RUNS_PER_ITEM(TILE_M, RUN(X_ALIGNED)), Y_RUNS = RUNS_PER_ITEM(TILE_N, RUN(Y_ALIGNED)) };
    sum4 x_runs[X_RUNS], y_runs[Y_RUNS];
    sums totals[ITEM_M][ITEM_N / VEC], earlier[ITEM_M][ITEM_N / VEC];
    EACH_SUM totals[i][j] = earlier[i][j] = 0;

    uint2 steps = own_steps(((uint)k + TILE_K - 1) / TILE_K);
    uint start = steps.x * TILE_K, end = min(steps.y * TILE_K, (uint)k);
    if (DOUBLE) {
        fetch(x_runs, X_RUNS, left, start, k, end);
        fetch(y_runs, Y_RUNS, right, start, k, end);
    }
    open_counter(scratch);
    for (uint first_k = start, turn = 0; first_k < end; first_k += TILE_K, turn ^= DOUBLE) {
        if (!DOUBLE) {
            fetch(x_runs, X_RUNS, left, first_k, k, end);
            fetch(y_runs, Y_RUNS, right, first_k, k, end);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        __local sum *y_slice = slices + turn * SLICES_PITCH, *x_slice = y_slice + TILE_K * Y_PITCH;
        keep(x_slice, x_runs, X_RUNS, left);
        keep(y_slice, y_runs, Y_RUNS, right);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (DOUBLE) {
            fetch(x_runs, X_RUNS, left, first_k + TILE_K, k, end);
            fetch(y_runs, Y_RUNS, right, first_k + TILE_K, k, end);
        }
        multiply_slices(totals, x_slice + layer * LAYER_K * X_PITCH + 4 * down,
                        y_slice + layer * LAYER_K * Y_PITCH + VEC * across);
        if (LONG_K && first_k % SUM_BLOCK == 0) EACH_SUM earlier[i][j] += totals[i][j], totals[i][j] = 0;
    }
    if (LONG_K) EACH_SUM totals[i][j] += earlier[i][j];
    if (LAYERS > 1) sum_layers(totals, (__local sums *)slices, layer, item);
#if SPLITS_K
    __local int is_last;
    if (!join_splits((any_sum *)totals, OWN_ROWS * ITEM_N, GROUP, first_row + 4 * down < m, scratch, &is_last)) return;
#endif

    UNROLL for (uint i = 0; i < OWN_ROWS; i++) {
        uint number = i * LAYERS + layer, row = first_row + 4 * down + number / 4 * 4 * ITEMS_DOWN + number % 4;
        if (row >= m) break;
        UNROLL for (uint j = 0; j < ITEM_N / VEC; j++) {
            uint column = first_column + VEC * (across + j * ITEMS_ACROSS);
            write_piece(out + (batch * m + row) * n, column, n, totals[i][j], scale, alpha);
        }
    }
}
