// Max pooling of NCHW planes, and YOLO's SPPF block. Padding acts as -inf, and NaN propagates.
//
//   max_pool, GENERAL   a work-item loops over one window, of any size
//   max_pool            for small windows: a work-item makes a tile of ROWS x VEC outputs in registers
//   max_pool_staged     for odd widths: a work-group passes whole rows through local memory (max_pool/staged.h)
//   max_pool_planes     for a window as large as the plane: a team of work-items takes each (max_pool/planes.h)
//   max_pool_serial     for CPUs: a work-item takes bands of rows, as in C (max_pool/bands.h)
//
// Neighbouring work-items have neighbouring tiles, and load aligned vectors, so the margins come from the cache.
// With 5x5 and VEC = 4:
//
//   . . x x | x x x x | x x . .      A row beyond the image is its first or last again, which changes no maximum.
//   . . x x | x x x x | x x . .      A vector beyond it is -inf.
//   . . x x | o o o o | x x . .      The last tile of a plane moves up to end with it.
//   . . x x | o o o o | x x . .
//
// Pooling 5x5 two and three times equals pooling 9x9 and 13x13 once. The fused block takes all three from one
// tile with a wider margin.

#ifndef SERIAL
#define SERIAL 0  // 1: build max_pool_serial in place of max_pool
#endif

#if SERIAL

#include "max_pool/bands.h"

// `scratch` has a part for each work-item.
__kernel void max_pool_serial(__global bits *y, __global const bits *x, Sizes sizes, __global bits *scratch) {
    size_t item = get_global_id(0), items = get_global_size(0), bands = (size_t)sizes.planes * bands_in_a_plane(sizes);
    Pooling job = {y, x, scratch, sizes};
    pool_bands(job, bands * item / items, bands * (item + 1) / items, item);
}

#else

#include "shared/vector.h"  // HALF, and VEC, which must divide the widths of x and y

#include "max_pool/problem.h"

#ifndef ROWS
#define ROWS 4  // output rows in a tile, at most the output's height
#endif
#ifndef STAGED
#define STAGED 0  // 1: build max_pool_staged too
#endif
#ifndef PLANE_TEAM
#define PLANE_TEAM 0  // not 0: build max_pool_planes too. So many work-items share a plane: a power of two
#endif
#ifndef MAX_KEEPS_NAN
#define MAX_KEEPS_NAN 0  // 1: the device has PTX's max.NaN, as NVIDIA's do from sm_80
#endif

INLINE float maximum(float a, float b) {
#if MAX_KEEPS_NAN
    float top;
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(top) : "f"(a), "f"(b));
    return top;
#else
    return a > b || a != a ? a : b;
#endif
}

#if PLANE_TEAM
#include "max_pool/planes.h"
#endif

#if GENERAL

INLINE void pool(__global element *y, __global const element *x, Sizes sizes, uint item) {
    uint line = item / sizes.out_width, plane = line / sizes.out_height;
    int column = item - line * sizes.out_width, row = line - plane * sizes.out_height;
    if (plane >= sizes.planes) return;
    x += input_start(sizes, plane);
    int top = row * STRIDE_H - PAD_TOP, left = column * STRIDE_W - PAD_LEFT;
    float best = -INFINITY;
    for (int i = max(top, 0); i < min(top + WINDOW_H, sizes.height); i++)
        for (int j = max(left, 0); j < min(left + WINDOW_W, sizes.width); j++)
            best = maximum(best, load_element(x + i * sizes.width + j));
    int at = row * sizes.out_width + column;
    store_element(y + output_start(sizes, plane, 0) + at, best);
    if (copies_input(sizes)) store_element(y + slot_start(sizes, plane, 0) + at, load_element(x + at));
}

#else

#define MARGIN (RADIUS * (LEVELS - 1))  // what the fused block's last level needs beyond its first
#define LEAD ((PAD_LEFT + MARGIN + VEC - 1) / VEC * VEC)  // columns loaded to the left of the tile
#define IN_ROWS ((ROWS - 1) * STRIDE_H + WINDOW_H + 2 * MARGIN)
#define IN_VECTORS ((LEAD + (VEC - 1) * STRIDE_W - PAD_LEFT + WINDOW_W + MARGIN + VEC - 1) / VEC)

