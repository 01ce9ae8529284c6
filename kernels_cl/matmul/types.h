// The types of a matrix product, and its loads and stores. f16 is a storage type only, so no device needs cl_khr_fp16.
// A load or store of four needs an address that is a multiple of four elements.
#pragma once

#ifndef HALF
#define HALF 0  // 1: x, y and out are f16, summed in f32
#endif
#ifndef INT8
#define INT8 0  // 1: x and y are int8, summed in int32; out is f32
#endif
#ifndef TRANS_X
#define TRANS_X 0  // 1: x is stored as [k, m]
#endif
#ifndef TRANS_Y
#define TRANS_Y 0  // 1: y is stored as [n, k]
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define JOINED(type, width) type##width
#define VECTOR_OF(type, width) JOINED(type, width)

#if INT8
#define element char
#define sum int
#define load_one(from) (int)*(from)
#define load_four(from) convert_int4(*(__global const char4 *)(from))
#elif HALF
#define element half
#define sum float
#define load_one(from) vload_half(0, from)
#define load_four(from) vloada_half4(0, from)
#else
#define element float
#define sum float
#define load_one(from) (*(from))
#define load_four(from) (*(__global const float4 *)(from))
#endif

#if HALF
#define result half
#define store_one(to, value) vstore_half(value, 0, to)
#define store_four(to, values) vstorea_half4(values, 0, to)
#else
#define result float
#define store_one(to, value) (*(to) = (value))
#define store_four(to, values) (*(__global float4 *)(to) = (values))
#endif

typedef VECTOR_OF(sum, 4) sum4;

INLINE float scaled(sum total, __global const float *scale, float alpha) {
    return INT8 ? (float)total * *scale * alpha : total * alpha;
}
