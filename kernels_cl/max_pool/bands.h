// Max pooling on a CPU, in C or OpenCL. A thread takes a band of ROWS output rows of one plane at a time,
// through scratch rows that stay in its cache. They hold keys (order_keys.h), with the lowest key as padding.
//
// 5x5, stride 1, padding 2: the band is staged with two rows more on each side. Then a strip, one vector wide,
// walks down it, and keeps the last five rows' maxima in registers:
//
//   . . | k k k k | k k k k | k k . .        The last strip overlaps the one before.
//   . . | k k k k | k k k k | k k . .        Rows beyond the image are its first or last again.
//                     | k k k k |
//
// The fused SPPF block stages six rows more on each side, and each level leaves its keys for the next.
//
// Any other window: the maximum down the window goes to a scratch row, and the maximum across that to y. With AVX-512,
// short rows need no scratch (narrow.h).
#pragma once

#include "order_keys.h"  // HALF

#include "problem.h"

#ifndef ROWS
#define ROWS 32  // output rows in a band
#endif

// After each thread's rows: two of SVE's longest vectors, which may read past the last.
#define SCRATCH_SLACK 256

typedef struct {
    GLOBAL bits *y;
    GLOBAL const bits *x;
    GLOBAL bits *scratch;
    Sizes sizes;
} Pooling;

// A row of `width` in vectors of `lanes`, which is LANES unless the row is narrower.
#define FOR_VECTORS(at, width, lanes) \
    for (int next = 0, at = 0; next < (width); next += LANES, at = smaller(next, (width) - (lanes)))

INLINE int bands_in_a_plane(Sizes sizes) { return (sizes.out_height - 1) / ROWS + 1; }

// Bands [begin, end), counted through all planes. Each is the output rows [first, last) of a plane.
#define FOR_BANDS(plane, first, last, begin, end)                                           \
    for (int left = end - begin, plane = begin / bands_in_a_plane(sizes),                   \
             first = begin % bands_in_a_plane(sizes) * ROWS, last;                          \
         last = smaller(first + ROWS, sizes.out_height), left > 0;                          \
         left--, first = last < sizes.out_height ? last : 0, plane += first == 0)

#define SMALL_WINDOW (WINDOW_H <= 16 && WINDOW_W <= 16 && STRIDE_H <= 4 && STRIDE_W <= 4)
#define HAS_NARROW_PATH (KEYS_BYTES == 64 && GENERAL && !SPPF && SMALL_WINDOW)
#if HAS_NARROW_PATH
#include "narrow.h"
#endif

INLINE keys max_across(GLOBAL const bits *from) {
    keys top = load_keys(from);
    for (int i = 1; i < WINDOW_W; i++) top = max_keys(top, load_keys(from + i));
    return top;
}

#if GENERAL

INLINE void max_down(GLOBAL bits *to, GLOBAL const bits *x, int rows, int width, int lanes) {
    FOR_VECTORS(at, width, lanes) {
        keys top = splat(LOWEST_KEY);
        for (int row = 0; row < rows; row++) top = max_keys(top, to_keys(load_first(x + row * width + at, lanes)));
        store_first(to + at, lanes, top);
    }
}

INLINE void pool_band(Pooling job, int plane, int first, int end, int lanes) {
    Sizes sizes = job.sizes;
    GLOBAL const bits *x = job.x + input_start(sizes, plane);
    for (int row = first; row < end; row++) {
        int top = row * STRIDE_H - PAD_TOP, start = smaller(larger(top, 0), sizes.height);
        int rows = smaller(top + WINDOW_H, sizes.height) - start;
        GLOBAL bits *to = job.scratch + (size_t)(row - first) * job.sizes.pitch + PAD_LEFT;
        // The constant unrolls the usual case.
        if (rows == WINDOW_H) max_down(to, x + start * sizes.width, WINDOW_H, sizes.width, lanes);
        else max_down(to, x + start * sizes.width, rows, sizes.width, lanes);
    }

    int out_lanes = smaller(sizes.out_width, LANES);
    for (int row = first; row < end; row++) {
        GLOBAL const bits *from = job.scratch + (size_t)(row - first) * job.sizes.pitch;
        GLOBAL bits *y = job.y + output_start(sizes, plane, 0) + row * sizes.out_width;
        if (STRIDE_W > 2) {
            for (int at = 0; at < sizes.out_width; at++)
                store_first(y + at, 1, from_keys(max_across(from + at * STRIDE_W)));
            continue;
        }
        FOR_VECTORS(at, sizes.out_width, out_lanes) {
            keys top = max_across(from + at * STRIDE_W);
            if (STRIDE_W == 2) top = even_lanes(top, max_across(from + 2 * at + LANES));
            store_first(y + at, out_lanes, from_keys(top));
        }
    }
}

#else

// Rows [first, end) of the image, in scratch.
typedef struct {
    GLOBAL bits *scratch;
    int first, end;
} Stage;

// What `level` reads: the band, and RADIUS rows more for each pooling that is still to come.
INLINE Stage stage_of(Pooling job, int level, int first, int end) {
    int margin = RADIUS * (LEVELS - level);
    size_t start = (size_t)(level % 2 * (job.sizes.scratch_rows / 2)) * job.sizes.pitch;
    return (Stage){job.scratch + start, larger(first - margin, 0), smaller(end + margin, job.sizes.height)};
}

INLINE GLOBAL bits *row_of(Stage stage, int row, int pitch) {
    return stage.scratch + (size_t)(row - stage.first) * pitch;
}

