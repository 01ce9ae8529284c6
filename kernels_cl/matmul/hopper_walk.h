// Which tiles a work-group makes, and which steps of each. Part of hopper.h.
//
// Work-groups take whole tiles in turn, which can leave most of them idle in the last wave. With STREAM_K, the steps
// of the last two waves' tiles are laid end to end, and each work-group takes an equal run of them:
//
//   tiles         |   0    |   1    |   2    |   3    |
//   work-groups   |     0     |     1     |     2     |
//
// A tile belongs to the work-group that has its first step. The others leave their sums in scratch memory, each behind
// a flag. They do that first, and the owner needs them last, so it seldom waits. It adds them in a fixed order.
#pragma once

#include "../shared/rendezvous.h"

#ifndef STREAM_K
#define STREAM_K 0  // 1: the work-groups share the last tiles' steps evenly. There must be a step for each
#endif

#define FLAG_BYTES 128
// Scratch memory starts with any content, so a raised flag is a value that nothing else leaves there.
#define RAISED 0xC2B2AE3D27D4EB4Ful

typedef struct {
    uint tile;
    uint2 own;                     // the first of this work-group's steps in that tile, and their end
    uint steps, whole_tiles;       // the steps of any tile, and how many tiles are not shared
    uint shared_steps, next, end;  // the steps of all the others, and what is left of this work-group's run of them
} Walk;

INLINE uint start_of_run(Walk walk, uint group) { return group * walk.shared_steps / (uint)get_num_groups(0); }

// Moves to the next tile, and returns whether there is one. A work-group of a split has only its first.
INLINE bool next_tile(Walk *walk) {
    if (SPLITS_K) return false;
    if ((walk->tile += get_num_groups(0)) < walk->whole_tiles) return true;
    if (!STREAM_K || walk->next == walk->end) return false;
    uint first = walk->next % walk->steps, count = min(walk->steps - first, walk->end - walk->next);
    walk->tile = walk->whole_tiles + walk->next / walk->steps;
    walk->own = (uint2)(first, first + count);
    walk->next += count;
    return true;
}

INLINE Walk start_walk(uint tile, uint tiles, uint steps) {
    Walk walk = {tile, own_steps(steps), steps, tiles};
    if (!STREAM_K) return walk;
    uint groups = get_num_groups(0);
    walk.whole_tiles = (max(tiles / groups, 1u) - 1) * groups;
    walk.shared_steps = (tiles - walk.whole_tiles) * steps;
    walk.next = start_of_run(walk, tile), walk.end = start_of_run(walk, tile + 1);
    walk.tile -= groups;
    next_tile(&walk);
    return walk;
}

// Each warp of each work-group has a flag, and then room for its sums.
INLINE __global ulong *flag_of(__global void *scratch, uint group, uint warp) {
    return (__global ulong *)scratch + (group * MULTIPLYING_WARPS + warp) * ((FLAG_BYTES + WARP_M * WARP_N * 4) / 8);
}
INLINE __global sum *sums_behind(__global ulong *flag) { return (__global sum *)(flag + FLAG_BYTES / 8) + LANE; }

INLINE void raise_flag(__global ulong *flag) {
    meet_in_warp();
    if (LANE == 0) asm volatile("st.release.gpu.global.u64 [%0], %1;" : : "l"(flag), "l"(RAISED) : "memory");
}

// The wait ends, since a work-group raises its flag before it waits for any other.
INLINE void await_and_lower_flag(__global ulong *flag) {
    await_value(flag, RAISED);
    if (LANE == 0) *flag = 0;
}

// Returns whether this work-group owns the tile. If so, `sums` are then the totals. They move one by one: with vectors
// the compiler lays out the registers worse for the steps.
INLINE bool join_runs(Walk walk, sum *sums, __global void *scratch, uint warp) {
    if (!STREAM_K) return true;
    uint group = get_group_id(0);
    if (walk.own.x > 0) {
        __global ulong *flag = flag_of(scratch, group, warp);
        UNROLL for (int i = 0; i < LANE_SUMS; i++) sums_behind(flag)[32 * i] = sums[i];
        raise_flag(flag);
        return false;
    }
    uint tile_end = (walk.tile - walk.whole_tiles + 1) * walk.steps;
    _Pragma("unroll 1") while (walk.own.y < walk.steps && start_of_run(walk, ++group) < tile_end) {
        __global ulong *flag = flag_of(scratch, group, warp);
        await_and_lower_flag(flag);
        UNROLL for (int i = 0; i < LANE_SUMS; i++) sums[i] += sums_behind(flag)[32 * i];
    }
    return true;
}
