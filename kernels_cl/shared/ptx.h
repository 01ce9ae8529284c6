// The NVIDIA instructions that the tensor-core kernels use. They need compute capability 8.0.
// The includer defines INLINE, and INT8 or BF16 where the operands are not f16.
#pragma once

#ifndef __NV_CL_C_VERSION
#error unsupported: the tensor-core kernels need an NVIDIA GPU
#endif

// Byte i of the result is byte `nibble i of selector` of (a, b).
INLINE uint pick_bytes(uint a, uint b, uint selector) {
    uint picked;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(a), "r"(b), "r"(selector));
    return picked;
}

// Clears all but that many bytes, which may be more than 4.
INLINE uint lowest_bytes(uint word, uint count) {
    uint higher;
    asm("shl.b32 %0, 0xffffffff, %1;" : "=r"(higher) : "r"(8 * count));
    return word & ~higher;
}

// (a & mask) ^ flip, in one instruction.
INLINE uint mask_and_flip(uint a, uint mask, uint flip) {
    uint bits;
    asm("lop3.b32 %0, %1, %2, %3, 0x6A;" : "=r"(bits) : "r"(a), "r"(mask), "r"(flip));
    return bits;
}

INLINE uint fma_half_pairs(uint a, uint b, uint c) {
    uint bits;
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(bits) : "r"(a), "r"(b), "r"(c));
    return bits;
}

// To one unit in the last place, for a normal number.
INLINE float reciprocal(float a) {
    float inverse;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(a));
    return inverse;
}

// The warp adds a [16][32 bytes] times [32 bytes][8] product to `sums`, which holds the bits of int32 or f32.
INLINE void multiply_fragments(uint *sums, uint a0, uint a1, uint a2, uint a3, uint b0, uint b1) {
#if INT8
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
#elif BF16
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
#else
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
#endif
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

// Four 8x8 matrices of 16-bit values. Lanes 8i to 8i + 7 give the addresses of matrix i's rows, in local memory.
#define LOAD_MATRICES(form, to, address)                                            \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(address) : "memory")
INLINE void load_matrices(uint *to, uint address) { LOAD_MATRICES("", to, address); }
INLINE void load_transposed_matrices(uint *to, uint address) { LOAD_MATRICES(".trans", to, address); }

INLINE uint2 load_two_transposed_matrices(uint address) {
    uint a, b;
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(a), "=r"(b) : "r"(address) : "memory");
    return (uint2)(a, b);
}

INLINE uint load_local_short(uint address) {
    uint bits;
    asm volatile("ld.shared.u16 %0, [%1];" : "=r"(bits) : "r"(address) : "memory");
    return bits;
}
INLINE uint load_local_word(uint address) {
    uint bits;
    asm volatile("ld.shared.u32 %0, [%1];" : "=r"(bits) : "r"(address) : "memory");
    return bits;
}
INLINE uint2 load_local_pair(uint address) {
    uint a, b;
    asm volatile("ld.shared.v2.u32 {%0, %1}, [%2];" : "=r"(a), "=r"(b) : "r"(address) : "memory");
    return (uint2)(a, b);
}
INLINE uint4 load_local_quad(uint address) {
    uint a, b, c, d;
    asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(address) : "memory");
    return (uint4)(a, b, c, d);
}

INLINE void prefetch_to_cache(__global const void *from) { asm volatile("prefetch.global.L2 [%0];" : : "l"(from)); }

// Returns the value of the lane whose number differs from this one's in the bits of `distance`.
INLINE uint exchange_in_warp(uint value, uint distance) {
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(value) : "r"(distance));
    return value;
}

// For a value that all lanes have. The compiler then knows so, and keeps it in one register for the warp.
INLINE uint same_in_warp(uint value) {
    asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, 0xffffffff;" : "+r"(value));
    return value;
}

// Transposes 8x8 16-bit values, of which a lane has two neighbours in row `lane / 4`.
INLINE uint transposed_in_warp(uint pair) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
}

// Two floats as 16-bit values, rounded to the nearest.
INLINE uint round_pair(float2 pair) {
    uint word;
#if BF16
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(pair.y), "f"(pair.x));
#else
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(pair.y), "f"(pair.x));
#endif
    return word;
}

// Four floats as signed bytes, rounded to the nearest. The assembler makes two instructions of this.
INLINE uint round_to_bytes(const float *four) {
    uint word;
    asm("{.reg .s32 a, b, c, d; cvt.rni.s32.f32 a, %1; cvt.rni.s32.f32 b, %2; cvt.rni.s32.f32 c, %3; "
        "cvt.rni.s32.f32 d, %4; cvt.pack.sat.s8.s32.b32 c, d, c, 0; cvt.pack.sat.s8.s32.b32 %0, b, a, c;}"
        : "=r"(word) : "f"(four[0]), "f"(four[1]), "f"(four[2]), "f"(four[3]));
    return word;
}

INLINE void store_local_word(uint address, uint bits) {
    asm volatile("st.shared.u32 [%0], %1;" : : "r"(address), "r"(bits) : "memory");
}
INLINE void store_local_pair(uint address, uint2 bits) {
    asm volatile("st.shared.v2.u32 [%0], {%1, %2};" : : "r"(address), "r"(bits.x), "r"(bits.y) : "memory");
}
INLINE void store_to_local(uint address, uint4 bits) {
    asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};"
                 : : "r"(address), "r"(bits.x), "r"(bits.y), "r"(bits.z), "r"(bits.w) : "memory");
}

// With no branch, so that many can be in flight.
INLINE uint load_word_or_zero(__global const uint *from, bool exists) {
    uint word = 0;
    asm("{.reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.nc.u32 %0, [%1];}"
        : "+r"(word) : "l"(from), "r"((uint)exists));
    return word;
}

INLINE void store_if(__global float4 *to, float4 four, bool wanted) {
    asm volatile("{.reg .pred p; setp.ne.u32 p, %5, 0; @p st.global.v4.f32 [%0], {%1, %2, %3, %4};}"
                 : : "l"(to), "f"(four.x), "f"(four.y), "f"(four.z), "f"(four.w), "r"((uint)wanted) : "memory");
}

// For what another work-group has just written, which the first-level cache doesn't know of.
INLINE float4 load_fresh_or_zeros(__global const float4 *from, bool exists) {
    float a = 0, b = 0, c = 0, d = 0;
    asm volatile("{.reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.cg.v4.f32 {%0, %1, %2, %3}, [%4];}"
                 : "+f"(a), "+f"(b), "+f"(c), "+f"(d) : "l"(from), "r"((uint)exists) : "memory");
    return (float4)(a, b, c, d);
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
// Unless the 16 bytes exist, nothing is read, and zeros arrive.
INLINE void start_copying_or_zeroing(uint to, __global const void *from, bool exists) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
                 : : "r"(to), "l"(from), "r"(exists ? 16 : 0) : "memory");
}
INLINE void start_copying_8_bytes_or_zeros(uint to, __global const void *from, bool exists) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" : : "r"(to), "l"(from), "r"(exists ? 8 : 0) : "memory");
}
INLINE void start_copying_float_or_zero(uint to, __global const float *from, bool exists) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" : : "r"(to), "l"(from), "r"(exists ? 4 : 0) : "memory");
}
// Copies can also be closed in sets, which finish in order.
INLINE void close_copies(void) { asm volatile("cp.async.commit_group;" : : : "memory"); }
#define AWAIT_COPIES(sets_left) asm volatile("cp.async.wait_group %0;" : : "n"(sets_left) : "memory")
INLINE void finish_copies(void) { asm volatile("cp.async.wait_all;" : : : "memory"); }
