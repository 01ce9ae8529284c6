// Rotary position embedding of f16 data, x[token][head][2 * pairs]. Element j of a head and element j + pairs
// are turned by the angle position[token] * frequency[j]:
//
//   y[j]         = x[j] * cos - x[j + pairs] * sin
//   y[j + pairs] = x[j] * sin + x[j + pairs] * cos
//
// All heads of a token share its angles. So a work-item takes VEC columns of HEADS heads, and computes their
// sines once. With VEC = 2 and HEADS = 2:
//
//   head 0   | 0 0 1 1 | 0 0 1 1 |
//   head 1   | 0 0 1 1 | 0 0 1 1 |
//   head 2   | 2 2 3 3 | 2 2 3 3 |
//
// With SERIAL, for CPUs, a work-item takes a run of whole tokens instead, as a thread of cpu/rope.c does.
//
// ANGLE_BITS = 16 demonstrates a fault: it is wrong beyond the first few positions. How wrong NATIVE_SIN is depends on
// the device, and usually grows with the angle.

#define HALF 1
#include "shared/vector.h"  // VEC: 1, 4 or 8 here. It divides `pairs` or, with SERIAL, is no larger

#ifndef SERIAL
#define SERIAL 0  // 1: the loops and the polynomial sines of rope/batches.h
#endif
#ifndef HEADS
#define HEADS 4  // heads for each work-item
#endif
#ifndef ALL_HEADS  // a GPU's build has the model's sizes compiled in, which spares each work-item two divisions
#define ALL_HEADS heads
#define PAIRS pairs
#endif
#ifndef ANGLE_BITS
#define ANGLE_BITS 32  // 16: round the position, the frequency and their product to f16
#endif
#ifndef NATIVE_SIN
#define NATIVE_SIN 0  // 1: use native_sin and native_cos
#endif
#ifndef REDUCE
#define REDUCE 0  // 1: first take whole turns off the angle, exactly
#endif

#if VEC == 8
typedef float8 floats;
#define from_array(values) vload8(0, values)
#define to_array(values, v) vstore8(v, 0, values)
#define from_halves(from) vloada_half8(0, from)
#define to_halves(to, v) vstorea_half8(v, 0, to)
#elif VEC == 4
typedef float4 floats;
#define from_array(values) vload4(0, values)
#define to_array(values, v) vstore4(v, 0, values)
#define from_halves(from) vloada_half4(0, from)
#define to_halves(to, v) vstorea_half4(v, 0, to)
#else
typedef float floats;
#define from_array(values) (*(values))
#define to_array(values, v) (*(values) = (v))
#define from_halves(from) vload_half(0, from)
#define to_halves(to, v) vstore_half(v, 0, to)
#endif

#ifdef __NV_CL_C_VERSION  // its vload_halfn moves one element at a time
INLINE floats load(__global const half *from) {
    float values[VEC];
    load_vector(values, from);
    return from_array(values);
}
INLINE void store(__global half *to, floats v) {
    float values[VEC];
    to_array(values, v);
    store_vector(to, values);
}
#else
#define load from_halves
#define store to_halves
#endif

INLINE floats rounded(floats v) {
#if ANGLE_BITS == 16
    ushort8 bits;
    to_halves((half *)&bits, v);
    return from_halves((const half *)&bits);
#else
    return v;
#endif
}

#if SERIAL

#define LANES VEC
#define f16 half
#define vf32 floats
#define vf_splat (floats)
#define vf_load from_array
#define vf_load_f16 load_halves
#define vf_store_f16 store_halves
#define vf_fma fma
#define vf_round rint
#include "shared/halves.h"
#include "rope/batches.h"

__kernel void rope(__global half *restrict y, __global const half *restrict x, __global const int *restrict positions,
                   __global const float *restrict frequencies, int tokens, int heads, int pairs) {
    size_t item = get_global_id(0), items = get_global_size(0);
    turn_tokens((Job){y, x, positions, frequencies, heads, pairs}, item * tokens / items, (item + 1) * tokens / items);
}

#else

// 2 pi in two parts. fma keeps each product whole, so nothing is lost however many turns are removed.
INLINE floats within_a_turn(floats angle) {
    floats turns = rint(angle * (0.5f * M_1_PI_F));
    return fma(turns, (floats)1.74845553e-7f, fma(turns, (floats)-6.28318548f, angle));
}

__kernel void rope(__global half *restrict y, __global const half *restrict x, __global const int *restrict positions,
                   __global const float *restrict frequencies, int tokens, int heads, int pairs) {
    heads = ALL_HEADS, pairs = PAIRS;
    uint item = get_global_id(0), columns = pairs / VEC, groups = (heads + HEADS - 1) / HEADS;
    uint column = item % columns * VEC, first_head = item / columns % groups * HEADS, token = item / columns / groups;
    if (token >= tokens) return;

    floats frequency = *(__global const floats *)(frequencies + column);
    floats angle = rounded(rounded((floats)(float)positions[token]) * rounded(frequency));
    if (REDUCE) angle = within_a_turn(angle);
#if NATIVE_SIN
    floats sine = native_sin(angle), cosine = native_cos(angle);
#else
    floats cosine, sine = sincos(angle, &cosine);
#endif

    size_t at = ((size_t)token * heads + first_head) * 2 * pairs + column;
    UNROLL for (uint head = 0; head < HEADS; head++, at += 2 * pairs) {
        if (first_head + head >= heads) break;
        floats first = load(x + at), second = load(x + at + pairs);
        store(y + at, first * cosine - second * sine);
        store(y + at + pairs, first * sine + second * cosine);
    }
}

#endif
