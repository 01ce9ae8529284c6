// A tensor inside a padded buffer, for any OpenCL or C kernel. `wb.Padding.layout(shape)` fills one in.
//
//     __kernel void copy(__global float *y, __global const wb_layout *y_layout, ...) {
//         y[wb_offset_of_element(*y_layout, get_global_id(0))] = ...
//
// Each tensor has a layout of its own: an offset into one buffer means nothing in another.
#ifndef WORKBENCH_PADDED_TENSOR_H
#define WORKBENCH_PADDED_TENSOR_H

#define WB_MAX_RANK 6

// In elements. A tensor of a lower rank has the last axes; those ahead of them have size 1.
typedef struct {
    int offset;  // of its first element
    int size[WB_MAX_RANK];
    int pitch[WB_MAX_RANK];  // from one index to the next
} wb_layout;

static inline __attribute__((always_inline)) int wb_offset(wb_layout wb_tensor, const int wb_at[WB_MAX_RANK]) {
    const int *wb_pitch = wb_tensor.pitch;
    return wb_tensor.offset + wb_at[0] * wb_pitch[0] + wb_at[1] * wb_pitch[1] + wb_at[2] * wb_pitch[2] +
           wb_at[3] * wb_pitch[3] + wb_at[4] * wb_pitch[4] + wb_at[5] * wb_pitch[5];
}

// Of the element with this number in row-major order.
static inline int wb_offset_of_element(wb_layout wb_tensor, int wb_number) {
    int wb_at[WB_MAX_RANK];
    for (int wb_axis = WB_MAX_RANK - 1; wb_axis >= 0; wb_axis--) {
        wb_at[wb_axis] = wb_number % wb_tensor.size[wb_axis];
        wb_number /= wb_tensor.size[wb_axis];
    }
    return wb_offset(wb_tensor, wb_at);
}

#endif
