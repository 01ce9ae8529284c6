// A ring of STAGES stages in Hopper's local memory, which a work-group fills and reads with no barrier.
//
// Each stage has two mbarriers. `full` flips when every writer's copies have arrived, and `empty` when every reading
// warp has read them. So warps may drift apart, and some multiply while others do their scalar work.
// Addresses in local memory are 32-bit numbers, as PTX takes them. The includer defines INLINE and STAGES.
#pragma once

#include "hopper_memory.h"
#include "tma.h"

#define RING_BARRIER_BYTES (16 * STAGES)

// Where a work-item is in the ring, as a reader or as a writer.
typedef struct {
    uint barriers, stage, lap;
} Cursor;

INLINE uint full_barrier(Cursor at) { return at.barriers + 16 * at.stage; }
INLINE uint empty_barrier(Cursor at) { return full_barrier(at) + 8; }

INLINE void advance(Cursor *at) {
    bool wraps = at->stage == STAGES - 1;
    at->stage = wraps ? 0 : at->stage + 1;
    at->lap ^= wraps;
}

INLINE void await_flip(uint barrier, uint lap) {
    asm volatile("{.reg .pred flipped; again: mbarrier.try_wait.parity.shared::cta.b64 flipped, [%0], %1; "
                 "@!flipped bra again;}" : : "r"(barrier), "r"(lap) : "memory");
}

// All work-items call this, and then meet at a barrier. `writers` counts work-items, and `readers` warps.
INLINE Cursor prepare_ring(uint barriers, uint writers, uint readers) {
    if (get_local_id(0) == 0)
        _Pragma("unroll") for (Cursor at = {barriers, 0, 0}; at.stage < STAGES; at.stage++)
            asm volatile("mbarrier.init.shared::cta.b64 [%0], %1; mbarrier.init.shared::cta.b64 [%2], %3;"
                         : : "r"(full_barrier(at)), "r"(writers), "r"(empty_barrier(at)), "r"(readers) : "memory");
    return (Cursor){barriers, 0, 0};
}

// A writer starts its asynchronous copies between these two. In the first lap, no stage needs waiting for.
INLINE void begin_filling(Cursor at) { await_flip(empty_barrier(at), at.lap ^ 1); }
INLINE void end_filling(Cursor *at) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" : : "r"(full_barrier(*at)) : "memory");
    advance(at);
}

// A writer that uses the copy engine (tma.h) says how many bytes will arrive, in place of end_filling.
INLINE void expect_bytes(Cursor at, uint count) {
    asm volatile("//sm_90a mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 : : "r"(full_barrier(at)), "r"(count) : "memory");
}

// Enough for a stage that only the copy engine fills.
INLINE void await_stage(Cursor at) { await_flip(full_barrier(at), at.lap); }

// For a stage that work-items' copies fill, and wgmma reads.
INLINE void begin_reading(Cursor at) {
    await_stage(at);
    publish_local_writes();
}
INLINE void end_reading(Cursor *at) {
    meet_in_warp();
    if (get_local_id(0) % 32 == 0)
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" : : "r"(empty_barrier(*at)) : "memory");
    advance(at);
}
