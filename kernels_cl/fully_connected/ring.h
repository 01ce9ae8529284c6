// A work-group's activations, passing through a ring of slots in local memory. Hopper's copy engine fills them.
//
// The four warps take the stages in order and execute each wgmma together. So once a product has ended for the first
// work-item, no warp needs the earlier slots, and that work-item refills them without a barrier.
#pragma once

#include "stages.h"

// As many as OpenCL's local memory holds, up to 16.
#define FITTING_SLOTS ((uint)(47 * 1024 / sizeof(Stage)))
#define SLOTS (FITTING_SLOTS < 16 ? FITTING_SLOTS : 16)

typedef struct {
    Stage stages[SLOTS];
    ulong arrivals[SLOTS];  // an mbarrier each, whose phase flips when a copy has arrived
} Slots;

typedef struct {
    __local Slots *slots;
    __global const Stage *first;
    uint count;
} Ring;

#define LOCAL_ADDRESS(pointer) "r"((uint)(size_t)(pointer))

INLINE void start_filling(Ring ring, uint number) {
    if (number >= ring.count) return;
    // Groups that split K take steps in turn.
    uint step = number / STAGES_IN_A_STEP * (uint)get_num_groups(1), slot = number % SLOTS;
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %3; "
                 "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], %3, [%0];"
                 :
                 : LOCAL_ADDRESS(&ring.slots->arrivals[slot]), LOCAL_ADDRESS(&ring.slots->stages[slot]),
                   "l"(ring.first + step * STAGES_IN_A_STEP + number % STAGES_IN_A_STEP), "n"((uint)sizeof(Stage))
                 : "memory");
}

// The group must have a step to take.
INLINE Ring open_ring(__local Slots *slots, __global const activation *staged, Place place, uint k) {
    uint steps = (k - 1 - place.first_k) / place.k_stride + 1, item = get_local_id(0);
    __global const Stage *first = (__global const Stage *)staged + stage_number(place.row, place.first_k, k);
    Ring ring = {slots, first, steps * STAGES_IN_A_STEP};
    if (item < SLOTS) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async.shared::cta;"
                     : : LOCAL_ADDRESS(&slots->arrivals[item]) : "memory");
        start_filling(ring, item);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return ring;
}

INLINE __local const Stage *await_stage(Ring ring, uint number) {
    asm volatile("{.reg .pred arrived; again: mbarrier.try_wait.parity.shared::cta.b64 arrived, [%0], %1; "
                 "@!arrived bra again;}"
                 : : LOCAL_ADDRESS(&ring.slots->arrivals[number % SLOTS]), "r"(number / SLOTS % 2) : "memory");
    return &ring.slots->stages[number % SLOTS];
}

// Call it once a product of stage `number` has started, and all those of the stage before have ended.
INLINE void release_previous(Ring ring, uint number) {
    if (number && get_local_id(0) == 0) start_filling(ring, number - 1 + SLOTS);
}
