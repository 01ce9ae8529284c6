// Max pooling through local memory, for widths that no vector divides. Part of max_pool.cl.
//
// Rows of such a width start at any address, and a GPU is slow to write part of a memory sector. So a work-group takes
// a few strips that follow each other, whose input and output are one run of memory each, and moves those as aligned
// words. In between, a work-item walks down one column of a strip:
//
//   strip 0   | item 0 | item 1 | item 2 |      A strip is ROWS whole rows of outputs.
//   strip 1   | item 3 | item 4 | item 5 |      The last of a plane moves up to end with it.
//
// The outputs wait in registers until every work-item has read its inputs, and then take their place.
#pragma once

#ifndef ASYNC_COPIES
#define ASYNC_COPIES 0  // 1: the device has PTX's cp.async, which passes through no register
#endif

#define WORD_ELEMENTS (16 / (HALF ? 2 : 4))
#define OWN_WORDS (IN_ROWS * STRIDE_W / WORD_ELEMENTS + 1)  // about a work-item's share of the input
#define WORDS_IN_FLIGHT (OWN_WORDS < 12 ? OWN_WORDS : 12)

#if HALF
typedef ushort element_bits;
#else
typedef uint element_bits;
#endif

typedef struct {
    uint plane;
    int row;
} Strip;

// Elements [start, end) of a tensor. In local memory they follow `origin`, so that words stay aligned.
typedef struct {
    size_t origin;
    uint start, end;
} Run;

INLINE Run run_of(size_t start, size_t end) {
    size_t origin = start - start % WORD_ELEMENTS;
    return (Run){origin, start - origin, end - origin};
}

#define FIRST_WORD(run) ((run.start + WORD_ELEMENTS - 1) / WORD_ELEMENTS)
#define END_WORD(run) (run.end / WORD_ELEMENTS)

// The element of the run that this work-item moves because it lies outside the whole words, or -1.
INLINE int loose_element(Run run) {
    uint item = get_local_id(0), at = item < WORD_ELEMENTS ? item : (END_WORD(run) - 1) * WORD_ELEMENTS + item;
    bool loose = item < WORD_ELEMENTS ? at < FIRST_WORD(run) * WORD_ELEMENTS : END_WORD(run) >= FIRST_WORD(run);
    return loose && run.start <= at && at < run.end ? at : -1;
}

INLINE void stage_in(__local uint4 *staged, __global const element *x, Run run) {
    __global const uint4 *from = (__global const uint4 *)(x + run.origin);
    uint items = get_local_size(0), end = END_WORD(run);
    int loose = loose_element(run);
    element_bits loose_bits = loose < 0 ? 0 : ((__global const element_bits *)from)[loose];
#if ASYNC_COPIES
    for (uint word = FIRST_WORD(run) + get_local_id(0); word < end; word += items)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                     : : "r"((uint)(size_t)(staged + word)), "l"(from + word) : "memory");
    asm volatile("cp.async.wait_all;" : : : "memory");
#else
    for (uint first = FIRST_WORD(run) + get_local_id(0); first < end; first += WORDS_IN_FLIGHT * items) {
        uint4 words[WORDS_IN_FLIGHT];
        UNROLL for (int i = 0; i < WORDS_IN_FLIGHT; i++)
            if (first + i * items < end) words[i] = from[first + i * items];
        UNROLL for (int i = 0; i < WORDS_IN_FLIGHT; i++)
            if (first + i * items < end) staged[first + i * items] = words[i];
    }
#endif
    if (loose >= 0) ((__local element_bits *)staged)[loose] = loose_bits;
}

INLINE void stage_out(__global element *y, __local const uint4 *staged, Run run) {
    __global uint4 *to = (__global uint4 *)(y + run.origin);
    for (uint word = FIRST_WORD(run) + get_local_id(0); word < END_WORD(run); word += get_local_size(0))
        to[word] = staged[word];
    int loose = loose_element(run);
    if (loose >= 0) ((__global element_bits *)to)[loose] = ((__local const element_bits *)staged)[loose];
}

INLINE Strip strip_at(Sizes sizes, uint number) {
    uint strips = (sizes.out_height - 1) / ROWS + 1, plane = number / strips;
    return (Strip){plane, min((int)(number - plane * strips) * ROWS, sizes.out_height - ROWS)};
}

INLINE int input_row(Sizes sizes, Strip strip, int i) {
    return clamp(strip.row * STRIDE_H - PAD_TOP + i, 0, sizes.height - 1);
}

INLINE size_t output_row_start(Sizes sizes, Strip strip, int i) {
    return output_start(sizes, strip.plane, 0) + (strip.row + i) * sizes.out_width;
}

INLINE void pool_column(float *out, __local const element *staged, int plane_start, Sizes sizes, Strip strip,
                        int column) {
    int columns[WINDOW_W];
    UNROLL for (int j = 0; j < WINDOW_W; j++)
        columns[j] = plane_start + clamp(column * STRIDE_W - PAD_LEFT + j, 0, sizes.width - 1);
    float across[IN_ROWS];
    UNROLL for (int i = 0; i < IN_ROWS; i++) {
        int row_start = input_row(sizes, strip, i) * sizes.width, top = i - WINDOW_H + 1;
        float values[WINDOW_W];
        UNROLL for (int j = 0; j < WINDOW_W; j++) values[j] = load_element(staged + (row_start + columns[j]));
        across[i] = run_maximum(values, 0, WINDOW_W);
        if (top >= 0 && top % STRIDE_H == 0) out[top / STRIDE_H] = run_maximum(across, top, WINDOW_H);
    }
}

__kernel void max_pool_staged(__global element *restrict y, __global const element *restrict x, Sizes sizes,
                              __local uint4 *staged) {
    uint item = get_local_id(0), strips = (uint)get_local_size(0) / sizes.out_width, start = get_group_id(0) * strips;
    strips = min(strips, sizes.planes * ((sizes.out_height - 1) / ROWS + 1) - start);
    uint number = item / sizes.out_width, column = item - number * sizes.out_width;
    Strip first = strip_at(sizes, start), last = strip_at(sizes, start + strips - 1);
    Run in = run_of(input_start(sizes, first.plane) + input_row(sizes, first, 0) * sizes.width,
                    input_start(sizes, last.plane) + (input_row(sizes, last, IN_ROWS - 1) + 1) * sizes.width);
    stage_in(staged, x, in);
    barrier(CLK_LOCAL_MEM_FENCE);

    __local element *elements = (__local element *)staged;
    Strip own = strip_at(sizes, start + number);
    float maxima[ROWS];
    if (number < strips) pool_column(maxima, elements, input_start(sizes, own.plane) - in.origin, sizes, own, column);
    barrier(CLK_LOCAL_MEM_FENCE);

    Run out = run_of(output_row_start(sizes, first, 0), output_row_start(sizes, last, ROWS));
    uint top = output_row_start(sizes, own, 0) - out.origin + column;
    if (number < strips)
        UNROLL for (int i = 0; i < ROWS; i++) store_element(elements + (top + i * sizes.out_width), maxima[i]);
    barrier(CLK_LOCAL_MEM_FENCE);
    stage_out(y, staged, out);
}