typedef struct {
    float in[IN_ROWS][IN_VECTORS * VEC];
    float across[LEVELS][VEC][IN_ROWS];
} Tile;

// The maximum of `count` values, in pairs that overlapping runs have in common: the compiler finds each once.
INLINE float run_maximum(const float *values, int first, int count) {
    if (count == 1) return values[first];
    int paired = first | count % 2, lone = first % 2 ? first + count - 1 : first;
    float top = maximum(values[paired], values[paired + 1]);
    UNROLL for (int i = 2; i + 1 < count; i += 2)
        top = maximum(top, maximum(values[paired + i], values[paired + i + 1]));
    return count % 2 ? maximum(top, values[lone]) : top;
}

#if STAGED
#include "max_pool/staged.h"
#endif

// Takes in the tile's input row `last`, and writes the output row whose windows end there, if one does.
INLINE void pool_row(__global element *y, int out_width, Tile *tile, int level, int last) {
    int height = WINDOW_H + 2 * RADIUS * level, width = WINDOW_W + 2 * RADIUS * level;
    int left = LEAD - PAD_LEFT - RADIUS * level, first = last - height + 1, down = first - (MARGIN - RADIUS * level);
    UNROLL for (int v = 0; v < VEC; v++)
        tile->across[level][v][last] = run_maximum(tile->in[last], left + v * STRIDE_W, width);
    if (down < 0 || down % STRIDE_H || down / STRIDE_H >= ROWS) return;

    float out[VEC];
    UNROLL for (int v = 0; v < VEC; v++) {
#if SEPARABLE
        out[v] = run_maximum(tile->across[level][v], first, height);
#else
        out[v] = tile->in[first][left + v * STRIDE_W];
        UNROLL for (int i = 1; i < WINDOW_H * WINDOW_W; i++)
            out[v] = maximum(out[v], tile->in[first + i / WINDOW_W][left + v * STRIDE_W + i % WINDOW_W]);
#endif
    }
    store_vector(y + down / STRIDE_H * out_width, out);
}

INLINE void load_row(float *values, __global const element *row, int column, int width) {
    UNROLL for (int k = 0; k < IN_VECTORS; k++) {
        int wanted = column - LEAD + k * VEC, nearest = clamp(wanted, 0, width - VEC);
        load_vector(values + k * VEC, row + nearest);
        // A single column may repeat as a row does. The vector under the tile is always in the image.
        bool outside = VEC > 1 && k * VEC != LEAD && wanted != nearest;
        UNROLL for (int v = 0; v < VEC; v++) values[k * VEC + v] = outside ? -INFINITY : values[k * VEC + v];
    }
}

INLINE void pool(__global element *y, __global const element *x, Sizes sizes, uint item) {
    uint tiles_across = sizes.out_width / VEC, tiles_down = (sizes.out_height - 1) / ROWS + 1;
    uint band = item / tiles_across, plane = band / tiles_down;
    if (plane >= sizes.planes) return;
    int column = (item - band * tiles_across) * VEC;
    int row = min((int)(band - plane * tiles_down) * ROWS, sizes.out_height - ROWS);
    x += input_start(sizes, plane);
    y += row * sizes.out_width + column;

    Tile tile;
    UNROLL for (int i = 0; i < IN_ROWS; i++) {
        int in_row = clamp(row * STRIDE_H - PAD_TOP - MARGIN + i, 0, sizes.height - 1), down = i - PAD_TOP - MARGIN;
        load_row(tile.in[i], x + in_row * sizes.width, column * STRIDE_W, sizes.width);
        if (copies_input(sizes) && 0 <= down && down < ROWS)
            store_vector(y + slot_start(sizes, plane, 0) + down * sizes.width, tile.in[i] + LEAD);
        pool_row(y + output_start(sizes, plane, 0), sizes.out_width, &tile, 0, i);
#if FUSED
        pool_row(y + output_start(sizes, plane, 1), sizes.out_width, &tile, 1, i);
        pool_row(y + output_start(sizes, plane, 2), sizes.out_width, &tile, 2, i);
#endif
    }
}

#endif

__kernel void max_pool(__global element *restrict y, __global const element *restrict x, Sizes sizes) {
    pool(y, x, sizes, get_global_id(0));
}

#endif
