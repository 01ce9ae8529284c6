// matmul.cl's product where M = 1 or N = 1: a matrix times a vector, which is bound by reading the matrix.
//
// A line is one output's elements of the matrix. SLICES work-items share a line, each taking every SLICES-th k, and
// add up their sums in local memory. Items that are neighbours read neighbouring elements:
//
//   stored along k:  line 0 | 0 1 2 3 0 1 2 3 ...      stored across:  k 0 | 0 1 2 3
//                    line 1 | 4 5 6 7 4 5 6 7 ...                      k 1 | 4 5 6 7
#pragma once

#include "types.h"

#ifndef WG
#define WG 256  // work-items in a work-group: a power of two
#endif
#ifndef SLICES
#define SLICES 32  // work-items that share a line: a power of two, up to WG
#endif
#ifndef ONE_ROW
#define ONE_ROW 1  // 1: M = 1, and the matrix is y; 0: N = 1, and it is x
#endif

#define LINES (WG / SLICES)
#define ALONG_K (ONE_ROW ? TRANS_Y : !TRANS_X)
#define SLICE_PITCH (ALONG_K ? 1 : LINES)
#define SUM_BLOCK 256  // terms that are summed separately, so that those of a long sum stay similar in size

__kernel __attribute__((reqd_work_group_size(WG, 1, 1))) void matmul(
    __global result *restrict out, __global const element *restrict x, __global const element *restrict y,
    __global const float *restrict scale, __global const int *restrict pairs, int m, int n, int k, float alpha) {
    __local sum shared[WG];
    uint lines = ONE_ROW ? n : m, groups = (lines + LINES - 1) / LINES, item = get_local_id(0);
    size_t batch = get_group_id(0) / groups;
    uint slice = item / SLICE_PITCH % SLICES;
    uint line = get_group_id(0) % groups * LINES + (ALONG_K ? item / SLICES : item % LINES);
    x += (size_t)pairs[2 * batch] * m * k;
    y += (size_t)pairs[2 * batch + 1] * k * n;
    __global const element *vector = ONE_ROW ? x : y;
    __global const element *matrix = (ONE_ROW ? y : x) + min(line, lines - 1) * (ALONG_K ? k : 1);

    sum total = 0;
    for (uint first = slice; first < k; first += SUM_BLOCK * SLICES) {
        uint end = min(first + SUM_BLOCK * SLICES, (uint)k);
        sum part = 0;
        _Pragma("unroll 8") for (uint at = first; at < end; at += SLICES)
            part += load_one(matrix + at * (ALONG_K ? 1 : lines)) * load_one(vector + at);
        total += part;
    }

    shared[item] = total;
    for (uint distance = SLICES / 2; distance > 0; distance /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (slice < distance) shared[item] += shared[item + distance * SLICE_PITCH];
    }
    if (slice == 0 && line < lines)
        store_one(out + batch * lines + line, scaled(shared[item], scale + INT8 * ONE_ROW * line, alpha));
}
