// The warps of warpgroup_prefill.cl have roles, and hand the stages of a ring in local memory from one to the next:
//
//   copiers -> multipliers -> copiers        with FUSED: copiers -> quantizers -> multipliers -> copiers
//
// The first WG work-items multiply, the next warpgroup copies, and any others quantize. All go through the same jobs
// and steps, each role at its own pace.
#pragma once

#include "lanes.h"

#include "../shared/ring.h"
#include "../shared/tma.h"

#define LAYER_ITEMS (32 * BLOCKS)
#define COPIERS 128
#define QUANTIZERS (GROUP_ITEMS - WG - COPIERS)

#define LAYER (LAYERS > 1 ? same_in_warp((uint)get_local_id(0) / LAYER_ITEMS) : 0)
#define COPIER ((uint)get_local_id(0) % COPIERS)

// Work-items start with equal shares of a compute unit's registers. Copiers may give most of theirs to the multipliers.
#define FIRST_REGISTERS (65536 / GROUP_ITEMS / 8 * 8)
#define COPIER_REGISTERS (WG == 256 ? 40 : 32)
#define MULTIPLIER_REGISTERS ((FIRST_REGISTERS * GROUP_ITEMS - COPIER_REGISTERS * COPIERS) / WG / 8 * 8)

// The ring's address, and the jobs of the whole launch. The tiles that would leave a last wave part empty come first,
// as SPLIT jobs each. Every other tile is one job.
typedef struct {
    uint ring, row_tiles, steps, split_tiles, jobs;
} Work;

INLINE Work work_of(uint ring, uint m, uint k, uint n) {
    uint row_tiles = (m + TILE_M - 1) / TILE_M, tiles = row_tiles * ((n + GROUP_CHANNELS - 1) / GROUP_CHANNELS);
    uint split_tiles = SPLIT > 1 ? tiles % COMPUTE_UNITS : 0;
    return (Work){ring, row_tiles, (k + TILE_K - 1) / TILE_K, split_tiles, tiles + split_tiles * (SPLIT - 1)};
}

typedef struct {
    uint tile, split, first_step, end_step;
    bool is_part;  // of a split tile
} Job;

INLINE Job job_of(Work work, uint number) {
    if (number >= work.split_tiles * SPLIT) return (Job){number - work.split_tiles * (SPLIT - 1), 0, 0, work.steps};
    uint split = number % SPLIT;
    return (Job){number / SPLIT, split, split * work.steps / SPLIT, (split + 1) * work.steps / SPLIT, true};
}

#define FOR_JOBS(number, work) \
    _Pragma("unroll 1") for (uint number = get_group_id(0); number < (work).jobs; number += get_num_groups(0))
#define FOR_STEPS(step, job, stride) \
    _Pragma("unroll 1") for (uint step = (job).first_step; step < (job).end_step; step += (stride))

// A first row and a first channel.
typedef struct {
    uint row, channel;
} Origin;

// Rows vary fastest, so that groups that run together share their weights in the cache.
INLINE Origin origin_of(Work work, Job job) {
    return (Origin){job.tile % work.row_tiles * TILE_M, job.tile / work.row_tiles * GROUP_CHANNELS};
}

// Each role calls this once, before it uses an mbarrier. Copiers start their first copies before that.
INLINE void await_ring(void) { asm volatile("bar.sync 0;" : : : "memory"); }

// Quantizers end their reading of a stage at a second set of mbarriers, where the multipliers wait for it.
INLINE Cursor as_quantizer(Cursor at) { return (Cursor){at.barriers + RING_BARRIER_BYTES, at.stage, at.lap}; }
INLINE void await_quantizing(Cursor at) { await_flip(empty_barrier(as_quantizer(at)), at.lap); }
