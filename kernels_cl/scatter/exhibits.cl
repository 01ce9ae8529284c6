// EXHIBIT, WRONG ON PURPOSE. The real kernel is scatter.cl.
//
// The two launches of a scatter along axis 0, written to replay the faults in OpenVINO's history. The first is
// here: the copy reads the data at the output's offset. The second is in the launch rule, which skips the copy
// along with the update when the indices are empty (workbench/operators/scatter/exhibits.py).

#include "padded_tensor.h"

#ifndef READ_AT_OUTPUT_OFFSET
#define READ_AT_OUTPUT_OFFSET 0  // 1: the fault
#endif

__kernel void exhibit_copy(__global float *y, __global const wb_layout *y_layout, __global const float *data,
                           __global const wb_layout *data_layout) {
    int y_at = wb_offset_of_element(*y_layout, get_global_id(0));
    y[y_at] = data[READ_AT_OUTPUT_OFFSET ? y_at : wb_offset_of_element(*data_layout, get_global_id(0))];
}

// The indices are unique, in range and unpadded. `row` is the number of elements at one index of axis 0.
__kernel void exhibit_update(__global float *y, __global const wb_layout *y_layout, __global const long *indices,
                             __global const float *updates, int row) {
    int number = get_global_id(0);
    y[wb_offset_of_element(*y_layout, indices[number] * row + number % row)] = updates[number];
}
