// Definitions that let one header compile both as C and as OpenCL for a CPU.
//
// A C file must include <stdbool.h> and <stddef.h> first. They aren't included here, because a source that names a
// system header is rebuilt for every parameter, even one that only sizes a launch.
#pragma once

#ifdef __OPENCL_VERSION__
#define GLOBAL __global
#define UNROLL _Pragma("unroll")
#else
#define GLOBAL
#define UNROLL
#endif

// OpenCL's own prefetch becomes a call on Intel's CPU runtime, which this extension identifies.
#if defined(__OPENCL_VERSION__) && !defined(cl_intel_vec_len_hint)
#define fetch_line(address) prefetch((GLOBAL const char *)(address), 1)
#else
#define fetch_line __builtin_prefetch
#endif

#define INLINE static inline __attribute__((always_inline))

INLINE int smaller(int a, int b) { return a < b ? a : b; }
INLINE int larger(int a, int b) { return a > b ? a : b; }
