// matmul.cl for a CPU: a work-group is one work-item, which makes the pieces of its tile in turn.
//
// For each TILE_K values of k it copies a slice of y to local memory, in panels as wide as a piece. The slice stays in
// the second-level cache while strips of x pass by, ITEM_M rows at a time. Between slices the sums wait in local
// memory too:
//
//                 <--- TILE_N --->
//                 | panel | panel |  y
//   [ strip ]     [ piece | piece ]
//   [   x   ]     [       |       ]
//
// Past the last line, a copy reads that line again, and its sums are dropped.
#pragma once

#include "../shared/cpu.h"
#include "tiles.h"
#include "types.h"

#define VECTORS (ITEM_N / VEC)
#define PANELS (TILE_N / ITEM_N)
#define STRIPS ((TILE_M + ITEM_M - 1) / ITEM_M)
#define PANEL_DEPTH (TILE_K + 1)  // keeps the panels off each other's cache sets
#define CACHE_LINE 64
#define ROWS_AHEAD 8  // a slice's rows are too short for the CPU to fetch ahead by itself
#define EACH_SUM UNROLL for (int i = 0; i < ITEM_M; i++) UNROLL for (int j = 0; j < VECTORS; j++)

typedef VECTOR_OF(sum, VEC) sums;
typedef VECTOR_OF(float, VEC) floats;

#define load_run(from) VECTOR_OF(vload, VEC)(0, from)
#define store_run(to, values) VECTOR_OF(vstore, VEC)(values, 0, to)
#if HALF
#define LANES VEC
#define from_halves(from) VECTOR_OF(vloada_half, VEC)(0, from)
#define to_halves(to, values) VECTOR_OF(vstorea_half, VEC)(values, 0, to)
#include "../shared/halves.h"
#define load_elements load_halves
#define store_results store_halves
#elif BF16
#define load_elements(from) VECTOR_OF(as_float, VEC)(VECTOR_OF(convert_uint, VEC)(load_run(from)) << 16)
INLINE void store_results(__global result *to, floats values) {
    float each[VEC];
    store_run(each, values);
    UNROLL for (int lane = 0; lane < VEC; lane++) store_one(to + lane, each[lane]);
}
#elif INT8
#define load_elements(from) VECTOR_OF(convert_int, VEC)(load_run(from))
#define store_results store_run
#else
#define load_elements load_run
#define store_results store_run
#endif

// VEC elements that lie `step` apart, of which `count` exist.
INLINE sums gather(__global const element *from, size_t step, int count) {
    if (step == 1 && count >= VEC) return load_elements(from);
    sum each[VEC];
    UNROLL for (int lane = 0; lane < VEC; lane++) each[lane] = load_one(from + min(lane, count - 1) * step);
    return load_run(each);
}

INLINE void fetch_bytes(__global const void *first, int bytes) {
    for (int at = 0; at < bytes; at += CACHE_LINE) fetch_line((__global const char *)first + at);
}

INLINE void copy_slice(__local sums (*slice)[PANEL_DEPTH][VECTORS], __global const element *y, size_t k_step,
                       size_t column_step, int depth, int columns) {
    for (int k = 0; k < depth; k++, y += k_step) {
        if (!TRANS_Y) fetch_bytes(y + ROWS_AHEAD * k_step, TILE_N * sizeof(element));
        UNROLL for (int v = 0; v < TILE_N / VEC; v++) {
            int column = min(v * VEC, columns - 1);
            slice[v / VECTORS][k][v % VECTORS] = gather(y + column * column_step, column_step, columns - column);
        }
    }
}

// Either way round, x is read along its stored rows.
INLINE void copy_strip(sum (*strip)[TILE_K], __global const element *x, size_t stride, int depth, int rows) {
    for (int k = 0; TRANS_X && k < depth; k++, x += stride)
        UNROLL for (int i = 0; i < ITEM_M; i++) strip[i][k] = load_one(x + min(i, rows - 1));
    for (int i = 0; !TRANS_X && i < ITEM_M; i++) {
        __global const element *row = x + min(i, rows - 1) * stride;
        int k = 0;
        for (; k + VEC <= depth; k += VEC) store_run(strip[i] + k, load_elements(row + k));
        for (; k < depth; k++) strip[i][k] = load_one(row + k);
    }
}

