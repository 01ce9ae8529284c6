// The warps of warpgroup_prefill.cl have roles, and hand the stages of a ring in local memory from one to the next:
//
//   copiers -> multipliers -> copiers        with FUSED: copiers -> quantizers -> multipliers -> copiers
//
// The first WG work-items multiply, the next warpgroup copies, and any others quantize. All go through the same tiles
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
#define KEEP_REGISTERS(change, count) \
    if (LENDS_REGISTERS) asm volatile("//sm_90a setmaxnreg." #change ".sync.aligned.u32 %0;" : : "n"(count))

// The ring's address, the tiles of the whole launch, and the steps that this group takes of each of its own.
typedef struct {
    uint ring, row_tiles, tiles, first_step, end_step;
} Work;

#define FOR_TILES(tile, work) \
    _Pragma("unroll 1") for (uint tile = get_group_id(0); tile < (work).tiles; tile += get_num_groups(0))
#define FOR_STEPS(step, work, stride) \
    _Pragma("unroll 1") for (uint step = (work).first_step; step < (work).end_step; step += (stride))

// Rows vary fastest, so that groups that run together share their weights in the cache.
INLINE uint first_row_of(Work work, uint tile) { return tile % work.row_tiles * TILE_M; }
INLINE uint first_channel_of(Work work, uint tile) { return tile / work.row_tiles * GROUP_CHANNELS; }

// Quantizers end their reading of a stage at a second set of mbarriers, where the multipliers wait for it.
INLINE Cursor as_quantizer(Cursor at) { return (Cursor){at.barriers + RING_BARRIER_BYTES, at.stage, at.lap}; }
INLINE void await_quantizing(Cursor at) { await_flip(empty_barrier(as_quantizer(at)), at.lap); }
