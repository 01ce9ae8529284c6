// Part of scatter_reduction.h: combining a value into a total that other work-items update too.
//
// Where OpenCL has no atomic for it, the usual compare-and-swap loop lets one work-item through for each round
// of all that contend, which takes quadratic time. Here an item swaps the total out for the identity, combines,
// and swaps the result in. If that displaces what another has put there meanwhile, it goes on with that.
// Values merge as they meet, so the time stays linear.
#pragma once

#if LONG_TOTAL
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define exchange atom_xchg
#define bits_of as_long
#else
#define exchange atomic_xchg
#define bits_of as_int
#endif

INLINE void accumulate(__global total *slot, total value) {
#if ADDS && LONG_TOTAL
    atom_add(slot, value);
#elif ADDS && !FLOAT_TOTAL
    atomic_add(slot, value);
#elif ADDS && defined(__NV_CL_C_VERSION)
    asm volatile("red.global.add.f32 [%0], %1;" : : "l"(slot), "f"(value));
#elif !FLOAT_TOTAL && !LONG_TOTAL && REDUCTION == REDUCE_MIN
    atomic_min(slot, value);
#elif !FLOAT_TOTAL && !LONG_TOTAL && REDUCTION != REDUCE_PROD
    atomic_max(slot, value);
#else
    const total identity = IDENTITY;
    while (bits_of(value) != bits_of(identity)) value = exchange(slot, combine(exchange(slot, identity), value));
#endif
}

INLINE void count_one(__global int *slot) { atomic_inc(slot); }
