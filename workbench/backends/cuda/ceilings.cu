// The most that a GPU can do, for rooflines: a plain copy, and multiply-adds that touch no memory.

#ifndef PER_THREAD
#define PER_THREAD 1  // vectors that a thread copies
#endif

constexpr int CHAINS = 16;  // independent sums, to cover the latency of a multiply-add

// The threads cover the arrays exactly.
__global__ void copy(float4 *__restrict__ y, const float4 *__restrict__ x) {
    size_t first = size_t(blockIdx.x) * blockDim.x * PER_THREAD + threadIdx.x;
    for (int k = 0; k < PER_THREAD; k++) y[first + k * blockDim.x] = x[first + k * blockDim.x];
}

// Each chain of sum = sum * factor + 1 settles at 1 / (1 - factor), wherever it starts.
__global__ void multiply_add(float *__restrict__ y, const float *__restrict__ x, float factor, int steps) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    float sums[CHAINS], total = 0;
    for (int chain = 0; chain < CHAINS; chain++) sums[chain] = x[at] + chain;
#pragma unroll 16
    for (int step = 0; step < steps; step++) {
        for (float &sum : sums) sum = sum * factor + 1;
    }
    for (float sum : sums) total += sum;
    y[at] = total / CHAINS;
}
