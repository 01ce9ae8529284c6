// Adds up the sums of work-groups that each took part of a tile's K, and writes the results. Part of hopper.h.
//
// A quad is four sums of each lane of a warp, and the work-groups take turns to own a tile's quads. A warp leaves the
// quads that others own in scratch memory, and waits for the same warp of the other work-groups. Then it adds up its
// own quads in a fixed order, so results repeat bit for bit. So all share the adding, where in split_k.h one does it.
//
//   scratch   | a counter for each warp of each tile | tile 0, warp 0: quad 0 of each split, quad 1 of each ... | ...
//
// The wait ends, since a GPU starts work-groups in order, and has room for a whole wave of tiles with all their splits.
#pragma once

#include "../shared/rendezvous.h"

#define STAGING_BYTES 0
#define QUADS (LANE_SUMS / 4)
#define LOADS_AT_ONCE 16

// One warp's part in its tile's exchange.
typedef struct {
    __global ulong *counter;
    __global uint4 *parts;
    uint split, splits, first_owned;
} Exchange;

INLINE Exchange open_exchange(__global void *scratch, uint tiles, uint tile, uint warp) {
    uint split = get_group_id(1), splits = SPLITS;
    size_t number = (size_t)tile * MULTIPLYING_WARPS + warp, all = (size_t)tiles * MULTIPLYING_WARPS;
    __global ulong *counter = (__global ulong *)((__global char *)scratch + number * RENDEZVOUS_BYTES);
    __global uint4 *parts = (__global uint4 *)((__global char *)scratch + all * RENDEZVOUS_BYTES);
    open_rendezvous(counter, splits);
    return (Exchange){counter, parts + number * QUADS * splits * 32 + LANE, split, splits,
                      (split + warp * QUADS) % splits};
}

INLINE void store_bits(__global result *to, uint bits) {
    if (RESULT_BYTES == 4) *(__global uint *)to = bits;
    else *(__global ushort *)to = bits;
}

INLINE void store_quad(Output output, sum4 four, uint quad, uint3 corner) {
    UNROLL for (uint which = 0; which < 2; which++) {
        uint2 at = corner.xy + place_of_pair(2 * quad + which), bits = results_of(output, four, which, at.y);
        __global result *to = address_in(output, corner.z, at.x, at.y);
        if (at.x >= output.m || at.y >= output.n) continue;
        if (OUT_ALIGNMENT >= 2 * RESULT_BYTES) {
            if (RESULT_BYTES == 4) *(__global uint2 *)to = bits;
            else *(__global uint *)to = bits.x;
        } else {
            store_bits(to, bits.x);
            if (at.y + 1 < output.n) store_bits(to + 1, RESULT_BYTES == 4 ? bits.y : bits.x >> 16);
        }
    }
}

INLINE void meet_multiplying_warps(void) { asm volatile("bar.sync 1, %0;" : : "n"(GROUP - COPIERS) : "memory"); }

// Own quads wait in the ring, where a loop can index them.
INLINE void exchange_and_store(Output output, Exchange exchange, const sum *sums, uint ring, uint3 corner, uint warp) {
    uint splits = exchange.splits, kept = ring + (warp * ((QUADS + 1) / 2) * 32 + LANE) * 16;
    meet_multiplying_warps();  // none still reads the ring
    UNROLL for (uint quad = 0, owned = exchange.first_owned; quad < QUADS; quad++) {
        uint4 bits = as_uint4(four_of(sums, quad));
        if (quad != owned) exchange.parts[(quad * splits + exchange.split) * 32] = bits;
        else store_to_local(kept + quad / 2 * 512, bits), owned += splits;
    }
    arrive_at(exchange.counter, exchange.split, splits);
    if (exchange.first_owned >= QUADS) return;
    await_members(exchange.counter);

    sum4 total = 0;
    for (uint2 next = (uint2)(exchange.first_owned, 0), at = next; at.x < QUADS;) {  // a quad and a split
        uint4 parts[LOADS_AT_ONCE];
        UNROLL for (int i = 0; i < LOADS_AT_ONCE; i++) {
            parts[i] = 0;
            if (next.x < QUADS && next.y != exchange.split)
                parts[i] = load_past_own_cache(exchange.parts + (next.x * splits + next.y) * 32);
            if (++next.y == splits) next = (uint2)(next.x + splits, 0);
        }
        UNROLL for (int i = 0; i < LOADS_AT_ONCE; i++) {
            total += as_sum4(parts[i]);
            if (++at.y < splits) continue;
            store_quad(output, total + as_sum4(load_local_quad(kept + at.x / 2 * 512)), at.x, corner);
            total = 0, at = (uint2)(at.x + splits, 0);
            if (at.x >= QUADS) return;
        }
    }
}
