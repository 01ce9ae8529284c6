// prefill with Hopper's wgmma, for f16 or quantized activations.
//
// A group stays on its compute unit, and does one job after another. Its warpgroups, of four warps each, have roles:
//
//   copiers       bring weights, scales and activations into a ring in local memory      stages.h
//   quantizers    with FUSED, turn the activations there into int8                       quantize_stage.h
//   multipliers   each make 64 channels of the tile's TILE_M rows                        warpgroup_products.h
//
// A running wgmma takes over half of the cycles in which other instructions could issue, so their time mostly adds to
// its own. What counts is how few they are, and that two warpgroups hide each other's waits. So a narrow tile has two
// LAYERS of multipliers, which take steps in turn.
//
// A job is a tile or, where tiles would leave compute units idle, a run of its steps. warpgroup_splits.h adds runs up.

#ifndef TENSOR_CORES
#define TENSOR_CORES 1
#define PREFILL 1
#define WARPGROUPS 1
#define TILE_M 64
#define TILE_N 16
#define TILE_K 128
#define BLOCKS 4
#define WG 128
#define GROUP_ITEMS 256
#endif
#ifndef STAGES
#define STAGES 3  // steps that local memory holds
#endif
#ifndef LENDS_REGISTERS
#define LENDS_REGISTERS 0  // 1: the multipliers need more than an equal share
#endif
#ifndef COPY_ENGINE
#define COPY_ENGINE 0  // 1: the copy engine brings the activations. It starts later, and then saves instructions
#endif
#ifndef TAKES_TURNS
#define TAKES_TURNS 0  // 1: the warpgroups start their products in turn
#endif
#ifndef USED_ROWS
#define USED_ROWS TILE_M  // or 8 or 24, where M is no more than that
#endif
#ifndef SPLIT
#define SPLIT 1  // groups that share the K of each tile of the last wave
#endif
#ifndef COMPUTE_UNITS
#define COMPUTE_UNITS 132  // work-groups in a wave
#endif
#ifndef SLICE_K
#define SLICE_K 64  // whose weights are unpacked at once: a span or part of one
#endif

#include "quantize_stage.h"
#include "warpgroup_products.h"
#include "warpgroup_splits.h"

#if TAKES_TURNS && (LAYERS > 1 || WG == 128)
#error unsupported: turns need several warpgroups, in one layer
#endif
#if TILE_M % 16 || TILE_N != 16 || TILE_K % 128 || BLOCKS % 4 || STAGES % LAYERS
#error unsupported: wgmma needs rows in 16s, TILE_N 16, steps in 128s, warps in fours, and LAYERS to divide STAGES
#endif

// After the stages: where a tensor map is drafted, and two sets of mbarriers.
#define DRAFT_AT (STAGES * STAGE_BYTES)
#define BARRIERS_AT (DRAFT_AT + TENSOR_MAP_BYTES)

INLINE float2 load_bias(Output output, uint channel) {
    volatile __global const float *bias = output.bias;  // or the compiler puts the loads off until the end
    return (float2)(bias[min(channel, output.n - 1)], bias[min(channel + 1, output.n - 1)]);
}

INLINE void multiply_jobs(Work work, Cursor at, Output output) {
    at.stage = LAYER;
    open_turns();
    FOR_JOBS(number, work) {
        Job job = job_of(work, number);
        Origin first = origin_of(work, job);
        first.row += 2 * QUARTER, first.channel += LANE_CHANNEL;
        float2 bias = load_bias(output, first.channel);
        if (job.is_part && LAYER == 0) open_rendezvous(counter_of(output, job), SPLIT);
        float totals[LANE_SUMS] = {0};
        job.first_step += LAYER;
        if (SPLIT * LAYERS == 1 || job.first_step < job.end_step) multiply_job(totals, work, job, &at);
        if (LAYERS > 1 && !join_layers(totals, work.ring)) return;
        Target target = target_of(output, first);
        if (job.is_part) join_splits(output, target, job, totals, bias);
        else store_totals(output, target, totals, bias);
        if (LAYERS > 1) return;
    }
}

MULTIPLY_KERNEL(prefill) {
    DECLARE_LOCAL_BYTES(ring, BARRIERS_AT + 2 * RING_BARRIER_BYTES);
    REQUIRE_RESIDENT(1);
    Work work = work_of(ring, m, k, n);
    Cursor start = prepare_ring(ring + BARRIERS_AT, COPIERS + COPY_ENGINE, BLOCKS);
    if (FUSED) prepare_ring(as_quantizer(start).barriers, 1, patches_in_stage(m));

    uint item = get_local_id(0);
    if (item < WG) {
        KEEP_REGISTERS(inc, MULTIPLIER_REGISTERS);
        await_ring();
        multiply_jobs(work, start, (Output){y, partials, bias, m, n});
    } else if (!FUSED || item < WG + COPIERS) {
        KEEP_REGISTERS(dec, COPIER_REGISTERS);
        __global TensorMap *map = (__global TensorMap *)maps + get_group_id(0);
        copy_jobs(work, start, (Inputs){x, x_scales, weights, scales, zeros, m, k, n}, map, ring + DRAFT_AT);
    } else {
        await_ring();
        quantize_jobs(work, start, patches_in_stage(m));
    }
}