INLINE void write_run(__global result *out, sums totals, int count, __global const float *scale, float alpha) {
    if (count >= VEC) {
        floats values = VECTOR_OF(convert_float, VEC)(totals);
        store_results(out, INT8 ? values * load_run(scale) * alpha : values * alpha);
        return;
    }
    sum each[VEC];
    store_run(each, totals);
    for (int lane = 0; lane < count; lane++) store_one(out + lane, scaled(each[lane], scale + INT8 * lane, alpha));
}

__kernel __attribute__((reqd_work_group_size(1, 1, 1))) void matmul(MATMUL_ARGUMENTS) {
    __local sums slice[PANELS][PANEL_DEPTH][VECTORS], waiting[STRIPS][PANELS][ITEM_M][VECTORS];
    uint tiles_across = ((uint)n + TILE_N - 1) / TILE_N, tiles_down = ((uint)m + TILE_M - 1) / TILE_M;
    size_t tile = get_group_id(0), batch = tile / tiles_across / tiles_down;
    size_t first_row = tile / tiles_across % tiles_down * TILE_M, first_column = tile % tiles_across * TILE_N;
    int rows = smaller(TILE_M, m - first_row), columns = smaller(TILE_N, n - first_column);
    size_t row_step = TRANS_X ? 1 : k, x_k_step = TRANS_X ? m : 1;
    size_t column_step = TRANS_Y ? k : 1, y_k_step = TRANS_Y ? 1 : n;
    x += (size_t)pair_of(pairs, batch).x * m * k + first_row * row_step;
    y += (size_t)pair_of(pairs, batch).y * k * n + first_column * column_step;
    out += (batch * m + first_row) * n + first_column;
    scale += INT8 * first_column;

    for (int left = k; left > 0; left -= TILE_K, x += TILE_K * x_k_step, y += TILE_K * y_k_step) {
        int depth = smaller(TILE_K, left);
        bool last = left <= TILE_K;
        copy_slice(slice, y, y_k_step, column_step, depth, columns);
        for (int row = 0; row < rows; row += ITEM_M) {
            sum strip[ITEM_M][TILE_K] __attribute__((aligned(CACHE_LINE)));
            copy_strip(strip, x + row * row_step, TRANS_X ? m : k, depth, rows - row);
            for (int panel = 0; panel * ITEM_N < columns; panel++) {
                for (int i = panel; !TRANS_X && i < ITEM_M; i += PANELS)
                    fetch_bytes(x + (row + ITEM_M + i) * row_step, depth * sizeof(element));
                for (int i = 0; last && i < ITEM_M; i++) fetch_line(out + (size_t)(row + i) * n + panel * ITEM_N);
                sums totals[ITEM_M][VECTORS];
                EACH_SUM totals[i][j] = 0;
                __local const sums *step = slice[panel][0];
                _Pragma("unroll 4") for (int at = 0; at < depth; at++, step += VECTORS)
                    EACH_SUM totals[i][j] += strip[i][at] * step[j];
                if (left < k) EACH_SUM totals[i][j] += waiting[row / ITEM_M][panel][i][j];
                EACH_SUM waiting[row / ITEM_M][panel][i][j] = totals[i][j];
            }
            for (int i = 0; last && i < smaller(ITEM_M, rows - row); i++)
                for (int v = 0; v * VEC < columns; v++)
                    write_run(out + (size_t)(row + i) * n + v * VEC, waiting[row / ITEM_M][v / VECTORS][i][v % VECTORS],
                              columns - v * VEC, scale + INT8 * v * VEC, alpha);
        }
    }
}
