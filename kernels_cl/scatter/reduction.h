// What a scatter does to one element, for each type and reduction.
//
// Where it can, it works IN_PLACE: y starts as a copy of the data, and each update goes straight into it.
// Otherwise updates gather in a total and perhaps a count for each element, and a last step turns those into y:
//
//   f16             an f32, rounded once at the end
//   8-bit integers  an int, which has atomics; sums and products wrap round just the same
//   integer mean    a long; for i64 two, which sum the low and high halves, so that no mean overflows
//   none            the offset of the last update so far: the highest offset is the last in row-major order
#pragma once

#include "../shared/cpu.h"

#define REDUCE_NONE 0
#define REDUCE_SUM 1
#define REDUCE_PROD 2
#define REDUCE_MIN 3
#define REDUCE_MAX 4
#define REDUCE_MEAN 5

#ifndef REDUCTION
#define REDUCTION REDUCE_NONE
#endif
#ifndef USE_INIT
#define USE_INIT 1  // 0: an element that is updated leaves its data out
#endif
#ifndef ELEMENT
#define ELEMENT float  // the data's type; unsigned short for f16,
#define ELEMENT_BYTES 4
#define FLOATING 1
#endif
#ifndef INDEX
#define INDEX long  // or int
#endif
#ifndef IN_PLACE
#define IN_PLACE 0  // 1: no totals in global memory
#endif
#ifndef ATOMIC
#define ATOMIC 0  // 1: others may update the same element at the same time
#endif

#define IS_MEAN (REDUCTION == REDUCE_MEAN)
#define ADDS (REDUCTION == REDUCE_SUM || IS_MEAN)
#define COUNTED (IS_MEAN || (!USE_INIT && REDUCTION != REDUCE_NONE))
#define TOTALS_EACH (IS_MEAN && ELEMENT_BYTES == 8 ? 2 : 1)
#define FLOAT_TOTAL (FLOATING && REDUCTION != REDUCE_NONE)
#define LONG_TOTAL (!FLOATING && REDUCTION != REDUCE_NONE && (ELEMENT_BYTES == 8 || IS_MEAN))

typedef ELEMENT element;
typedef INDEX index_number;

#if FLOAT_TOTAL
typedef float total, wrapping_total;
#define HIGHEST __builtin_inff()
#define LOWEST (-HIGHEST)
#elif LONG_TOTAL
typedef long total;
typedef unsigned long wrapping_total;
#define HIGHEST 0x7FFFFFFFFFFFFFFF
#define LOWEST (~HIGHEST)
#else
typedef int total;
typedef unsigned wrapping_total;
#define HIGHEST 0x7FFFFFFF
#define LOWEST (~HIGHEST)
#endif

// The identity of the reduction. For a sum of floats, that is -0.
#define IDENTITY (ADDS ? -(total)0 : REDUCTION == REDUCE_PROD ? 1 : REDUCTION == REDUCE_MIN ? HIGHEST : LOWEST)

#if !FLOAT_TOTAL || ELEMENT_BYTES != 2
INLINE total widen(element value) { return value; }
INLINE element narrow(total value) { return (element)value; }
#elif defined(__OPENCL_VERSION__)
INLINE total widen(element value) { return vload_half(0, (const half *)&value); }
INLINE element narrow(total value) {
    element rounded;
    vstore_half(value, 0, (half *)&rounded);
    return rounded;
}
#else
#include "../shared/c_half.h"
typedef union {
    element bits;
    _Float16 value;
} half_bits;
INLINE total widen(element value) { return (half_bits){.bits = value}.value; }
INLINE element narrow(total value) { return (half_bits){.value = (_Float16)value}.bits; }
#endif

// A minimum or maximum keeps NaN.
INLINE total combine(total a, total b) {
    if (ADDS) return (wrapping_total)a + (wrapping_total)b;
    if (REDUCTION == REDUCE_PROD) return (wrapping_total)a * (wrapping_total)b;
#if FLOAT_TOTAL
    if (a != a) return a;
#endif
    return (REDUCTION == REDUCE_MIN ? a < b : a > b) ? a : b;
}

#if TOTALS_EACH == 2
INLINE total low_part(element value) { return value & 0xFFFFFFFF; }
INLINE total high_part(element value) { return value >> 32; }
#else
INLINE total low_part(element value) { return widen(value); }
INLINE total high_part(element value) { return 0; }
#endif

#if FLOAT_TOTAL
INLINE element mean_of(total sum, total unused, long count) {
#ifdef __NV_CL_C_VERSION
    asm("div.rn.f32 %0, %0, %1;" : "+f"(sum) : "f"((float)count));  // by default, 6 / 3 may not give 2
    return narrow(sum);
#else
    return narrow(sum / count);
#endif
}
#else
INLINE long floor_divide(long a, long b) { return a / b - (a % b < 0); }
INLINE element mean_of(total low, total high, long count) {
    if (TOTALS_EACH == 1) return narrow(floor_divide(low, count));
    unsigned long upper = floor_divide(high, count), remainder = high - upper * count;
    return narrow((upper << 32) + ((remainder << 32) + low) / count);
}
#endif

INLINE element updated(element value, element update) {
    if (REDUCTION == REDUCE_NONE || !USE_INIT) return update;
    if (IS_MEAN) return mean_of(low_part(value) + low_part(update), high_part(value) + high_part(update), 2);
    return narrow(combine(widen(value), widen(update)));
}

typedef struct {
    GLOBAL element *y;
    GLOBAL const element *data;
    GLOBAL const index_number *indices;
    GLOBAL const element *updates;
    GLOBAL total *totals;
} Tensors;

#define SPACE GLOBAL
#define PTX_SPACE "global"
#include "totals.h"

// `at` is an offset in y if IN_PLACE, else in the totals.
INLINE void apply(Tensors tensors, int count, size_t at, element update, int update_at) {
    if (!IN_PLACE) add_to_total(tensors.totals, count, at, update, update_at);
    else if (ATOMIC) accumulate((GLOBAL total *)tensors.y + at, widen(update));
    else tensors.y[at] = updated(tensors.y[at], update);
}

// Whether the index is in range, once a negative one is counted from the end. If not, its update is left out.
INLINE bool resolve(index_number *index, int axis_size) {
    *index += *index < 0 ? axis_size : 0;
    return (unsigned long)*index < (unsigned long)axis_size;
}
