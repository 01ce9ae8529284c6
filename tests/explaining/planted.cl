// Kernels with one planted cause of slowness each, which CURED takes away. planted.py also builds them as CUDA.

#ifdef __CUDACC__
#define __kernel extern "C" __global__
#define __global
#define __local __shared__
#define GROUP_SIZE(items) __launch_bounds__(items)
#define get_local_id(axis) (axis ? threadIdx.y : threadIdx.x)
#define get_group_id(axis) (axis ? blockIdx.y : blockIdx.x)
#define get_global_id(axis) (blockIdx.x * blockDim.x + threadIdx.x)
#define get_global_size(axis) (gridDim.x * blockDim.x)
#define barrier(fence) __syncthreads()
#else
#define GROUP_SIZE(items) __attribute__((reqd_work_group_size(items, 1, 1)))
#endif

// Each work-item sums 32 values, which lie side by side, or n apart so that a warp's loads do.
__kernel void uncoalesced(__global float *y, __global const float *x, int n) {
    int i = get_global_id(0);
    float sum = 0;
    for (int k = 0; k < 32; k++) sum += x[CURED ? k * n + i : i * 32 + k];
    y[i] = sum;
}

// A transpose through a tile, whose columns each lie in one bank unless the rows are padded.
__kernel void bank_conflicts(__global float *y, __global const float *x, int n) {
    __local float tile[32][32 + CURED];
    int column = get_local_id(0), left = get_group_id(0) * 32, top = get_group_id(1) * 32;
    for (int k = 0; k < 32; k += 8) tile[get_local_id(1) + k][column] = x[(top + get_local_id(1) + k) * n + left + column];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 32; k += 8) y[(left + get_local_id(1) + k) * n + top + column] = tile[column][get_local_id(1) + k];
}

// 96 running sums, of which only 64 fit in registers when a work-group has 1024 items.
__kernel void GROUP_SIZE(CURED ? 128 : 1024) spills(__global float *y, __global const float *x, int steps) {
    float sums[96], first = x[get_global_id(0)], total = 0;
    _Pragma("unroll") for (int k = 0; k < 96; k++) sums[k] = first + k;
    _Pragma("unroll 1") for (int step = 0; step < steps; step++) {
        _Pragma("unroll") for (int k = 0; k < 96; k++) sums[k] = sums[k] * 0.5f + first;
    }
    _Pragma("unroll") for (int k = 0; k < 96; k++) total += sums[k];
    y[get_global_id(0)] = total;
}

// Any number of work-groups cover the array. The launch decides how many there are.
__kernel void few_groups(__global float *y, __global const float *x, int n) {
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) y[i] = 2 * x[i];
}
