// Sums and maxima over a team: `team` consecutive work-items, a power of two that divides the work-group.
// Every work-item of the work-group must make the call, and gets its own team's result.
// `shared` needs a float for each work-item of the work-group, and is free again on return.
#pragma once

#define TEAM_INLINE static inline __attribute__((always_inline))

typedef enum { TEAM_SUM, TEAM_MAX } team_operation;

TEAM_INLINE float team_combine(team_operation operation, float a, float b) {
    return operation == TEAM_SUM ? a + b : fmax(a, b);
}

#ifdef __NV_CL_C_VERSION

#define WARP 32

TEAM_INLINE float warp_reduce(team_operation operation, float value, uint width) {
    _Pragma("unroll") for (uint distance = 1; distance < WARP; distance *= 2) {
        if (distance >= width) break;
        float other;
        asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, 0xffffffff;" : "=f"(other) : "f"(value), "r"(distance));
        value = team_combine(operation, value, other);
    }
    return value;
}

TEAM_INLINE float team_reduce(team_operation operation, float value, uint team, __local float *shared) {
    value = warp_reduce(operation, value, team);
    if (team <= WARP) return value;
    uint item = get_local_id(0), warps = team / WARP;
    if (item % WARP == 0) shared[item / WARP] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    value = shared[(item & -team) / WARP + (item & (warps - 1))];
    barrier(CLK_LOCAL_MEM_FENCE);
    return warp_reduce(operation, value, warps);
}

#else

TEAM_INLINE float team_reduce(team_operation operation, float value, uint team, __local float *shared) {
    uint item = get_local_id(0), lane = item & (team - 1);
    shared[item] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint distance = team / 2; distance > 0; distance /= 2) {
        if (lane < distance) shared[item] = team_combine(operation, shared[item], shared[item + distance]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    value = shared[item - lane];
    barrier(CLK_LOCAL_MEM_FENCE);
    return value;
}

#endif
