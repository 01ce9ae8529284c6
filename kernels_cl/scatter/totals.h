// Part of scatter/reduction.h: `count` elements' totals in the address space SPACE, with their counts behind them.
// OpenCL 1.2 has no generic pointers, so this is included once for each space.
//
// Where there is no atomic for a reduction, the usual compare-and-swap loop lets one work-item through for each
// round of all that contend, which takes quadratic time. Here a work-item swaps the total out for the identity,
// combines, and swaps the result in. If that displaces what another has put there meanwhile, it goes on with that.
// Values merge as they meet, so the time stays linear.

#define COUNTS ((SPACE int *)(totals + TOTALS_EACH * (size_t)count))

#if ATOMIC && LONG_TOTAL
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define exchange atom_xchg
#define bits_of as_long
#elif ATOMIC
#define exchange atomic_xchg
#define bits_of as_int
#endif

INLINE void accumulate(SPACE total *slot, total value) {
#if !ATOMIC
    *slot = combine(*slot, value);
#elif ADDS && LONG_TOTAL
    atom_add(slot, value);
#elif ADDS && !FLOAT_TOTAL
    atomic_add(slot, value);
#elif ADDS && defined(__NV_CL_C_VERSION)
    asm volatile("red." PTX_SPACE ".add.f32 [%0], %1;" : : "l"((ulong)slot), "f"(value) : "memory");
#elif !FLOAT_TOTAL && !LONG_TOTAL && REDUCTION == REDUCE_MIN
    atomic_min(slot, value);
#elif !FLOAT_TOTAL && !LONG_TOTAL && REDUCTION != REDUCE_PROD
    atomic_max(slot, value);
#else
    const total identity = IDENTITY;
    while (bits_of(value) != bits_of(identity)) value = exchange(slot, combine(exchange(slot, identity), value));
#endif
}

INLINE void start_total(SPACE total *totals, int count, size_t at, element data) {
    bool from_data = USE_INIT && REDUCTION != REDUCE_NONE;
    totals[TOTALS_EACH * at] = from_data ? low_part(data) : IDENTITY;
    if (TOTALS_EACH == 2) totals[2 * at + 1] = from_data ? high_part(data) : 0;
    if (COUNTED) COUNTS[at] = 0;
}

INLINE void add_to_total(SPACE total *totals, int count, size_t at, element update, int update_at) {
    accumulate(totals + TOTALS_EACH * at, REDUCTION == REDUCE_NONE ? update_at : low_part(update));
    if (TOTALS_EACH == 2) accumulate(totals + 2 * at + 1, high_part(update));
#if COUNTED && ATOMIC
    atomic_inc(COUNTS + at);
#elif COUNTED
    COUNTS[at]++;
#endif
}

INLINE element finished(SPACE total *totals, int count, size_t at, Tensors tensors, int data_at) {
    SPACE const total *sum = totals + TOTALS_EACH * at;
    if (REDUCTION == REDUCE_NONE) return *(*sum < 0 ? tensors.data + data_at : tensors.updates + (int)*sum);
    if (COUNTED && COUNTS[at] == 0) return tensors.data[data_at];
    return IS_MEAN ? mean_of(sum[0], sum[TOTALS_EACH - 1], (long)COUNTS[at] + USE_INIT) : narrow(*sum);
}

#undef SPACE
#undef PTX_SPACE
