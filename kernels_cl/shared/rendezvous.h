// Lets warps of several work-groups wait for each other within a launch, at a counter in scratch memory. NVIDIA only.
//
// The members' work-groups must be numbered so that they run at the same time: a GPU starts work-groups in order.
// If another process holds compute units for seconds, the launch fails, and doesn't hang the GPU.
// The includer defines INLINE.
#pragma once

#include "tma.h"

#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable

#define RENDEZVOUS_BYTES 128  // a cache line for each counter
#define RENDEZVOUS_LOOKS (1 << 24)

// The counter starts at this mark. Member 0 takes away what the others add, so it is there again once all have arrived.
#define RENDEZVOUS_MARK 0x9E3779B97F4A7C00ul

// Scratch memory starts with any content, so a value that is far from the mark is stale. Call this well before
// arriving, to hide its latency. If the exchange fails, another member has done it.
INLINE void open_rendezvous(__global ulong *counter, uint members) {
    if (get_local_id(0) % 32) return;
    ulong seen = *(volatile __global ulong *)counter;
    if (seen - RENDEZVOUS_MARK + members >= 2 * members) atom_cmpxchg(counter, seen, RENDEZVOUS_MARK);
}

// Publishes the warp's stores to the members that wait.
INLINE void arrive_at(__global ulong *counter, uint member, uint members) {
    long step = member ? 1 : 1 - (long)members;
    meet_in_warp();
    if (get_local_id(0) % 32 == 0)
        asm volatile("red.release.gpu.global.add.u64 [%0], %1;" : : "l"(counter), "l"(step) : "memory");
    meet_in_warp();
}

// Returns once another work-group has published this value at `word`.
INLINE void await_value(__global const ulong *word, ulong value) {
    _Pragma("unroll 1") for (uint looks = 0;; looks++) {
        ulong seen;
        asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(seen) : "l"(word) : "memory");
        if (seen == value) break;
        // Fails by storing to null. With `trap` in a kernel, the assembler ignores the registers that setmaxnreg adds.
        if (looks == RENDEZVOUS_LOOKS) asm volatile("st.global.u32 [%0], 0;" : : "l"(0ul));
    }
    meet_in_warp();
}

// For a warp that has arrived.
INLINE void await_members(__global const ulong *counter) { await_value(counter, RENDEZVOUS_MARK); }
