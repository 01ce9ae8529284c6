// How the work-groups of warpgroup_prefill.cl that each took part of a tile's K add up their totals, and store them.
//
// They own a warp's quads in turn. A warp leaves the quads that others own in scratch memory, and waits for the same
// warp of the other work-groups. Then it adds up its own quads in a fixed order, so results repeat bit for bit.
//
//   scratch   | tile 0, warp 0: a counter, quad 0 from each split but its owner, quad 1 ... | tile 0, warp 1: ... |
#pragma once

#include "warpgroup_stores.h"

#include "../shared/rendezvous.h"

#define QUAD_BYTES (32 * 16)  // of a warp
#define OWNED_QUADS ((QUADS + SPLIT - 1) / SPLIT)

INLINE __global ulong *counter_of(Output output, Job job) {
    size_t warp = job.tile * BLOCKS + WARP_CHANNEL / TILE_N;
    return (__global ulong *)output.partials + warp * ((RENDEZVOUS_BYTES + QUADS * (SPLIT - 1) * QUAD_BYTES) / 8);
}

INLINE void join_splits(Output output, Target target, Job job, const float *totals, float2 bias) {
    __global ulong *counter = counter_of(output, job);
    __global float4 *parts = (__global float4 *)(counter + RENDEZVOUS_BYTES / 8) + get_local_id(0) % 32;
    // Each warp starts its turns at another split, so that all splits have work when there are few quads.
    uint first_owned = (job.split + WARP_CHANNEL / TILE_N * QUADS) % SPLIT;

    float4 owned[OWNED_QUADS];
    UNROLL for (int quad = 0; quad < QUADS; quad++) {
        uint distance = (first_owned + SPLIT - quad % SPLIT) % SPLIT;  // from the quad's owner
        float4 four = quad_of(totals, quad);
        store_if(parts + (int)(distance - 1) * 32 + quad * (SPLIT - 1) * 32, four, distance && 8 * quad < target.rows);
        if (distance == 0 || quad % SPLIT == 0) owned[quad / SPLIT] = four;
    }
    arrive_at(counter, job.split, SPLIT);
    if (first_owned >= QUADS) return;
    await_members(counter);

    parts += first_owned * (SPLIT - 1) * 32;
    target.rows = min(target.rows, USED_ROWS - 2 * (int)QUARTER);
    skip_quads(output, &target, first_owned);
    UNROLL for (int turn = 0; turn < OWNED_QUADS; turn++) {
        bool exists = 8 * SPLIT * turn < target.rows;
        UNROLL for (int other = 0; other < SPLIT - 1; other++)
            owned[turn] += load_fresh_or_zeros(parts + (turn * SPLIT * (SPLIT - 1) + other) * 32, exists);
    }
    UNROLL for (int turn = 0; turn < OWNED_QUADS; turn++, skip_quads(output, &target, SPLIT))
        store_quad(output, target, owned[turn], bias);
}
