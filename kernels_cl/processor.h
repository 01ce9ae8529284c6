// Lets one header of loops serve both C and OpenCL on a processor.
//
// C includes <stdbool.h> and <stddef.h> first. Named here, they would be in OpenCL's text too, and a source with a
// system header is built again for every parameter, even those that only size a launch.
#pragma once

#ifdef __OPENCL_VERSION__
#define GLOBAL __global
#define UNROLL _Pragma("unroll")
#else
#define GLOBAL
#define UNROLL
#endif

// OpenCL's own prefetch becomes a call on Intel's processor runtime, which is known by this extension.
#if defined(__OPENCL_VERSION__) && !defined(cl_intel_vec_len_hint)
#define fetch_line(address) prefetch((GLOBAL const char *)(address), 1)
#else
#define fetch_line __builtin_prefetch
#endif

#define INLINE static inline __attribute__((always_inline))

INLINE int smaller(int a, int b) { return a < b ? a : b; }
INLINE int larger(int a, int b) { return a > b ? a : b; }
