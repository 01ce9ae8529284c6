// Lets one header of loops serve both C and OpenCL on a processor.
#pragma once

#ifdef __OPENCL_VERSION__
#define GLOBAL __global
#else
#include <stdbool.h>
#include <stddef.h>
#define GLOBAL
#endif

#ifndef INLINE
#define INLINE static inline __attribute__((always_inline))
#endif

#ifndef UNROLL
#ifdef __OPENCL_VERSION__
#define UNROLL _Pragma("unroll")
#else
#define UNROLL
#endif
#endif

INLINE int smaller(int a, int b) { return a < b ? a : b; }
INLINE int larger(int a, int b) { return a > b ? a : b; }
