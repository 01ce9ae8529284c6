// The kernels that the workbench itself runs round a timed launch.

// Keeps the GPU busy while the host queues the launches to be timed, so that none waits for the host.
__global__ void delay(unsigned cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}

// Reads the ballast, which pushes all else out of the caches. Writing it would leave dirty lines for the
// timed kernel to write back. The ballast holds no zero, so nothing is stored.
__global__ void evict(uint4 *ballast) {
    uint4 words = ballast[size_t(blockIdx.x) * blockDim.x + threadIdx.x];
    if ((words.x & words.y & words.z & words.w) == 0) ballast[0].x = 0;
}

// It is one-to-one, so a changed word always changes the result.
__device__ unsigned long long scrambled(unsigned long long word) {
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9;
    word = (word ^ word >> 27) * 0x94D049BB133111EB;
    return word ^ word >> 31;
}

// Adds up a hash of each piece and its position. One changed word always shows in the sum.
__global__ void fingerprint(unsigned long long *total, const ulonglong2 *pieces, unsigned long long count) {
    unsigned long long sum = 0;
    for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x) {
        ulonglong2 piece = pieces[at];
        sum += scrambled(scrambled(scrambled(at + 1) ^ piece.x) ^ piece.y);
    }
    for (int distance = 16; distance; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

// Fills shared memory, which keeps what the last kernel left there.
__global__ void poison_shared(unsigned count, unsigned word) {
    extern __shared__ volatile unsigned words[];
    for (unsigned at = threadIdx.x; at < count; at += blockDim.x) words[at] = word;
}
