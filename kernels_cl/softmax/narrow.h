// softmax.cl's kernel for rows of up to 32 elements, which are too short to share among work-items.
//
// A work-group's rows are one run of memory, which it moves to local memory and back in aligned vectors. In between,
// each work-item takes ROWS_PER_ITEM whole rows in registers.
#pragma once

#define ROWS_PER_ITEM (NARROW < 16 ? 16 / NARROW : 1)
#define GROUP_ROWS (WG * ROWS_PER_ITEM)
#define MOST_VECTORS (ROWS_PER_ITEM * NARROW / VEC)  // that a work-item moves
// After every 32 floats comes a gap, so that at most two of a warp's rows share a bank. A gap of one float does that
// for every length but 31, whose rows it would all put on the same bank.
#define WIDEST_GAP (NARROW == 32 ? 3 : 1)
#define STAGED(at) staged[(at) + (at) / 32 * (COLS == 31 ? WIDEST_GAP : 1)]
#define FOR_VECTORS(k, at) \
    UNROLL for (uint k = 0, at = item * VEC; k < MOST_VECTORS; k++, at += WG * VEC) if (at < whole)
#define FOR_COLUMNS(i) UNROLL for (uint i = 0; i < NARROW; i++) if (i <= NARROW / 2 || i < COLS)

__kernel __attribute__((reqd_work_group_size(WG, 1, 1))) void softmax_narrow(
    __global element *restrict y, __global const element *restrict x, int rows, int cols) {
    __local float staged[GROUP_ROWS * NARROW / 32 * (32 + WIDEST_GAP) + 32];
    size_t first_row = get_group_id(0) * GROUP_ROWS;
    uint item = get_local_id(0), own_rows = min((uint)GROUP_ROWS, (uint)(rows - first_row));
    uint count = own_rows * COLS, whole = count - count % VEC, edge = whole + item;
    x += first_row * COLS;
    y += first_row * COLS;

    float moved[MOST_VECTORS][VEC];
    FOR_VECTORS(k, at) load_vector(moved[k], x + at);
    if (edge < count) STAGED(edge) = load_element(x + edge);
    FOR_VECTORS(k, at) UNROLL for (int i = 0; i < VEC; i++) (&STAGED(at))[i] = moved[k][i];
    barrier(CLK_LOCAL_MEM_FENCE);

    UNROLL for (uint turn = 0; turn < ROWS_PER_ITEM; turn++) {
        uint row = turn * WG + item, start = row * COLS;
        if (row >= own_rows) break;
        float values[NARROW], top = -FLT_MAX, sum = 0;
        FOR_COLUMNS(i) top = fmax(top, values[i] = STAGED(start + i));
        FOR_COLUMNS(i) sum += values[i] = exponential(values[i] - top);
        float scale = 1 / sum;
        FOR_COLUMNS(i) STAGED(start + i) = values[i] * scale;
    }

    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_VECTORS(k, at) {
        UNROLL for (int i = 0; i < VEC; i++) moved[k][i] = (&STAGED(at))[i];
        store_vector(y + at, moved[k]);
    }
    if (edge < count) store_element(y + edge, STAGED(edge));
}
