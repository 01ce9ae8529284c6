// Rows of under two vectors, for which cpu/softmax.c's three passes would mostly wait for each other's stores.
#pragma once

#define NARROW_COLS (2 * LANES)
#define STAGED_VECTORS 64

// For the shortest rows: each lane takes a row, so nothing is summed across lanes. Several sets of LANES rows are
// staged at once, since a vector can't be loaded quickly from single elements that were only just stored.
static void softmax_by_lanes(element *y, const element *x, size_t rows, size_t cols) {
    element staged[STAGED_VECTORS * LANES];
    size_t pitch = STAGED_VECTORS / cols * LANES;
    for (size_t count; rows; rows -= count, x += count * cols, y += count * cols) {
        count = smaller(rows, pitch);
        for (size_t col = 0; col < cols; col++) {
            _Pragma("GCC unroll 4") for (size_t row = 0; row < count; row++)
                staged[col * pitch + row] = x[row * cols + col];
            for (size_t row = count; row % LANES; row++) staged[col * pitch + row] = 0;
        }
        for (element *set = staged; set < staged + count; set += LANES) {
            vf32 powers[NARROW_COLS], top = load_elements(set), sum = vf_splat(0);
            for (size_t col = 1; col < cols; col++) top = vf_max(top, load_elements(set + col * pitch));
            for (size_t col = 0; col < cols; col++)
                sum += powers[col] = power_of_e(load_elements(set + col * pitch) - top);
            vf32 scale = vf_splat(1) / sum;
            for (size_t col = 0; col < cols; col++) store_elements(set + col * pitch, powers[col] * scale);
        }
        for (size_t col = 0; col < cols; col++)
            _Pragma("GCC unroll 4") for (size_t row = 0; row < count; row++)
                y[row * cols + col] = staged[col * pitch + row];
    }
}

#define ROWS_AT_ONCE 4  // whose chains of dependent instructions overlap

// A row in `vectors` registers. The last one reaches into the next row: those lanes are read as -inf, and what is
// written to them is overwritten by that row.
INLINE void softmax_in_registers(element *y, const element *x, size_t rows, size_t cols, int vectors) {
    typedef union {
        vf32 values;
        vu32 bits;
    } Vector;
    Vector lowest = {vf_splat(-__builtin_inff())};
    vu32 exists;
    for (int lane = 0; lane < LANES; lane++) exists[lane] = (vectors - 1) * LANES + lane < cols ? ~0u : 0;
    for (; rows; rows -= ROWS_AT_ONCE, x += ROWS_AT_ONCE * cols, y += ROWS_AT_ONCE * cols) {
        vf32 first[ROWS_AT_ONCE], last[ROWS_AT_ONCE];
        UNROLL for (int row = 0; row < ROWS_AT_ONCE; row++) {
            Vector end = {load_elements(x + row * cols + (vectors - 1) * LANES)};
            end.bits = (end.bits & exists) | (lowest.bits & ~exists);
            first[row] = lowest.values;
            if (vectors > 1) first[row] = load_elements(x + row * cols);
            vf32 top = vf_splat(vf_max_lanes(vf_max(first[row], end.values)));
            first[row] -= top, last[row] = end.values - top;
        }
        UNROLL for (int row = 0; row < ROWS_AT_ONCE; row++)
            first[row] = power_of_e(first[row]), last[row] = power_of_e(last[row]);
        UNROLL for (int row = 0; row < ROWS_AT_ONCE; row++) {
            vf32 sums = last[row];
            if (vectors > 1) sums += first[row];
            vf32 scale = vf_splat(1 / vf_sum_lanes(sums));
            if (vectors > 1) store_elements(y + row * cols, first[row] * scale);
            store_elements(y + row * cols + (vectors - 1) * LANES, last[row] * scale);
        }
    }
}

static void softmax_narrow_rows(element *y, const element *x, size_t rows, size_t cols) {
    // The last row is left out, since it has none to reach into.
    size_t whole = 2 * cols > LANES ? (rows - 1) / ROWS_AT_ONCE * ROWS_AT_ONCE : 0;
    if (cols > LANES) softmax_in_registers(y, x, whole, cols, 2);
    else softmax_in_registers(y, x, whole, cols, 1);
    softmax_by_lanes(y + whole * cols, x + whole * cols, rows - whole, cols);
}
