// blur.cl in CUDA. The names are Kernel Tuner's.
#ifndef RADIUS
#define RADIUS 1
#endif

constexpr int SIDE = 2 * RADIUS + 1;

extern "C" __global__ void blur(float *out, const float *in, int size) {
    int x = blockIdx.x * block_size_x + threadIdx.x;
    int top = (blockIdx.y * block_size_y + threadIdx.y) * rows_per_item;
    for (int y = top; y < top + rows_per_item; y++) {
        if (x >= size || y >= size) return;
        float sum = 0;
        for (int dy = 0; dy < SIDE; dy++)
            for (int dx = 0; dx < SIDE; dx++) sum += in[(y + dy) * (size + SIDE - 1) + x + dx];
        out[y * size + x] = sum / (SIDE * SIDE);
    }
}
