// A 3x3 box blur of an image with a border of one, for timing tuners. The names are Kernel Tuner's.
__kernel void blur(__global float *out, __global const float *in, int size) {
    int x = get_group_id(0) * block_size_x + get_local_id(0);
    int top = (get_group_id(1) * block_size_y + get_local_id(1)) * rows_per_item;
    for (int y = top; y < top + rows_per_item; y++) {
        if (x >= size || y >= size) return;
        float sum = 0;
        for (int dy = 0; dy < 3; dy++)
            for (int dx = 0; dx < 3; dx++) sum += in[(y + dy) * (size + 2) + x + dx];
        out[y * size + x] = sum / 9;
    }
}
