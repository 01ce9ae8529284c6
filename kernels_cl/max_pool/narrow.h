// Part of bands.h, for AVX-512: any small window on rows of up to two vectors. A CPU stalls when it loads such a row at
// an offset right after storing it, so here rows move only as whole vectors.
//
// The maximum down the window is one or two vectors. For each column of the window, a permutation then gives every
// output its input. A row or column beyond the image is its first or last again, which changes no maximum.
#pragma once

typedef struct {
    keys columns[2][WINDOW_W];  // for each vector of outputs and each column of the window, the lanes to take
} Picks;

// Every window must reach the image.
INLINE bool is_narrow(Sizes sizes) {
    int last_top = (sizes.out_height - 1) * STRIDE_H - PAD_TOP, last_left = (sizes.out_width - 1) * STRIDE_W - PAD_LEFT;
    bool reaches = PAD_TOP < WINDOW_H && PAD_LEFT < WINDOW_W && last_top < sizes.height && last_left < sizes.width;
    return reaches && larger(sizes.width, sizes.out_width) <= 2 * LANES;
}

INLINE void find_picks(Picks *picks, Sizes sizes) {
    for (int j = 0; j < WINDOW_W; j++)
        for (int v = 0; v < 2; v++)
            for (int lane = 0; lane < LANES; lane++) {
                int column = (v * LANES + lane) * STRIDE_W - PAD_LEFT + j;
                picks->columns[v][j][lane] = smaller(larger(column, 0), sizes.width - 1);
            }
}

INLINE keys picked(keys low, keys high, keys lanes) {
    __m512i a = (__m512i)low, b = (__m512i)high;
    return (keys)BY_WIDTH(_mm512_permutex2var_epi16, _mm512_permutex2var_epi32)(a, (__m512i)lanes, b);
}

// A row is `vectors` vectors long, and a row of outputs `out_vectors`.
INLINE void pool_rows(Pooling job, const Picks *picks, int plane, int first, int end, int vectors, int out_vectors) {
    Sizes sizes = job.sizes;
    const bits *x = job.x + input_start(sizes, plane);
    bits *y = job.y + output_start(sizes, plane, 0) + first * sizes.out_width;
    keys staged[(ROWS - 1) * STRIDE_H + WINDOW_H][2], (*window)[2] = staged;
    for (int i = 0; i < (end - first - 1) * STRIDE_H + WINDOW_H; i++) {
        size_t in_row = smaller(larger(first * STRIDE_H - PAD_TOP + i, 0), sizes.height - 1);
        for (int v = 0; v < vectors; v++) {
            int count = v + 1 < vectors ? LANES : sizes.width - v * LANES;
            staged[i][v] = to_keys(load_first(x + in_row * sizes.width + v * LANES, count));
        }
    }
    for (int row = first; row < end; row++, y += sizes.out_width, window += STRIDE_H) {
        keys down[2];
        for (int v = 0; v < vectors; v++) {
            down[v] = window[0][v];
            for (int i = 1; i < WINDOW_H; i++) down[v] = max_keys(down[v], window[i][v]);
        }
        for (int v = 0; v < out_vectors; v++) {
            keys top = picked(down[0], down[vectors - 1], picks->columns[v][0]);
            for (int j = 1; j < WINDOW_W; j++)
                top = max_keys(top, picked(down[0], down[vectors - 1], picks->columns[v][j]));
            store_first(y + v * LANES, v + 1 < out_vectors ? LANES : sizes.out_width - v * LANES, from_keys(top));
        }
    }
}

INLINE void pool_narrow_bands(Pooling job, size_t begin, size_t end) {
    Sizes sizes = job.sizes;
    Picks picks;
    find_picks(&picks, sizes);
    FOR_BANDS(plane, first, last, begin, end) {
        if (sizes.out_width > LANES && sizes.width > LANES) pool_rows(job, &picks, plane, first, last, 2, 2);
        else if (sizes.out_width > LANES) pool_rows(job, &picks, plane, first, last, 1, 2);
        else if (sizes.width > LANES) pool_rows(job, &picks, plane, first, last, 2, 1);
        else pool_rows(job, &picks, plane, first, last, 1, 1);
    }
}
