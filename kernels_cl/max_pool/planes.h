// Global pooling on a GPU: a plane is one run of memory, which a team of PLANE_TEAM work-items reads in turn.
// Part of max_pool.cl.
#pragma once

#include "../shared/team.h"

#define MAX_GROUP 256
#define PLANE_ELEMENTS (WINDOW_H * WINDOW_W)

__kernel void max_pool_planes(__global element *restrict y, __global const element *restrict x, Sizes sizes) {
    __local float shared[MAX_GROUP];
    size_t plane = get_global_id(0) / PLANE_TEAM;
    uint lane = get_local_id(0) % PLANE_TEAM;
    x += min(plane, (size_t)sizes.planes - 1) * PLANE_ELEMENTS;
    float best = -INFINITY;
    _Pragma("unroll 16") for (uint first = 0; first < PLANE_ELEMENTS; first += PLANE_TEAM)
        best = maximum(best, load_element(x + min(first + lane, PLANE_ELEMENTS - 1u)));
    // A team's maximum drops NaN, and its sum keeps it.
    float nan_or_zero = team_reduce(TEAM_SUM, isnan(best) ? best : 0, PLANE_TEAM, shared);
    best = team_reduce(TEAM_MAX, best, PLANE_TEAM, shared);
    if (lane == 0 && plane < sizes.planes) store_element(y + plane, isnan(nan_or_zero) ? nan_or_zero : best);
}
