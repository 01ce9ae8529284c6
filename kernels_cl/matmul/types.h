// The types of a matrix product, and its loads and stores. f16 is a storage type only, so no device needs cl_khr_fp16.
// A load or store of four needs an address that is a multiple of four elements.
#pragma once

#ifndef HALF
#define HALF 0  // 1: x, y and out are f16, summed in f32
#endif
#ifndef BF16
#define BF16 0  // 1: they are bf16, summed in f32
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
#elif BF16
#define element ushort
#define sum float
#define load_one(from) widened_bf16(*(from))
#define load_four(from) as_float4(convert_uint4(*(__global const ushort4 *)(from)) << 16)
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
#elif BF16
#define result ushort
#define store_one(to, value) (*(to) = rounded_to_bf16(value))
#define store_four(to, values) store_bf16s(to, values)
#else
#define result float
#define store_one(to, value) (*(to) = (value))
#define store_four(to, values) (*(__global float4 *)(to) = (values))
#endif

#define ELEMENT_BYTES (INT8 ? 1 : HALF || BF16 ? 2 : 4)
#define RESULT_BYTES (HALF || BF16 ? 2 : 4)
#define as_sum VECTOR_OF(as_, sum)
#define as_sum4 VECTOR_OF(as_sum, 4)
typedef VECTOR_OF(sum, 2) sum2;
typedef VECTOR_OF(sum, 4) sum4;

// `scale` has n values, and is read for int8 only. `scratch` is for split_k.h.
#define MATMUL_ARGUMENTS                                                                                    \
    __global result *restrict out, __global const element *restrict x, __global const element *restrict y, \
    __global const float *restrict scale, __global const int *restrict pairs, int m, int n, int k,         \
    float alpha, __global ulong *scratch

// Which matrices of x and y a product takes. The first product takes the first of each, and so needn't wait for a load.
INLINE uint2 pair_of(__global const int *pairs, size_t batch) {
    return batch ? (uint2)(pairs[2 * batch], pairs[2 * batch + 1]) : 0;
}

#if BF16
#include "../shared/bf16.h"
INLINE void store_bf16s(__global ushort *to, float4 values) {
    *(__global ushort4 *)to = (ushort4)(rounded_to_bf16(values.x), rounded_to_bf16(values.y),
                                        rounded_to_bf16(values.z), rounded_to_bf16(values.w));
}
#endif

INLINE float scaled(sum total, __global const float *scale, float alpha) {
    return INT8 ? (float)total * *scale * alpha : total * alpha;
}
