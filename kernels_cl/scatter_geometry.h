// Where a scatter's elements lie. A dynamic build takes all of it as an argument; a static one has it compiled in.
#pragma once

#include "padded_tensor.h"
#include "processor.h"

#ifndef RANK
#define RANK WB_MAX_RANK  // only the layouts' last RANK axes are looked at
#endif

#define FIRST_AXIS (WB_MAX_RANK - RANK)
#define LAST_AXIS (WB_MAX_RANK - 1)

// Divides a number below 2^31 by multiplying: what a compiler does for a constant, a dynamic build gets too.
typedef struct {
    unsigned multiplier, shift;
} Divisor;

typedef struct {
    wb_layout y, data, indices, updates, totals;
    Divisor by_data_size[WB_MAX_RANK], by_index_size[WB_MAX_RANK];
    int axis, axis_size, data_count, update_count;
} Geometry;

#ifdef STATIC_GEOMETRY  // the struct's numbers, in order
#define GEOMETRY(argument) {STATIC_GEOMETRY}
#else
#define GEOMETRY(argument) argument
#endif

INLINE unsigned quotient(unsigned number, Divisor by) {
    return ((unsigned)((unsigned long)number * by.multiplier >> 32) + number) >> by.shift;
}
