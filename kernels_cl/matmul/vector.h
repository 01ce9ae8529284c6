// matmul.cl's product where M = 1 or N = 1: a matrix times a vector, which is bound by reading the matrix.
// It also takes a few rows of x by a small y. Each row has its own work-groups, which share y in the cache.
//
// A line is one output's elements of the matrix. SLICES work-items share a line, each taking every SLICES-th k, and
// add up their sums in local memory. Items that are neighbours read neighbouring elements:
//
//   stored along k:  line 0 | 0 1 2 3 0 1 2 3 ...      stored across:  k 0 | 0 1 2 3
//                    line 1 | 4 5 6 7 4 5 6 7 ...                      k 1 | 4 5 6 7
//
// With RUN = 4, each of those numbers stands for four elements, which move in one load. Work-groups that split K
// take its runs in turn as well.
#pragma once

#include "types.h"

#include "../shared/split_k.h"  // SPLITS_K

#ifndef WG
#define WG 256  // work-items in a work-group: a power of two
#endif
#ifndef SLICES
#define SLICES 32  // work-items that share a line: a power of two, up to WG
#endif
#ifndef ONE_ROW
#define ONE_ROW 1  // 1: the vector is a row of x, and the matrix is y; 0: N = 1, and it is x
#endif
#ifndef RUN
#define RUN 1  // 4: the stored rows of the matrix are a multiple of 4 long
#endif

#define ALONG_K (ONE_ROW ? TRANS_Y : !TRANS_X)
#define RUN_K (ALONG_K ? RUN : 1)
#define RUN_LINES (ALONG_K ? 1 : RUN)
#define TEAMS (WG / SLICES)
#define SLICE_PITCH (ALONG_K ? 1 : TEAMS)
#define SUM_BLOCK 256  // terms that are summed separately, so that those of a long sum stay similar in size

INLINE sum4 load_run(__global const element *from, int count) {
    return count == 4 ? load_four(from) : (sum4)(load_one(from));
}

__kernel __attribute__((reqd_work_group_size(WG, 1, 1))) void matmul(MATMUL_ARGUMENTS) {
    __local sum shared[RUN_LINES][WG];
    __local int is_last;
    uint lines = ONE_ROW ? n : m, groups = (lines - 1) / (TEAMS * RUN_LINES) + 1, item = get_local_id(0);
    uint rows = ONE_ROW ? m : 1, row = (uint)get_group_id(0) % rows, group = (uint)get_group_id(0) / rows;
    size_t batch = group / groups;
    uint slice = item / SLICE_PITCH % SLICES;
    uint line = (group % groups * TEAMS + (ALONG_K ? item / SLICES : item % TEAMS)) * RUN_LINES;
    x += (size_t)pair_of(pairs, batch).x * m * k;
    y += (size_t)pair_of(pairs, batch).y * k * n;
    __global const element *vector = ONE_ROW ? x + row * k : y;
    __global const element *matrix = (ONE_ROW ? y : x) + min(line, lines - RUN_LINES) * (ALONG_K ? k : 1);

    sum4 total = 0;
    uint start = ((SPLITS_K ? get_group_id(1) * SLICES : 0) + slice) * RUN_K, stride = SPLITS * SLICES * RUN_K;
    open_counter(scratch);
    for (uint first = start; first < k; first += SUM_BLOCK * stride) {
        uint end = min(first + SUM_BLOCK * stride, (uint)k);
        sum4 part = 0;
        _Pragma("unroll 8") for (uint at = first; at < end; at += stride)
            part += load_run(matrix + at * (ALONG_K ? 1 : lines), RUN) * load_run(vector + at, RUN_K);
        total += part;
    }

    sum totals[4] = {RUN_K == 4 ? total.x + total.y + (total.z + total.w) : total.x, total.y, total.z, total.w};
    UNROLL for (int i = 0; i < RUN_LINES; i++) shared[i][item] = totals[i];
    for (uint distance = SLICES / 2; distance > 0; distance /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (int i = 0; i < RUN_LINES; i++)
            if (slice < distance) shared[i][item] += shared[i][item + distance * SLICE_PITCH];
    }
    bool stores = slice == 0 && line < lines;
    UNROLL for (int i = 0; i < RUN_LINES; i++) totals[i] = shared[i][item];
    if (!join_splits(totals, 4, WG, stores, scratch, &is_last) || !stores) return;
    out += (batch * rows + row) * lines + line;
    UNROLL for (int i = 0; i < RUN_LINES; i++)
        store_one(out + i, scaled(totals[i], scale + INT8 * ONE_ROW * (line + i), alpha));
}
