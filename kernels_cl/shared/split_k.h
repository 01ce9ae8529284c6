// Adds up the sums of work-groups that each took part of K, with no second launch.
//
// Each work-group leaves its sums in scratch memory, and counts itself in. The one that arrives last adds them all, in
// a fixed order, so results repeat bit for bit. No work-group ever waits for another.
//
//   scratch   | a counter for each tile | tile 0: split 0, split 1, ... | tile 1: ... |
//
// The launch's first dimension is the tile, and its second the split. The includer supplies `sum`, `sum4`, `as_sum4`.
#pragma once

#include "fence.h"

#ifndef SPLITS_K
#define SPLITS_K 0  // 1: several work-groups may share a tile's K
#endif

#define SPLITS (SPLITS_K ? (uint)get_num_groups(1) : 1)

// The first of this work-group's steps along k, and their end.
INLINE uint2 own_steps(uint steps) {
    uint split = SPLITS_K ? get_group_id(1) : 0, each = steps / SPLITS, longer = steps % SPLITS;
    return (uint2)(split * each + min(split, longer), (split + 1) * each + min(split + 1, longer));
}

// The sums may lie in an array of vectors.
typedef sum any_sum __attribute__((may_alias));

#if SPLITS_K

#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable

// Scratch memory starts with any content. So a counter counts up from this mark, and a value without it is stale.
#define COUNTER_MARK 0x9E3779B97F4A7C00ul

#ifdef __NV_CL_C_VERSION
INLINE uint4 load_past_own_cache(__global const uint4 *from) {
    uint a, b, c, d;
    asm volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "l"(from));
    return (uint4)(a, b, c, d);
}
#else
INLINE uint4 load_past_own_cache(__global const uint4 *from) { return *(volatile __global const uint4 *)from; }
#endif

// Call it well before join_splits, to hide its latency. If the exchange fails, another work-group has done it.
INLINE void open_counter(__global ulong *scratch) {
    if (get_local_id(0)) return;
    volatile __global ulong *counter = scratch + get_group_id(0);
    ulong seen = *counter;
    if (seen - COUNTER_MARK >= SPLITS) atom_cmpxchg(counter, seen, COUNTER_MARK);
}

// Returns true in the last work-group, whose `sums` are then the totals. `count` is a multiple of 4. A work-item
// whose sums are all past the output's edge isn't `needed`, and moves none.
INLINE bool join_splits(any_sum *sums, int count, uint group_size, bool needed, __global ulong *scratch,
                        __local int *is_last) {
    size_t tile = get_group_id(0), split_pitch = count / 4 * group_size;
    __global uint4 *parts = (__global uint4 *)scratch + (get_num_groups(0) + 1) / 2;
    parts += tile * SPLITS * split_pitch + get_local_id(0);
    UNROLL for (int i = 0; i < count; i += 4) {
        sum4 four = (sum4)(sums[i], sums[i + 1], sums[i + 2], sums[i + 3]);
        if (needed) parts[get_group_id(1) * split_pitch + i / 4 * group_size] = as_uint4(four);
        sums[i] = sums[i + 1] = sums[i + 2] = sums[i + 3] = 0;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        fence_for_the_device();
        *is_last = atom_inc(scratch + tile) == COUNTER_MARK + SPLITS - 1;
        fence_for_the_device();
        if (*is_last) scratch[tile] = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (!*is_last) return false;

    // Enough splits at a time to have about 16 loads in flight. Past the last one, it is read again and left out.
    const int at_once = count > 32 ? 1 : 64 / count;
    _Pragma("unroll 1") for (uint first = 0; needed && first < SPLITS; first += at_once)
        UNROLL for (int split = 0; split < at_once; split++)
            UNROLL for (int i = 0; i < count; i += 4) {
                size_t part = min(first + split, SPLITS - 1) * split_pitch;
                uint4 bits = load_past_own_cache(parts + part + i / 4 * group_size);
                sum4 four = split == 0 || first + split < SPLITS ? as_sum4(bits) : 0;
                sums[i] += four.x, sums[i + 1] += four.y, sums[i + 2] += four.z, sums[i + 3] += four.w;
            }
    return true;
}

#else

INLINE void open_counter(__global ulong *scratch) {}
INLINE bool join_splits(any_sum *sums, int count, uint group_size, bool needed, __global ulong *scratch,
                        __local int *is_last) {
    return true;
}

#endif