INLINE void pool_strip(Pooling job, GLOBAL bits *y, int level, int first, int end, int at, int lanes) {
    Stage from = stage_of(job, level, first, end), to = stage_of(job, level + 1, first, end);
#define ACROSS(row) max_across(row_of(from, smaller(larger(row, from.first), from.end - 1), job.sizes.pitch) + at)
#if SEPARABLE
    keys a = ACROSS(to.first - 2), b = ACROSS(to.first - 1), c = ACROSS(to.first), d = ACROSS(to.first + 1);
    keys ab = max_keys(a, b), bc = max_keys(b, c);
#endif
    for (int row = to.first; row < to.end; row++) {
#if SEPARABLE
        keys cd = max_keys(c, d), e = max_across(row_of(from, smaller(row + 2, from.end - 1), job.sizes.pitch) + at);
        keys top = max_keys(max_keys(ab, cd), e);
        ab = bc, bc = cd, c = d, d = e;
#else
        keys top = ACROSS(row - RADIUS);
        for (int i = 1 - RADIUS; i <= RADIUS; i++) top = max_keys(top, ACROSS(row + i));
#endif
        bool last = level == LEVELS - 1;
        if (!last) store_first(row_of(to, row, job.sizes.pitch) + PAD_LEFT + at, lanes, top);
        if (last || (first <= row && row < end)) store_first(y + row * job.sizes.width + at, lanes, from_keys(top));
    }
}

INLINE void pool_level(Pooling job, int plane, int level, int first, int end, int lanes) {
    GLOBAL bits *y = job.y + output_start(job.sizes, plane, level);
    FOR_VECTORS(at, job.sizes.width, lanes) pool_strip(job, y, level, first, end, at, lanes);
}

INLINE void pool_band(Pooling job, int plane, int first, int end, int lanes) {
    int width = job.sizes.width;
    GLOBAL const bits *x = job.x + input_start(job.sizes, plane);
    GLOBAL const bits *y = job.y + output_start(job.sizes, plane, 0);
    Stage stage = stage_of(job, 0, first, end);
    for (int row = stage.first; row < stage.end; row++) {
        GLOBAL bits *to = row_of(stage, row, job.sizes.pitch) + PAD_LEFT;
        FOR_VECTORS(at, width, lanes) {
            store_first(to + at, lanes, to_keys(load_first(x + row * width + at, lanes)));
            fetch_line(y + row * width + at);  // strips go down the band, which a CPU doesn't foresee
        }
    }
    pool_level(job, plane, 0, first, end, lanes);
    if (FUSED) {
        pool_level(job, plane, 1, first, end, lanes);
        pool_level(job, plane, 2, first, end, lanes);
    }
}

#endif

INLINE void copy_band(Pooling job, int plane, int first, int end) {
    int start = first * job.sizes.width, count = (end - first) * job.sizes.width, lanes = smaller(count, LANES);
    GLOBAL const bits *x = job.x + input_start(job.sizes, plane) + start;
    GLOBAL bits *y = job.y + slot_start(job.sizes, plane, 0) + start;
    FOR_VECTORS(at, count, lanes) store_first(y + at, lanes, load_first(x + at, lanes));
}

// Global pooling: a plane is one run of memory, whose last vector overlaps the one before.
INLINE void pool_whole_planes(Pooling job, size_t begin, size_t end) {
    const int count = (size_t)WINDOW_H * WINDOW_W;
    for (size_t plane = begin; plane < end; plane++) {
        keys top = splat(LOWEST_KEY);
        FOR_VECTORS(at, count, LANES) top = max_keys(top, to_keys(load_keys(job.x + plane * count + at)));
        store_first(job.y + plane, 1, from_keys(largest_lane(top)));
    }
}

INLINE void pool_bands(Pooling job, size_t begin, size_t end, size_t thread) {
    Sizes sizes = job.sizes;
#if GENERAL && !PAD_TOP && !PAD_LEFT && WINDOW_H * WINDOW_W <= 1 << 30
    bool whole = sizes.height == WINDOW_H && sizes.width == WINDOW_W && sizes.out_height * sizes.out_width == 1;
    if (whole && WINDOW_H * WINDOW_W >= LANES) {
        pool_whole_planes(job, begin, end);
        return;
    }
#endif
#if HAS_NARROW_PATH
    if (is_narrow(sizes)) {
        pool_narrow_bands(job, begin, end);
        return;
    }
#endif
    job.scratch += thread * ((size_t)sizes.scratch_rows * sizes.pitch + SCRATCH_SLACK);
    for (int row = 0; row < sizes.scratch_rows; row++) {
        GLOBAL bits *line = job.scratch + (size_t)row * sizes.pitch;
        for (int at = 0; at < PAD_LEFT; at++) line[at] = LOWEST_KEY;
        for (int at = PAD_LEFT + sizes.width; at < sizes.pitch; at++) line[at] = LOWEST_KEY;
    }
    // A vector may reach past the last row. Those lanes are dropped, but should not be uninitialized.
    for (int at = 0; at < SCRATCH_SLACK; at++) job.scratch[(size_t)sizes.scratch_rows * sizes.pitch + at] = LOWEST_KEY;
    FOR_BANDS(plane, first, last, begin, end) {
        if (copies_input(sizes)) copy_band(job, plane, first, last);
        // The constant removes the code for narrow rows.
        if (sizes.width >= LANES) pool_band(job, plane, first, last, LANES);
        else pool_band(job, plane, first, last, sizes.width);
    }
}
