// Int4 fully-connected: y[m, n] = sum over k of x[m, k] * (w[n, k] - zero) * scale + bias[n], summed in f32.
//
//   quantize     with DYNAMIC_GROUP: turns each group of activations into int8 and a scale
//   decode       for few rows: weights go straight to registers, and the items of a group split K
//   prefill      for many rows: a group multiplies tiles that it holds in local memory
//   sum_splits   where several groups split K too: adds up what they found
//
// decode and prefill come twice, in portable OpenCL C and for NVIDIA's tensor cores. Each reads every layout.
// fully_connected/layout.h describes the data, and fully_connected/tiles.h has the tunables.

#include "fully_connected/tiles.h"

#if DYNAMIC_GROUP
#include "fully_connected/quantize.cl"
#endif

#if TENSOR_CORES
#include "fully_connected/tensor_cores.cl"
#elif PREFILL
#include "fully_connected/prefill.cl"
#else
#include "fully_connected/decode.cl"
#endif

__kernel void sum_splits(__global element *y, __global const float *partials, __global const float *bias, int m, int n,
                         int splits) {
    size_t at = get_global_id(0), count = (size_t)m * n;
    if (at >= count) return;
    float sum = bias[at % n];
    for (int split = 0; split < splits; split++) sum += partials[split * count + at];
    store_element(y + at, sum);
}
