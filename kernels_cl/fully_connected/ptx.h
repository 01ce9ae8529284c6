// The NVIDIA instructions that the tensor-core kernels use. They need compute capability 8.0.
#pragma once

#include "tiles.h"

#if !defined(__NV_CL_C_VERSION) || !(INT8 || (HALF && !DYNAMIC_GROUP))
#error unsupported: the tensor-core kernels need an NVIDIA GPU, and f16 or int8 activations
#endif

// Byte i of the result is byte `nibble i of selector` of (a, b).
INLINE uint pick_bytes(uint a, uint b, uint selector) {
    uint picked;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(a), "r"(b), "r"(selector));
    return picked;
}

// (a & mask) ^ flip, in one instruction.
INLINE uint mask_and_flip(uint a, uint mask, uint flip) {
    uint result;
    asm("lop3.b32 %0, %1, %2, %3, 0x6A;" : "=r"(result) : "r"(a), "r"(mask), "r"(flip));
    return result;
}

INLINE uint fma_half_pairs(uint a, uint b, uint c) {
    uint result;
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
    return result;
}

// To one unit in the last place, for a normal number.
INLINE float reciprocal(float a) {
    float result;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(a));
    return result;
}

// The warp adds a [16][32 bytes] times [32 bytes][8] product to `sums`, which holds the bits of int32 or f32.
INLINE void multiply_fragments(uint *sums, uint a0, uint a1, uint a2, uint a3, uint b0, uint b1) {
#if INT8
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
#else
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
#endif
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

// For data that is read once: it leaves the first-level cache to the activations.
INLINE uint4 stream_16_bytes(__global const uchar *from) {
    uint a, b, c, d;
    asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "l"(from));
    return (uint4)(a, b, c, d);
}

// Copies that pass through no register, and have arrived after finish_copies.
INLINE void start_copying_16_bytes(__local void *to, __global const void *from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" : : "r"((uint)(size_t)to), "l"(from) : "memory");
}
INLINE void start_copying_float(__local float *to, __global const float *from) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" : : "r"((uint)(size_t)to), "l"(from) : "memory");
}
INLINE void finish_copies(void) { asm volatile("cp.async.wait_all;" : : : "memory"); }
