// Int4 fully-connected: y[m, n] = sum over k of x[m, k] * (w[n, k] - zero) * scale + bias[n], summed in f32.
//
//   quantize     with DYNAMIC_GROUP: turns each group of activations into int8 and a scale. With FUSED,
//                prefill does that itself
//   decode       for few rows: weights go straight to registers, and the work-items of a group split K
//   prefill      for many rows: a group multiplies tiles that it holds in local memory
//   sum_splits   where several groups split K too: adds up what they found. wgmma does that in its own launch
//
// decode and prefill come in portable OpenCL C and for NVIDIA's tensor cores, and prefill also for Hopper's wgmma.
// Each reads every layout.
// fully_connected/layout.h describes the data, and fully_connected/tiles.h has the tunables.

#include "fully_connected/tiles.h"

#if DYNAMIC_GROUP && !FUSED
#include "fully_connected/quantize.cl"
#endif

#if WARPGROUPS
#include "fully_connected/warpgroup_prefill.cl"
#elif TENSOR_CORES && PREFILL
#include "fully_connected/tensor_prefill.cl"
#elif TENSOR_CORES
#include "fully_connected/tensor_decode.cl"
#elif PREFILL
#include "fully_connected/prefill.cl"
#else
#include "fully_connected/decode.cl"
#endif

// A work-item takes one channel in a run of SUM_ROWS rows.
#define SUM_ROWS 4

__kernel void sum_splits(__global element *restrict y, __global const float *restrict partials,
                         __global const float *restrict bias, int m, int n, int splits) {
    uint row_groups = (m + SUM_ROWS - 1) / SUM_ROWS, group = get_group_id(0);
    uint first_row = group % row_groups * SUM_ROWS, channel = group / row_groups * get_local_size(0) + get_local_id(0);
    if (channel >= n) return;
    float sums[SUM_ROWS] = {0};
    _Pragma("unroll 4") for (size_t split = 0; split < splits; split++)
        UNROLL for (int i = 0; i < SUM_ROWS; i++)
            sums[i] += partials[(split * m + readable_row(first_row + i, m)) * n + channel];
    UNROLL for (int i = 0; i < SUM_ROWS; i++)
        if (first_row + i < m) store_element(y + (size_t)(first_row + i) * n + channel, sums[i] + bias[channel]);
}
