// A box blur of an image with a border of RADIUS, for timing tuners. The names are Kernel Tuner's.
#ifndef RADIUS
#define RADIUS 1
#endif

#define SIDE (2 * RADIUS + 1)

__kernel void blur(__global float *out, __global const float *in, int size) {
    int x = get_group_id(0) * block_size_x + get_local_id(0);
    int top = (get_group_id(1) * block_size_y + get_local_id(1)) * rows_per_item;
    for (int y = top; y < top + rows_per_item; y++) {
        if (x >= size || y >= size) return;
        float sum = 0;
        for (int dy = 0; dy < SIDE; dy++)
            for (int dx = 0; dx < SIDE; dx++) sum += in[(y + dy) * (size + SIDE - 1) + x + dx];
        out[y * size + x] = sum / (SIDE * SIDE);
    }
}
