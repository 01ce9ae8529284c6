// A scatter in two launches that keeps totals only for the elements that are updated. Part of scatter.cl.
// y and the data have no padding, so an element has the same offset there as in the totals.
//
//   scatter_open_targets    y = data, and those totals begin
//   scatter_into_targets    applies each update to its total, and keeps y in step with it
//
// Whoever changes a total flips those bits of y in which the old and the new total's elements differ. The flips
// commute, and all but the first and the last element cancel. So y ends as the final total's, in any order:
//
//   y = data ^ (data ^ a) ^ (a ^ b) ^ (b ^ c) = c
#pragma once

typedef union {
    element value;
    ulong bits;
} ElementBits;

INLINE element element_for(total value, Tensors tensors, int target) {
    if (REDUCTION != REDUCE_NONE) return narrow(value);
    return *(value < 0 ? tensors.data + target : tensors.updates + (int)value);
}

// The bits of the element that a total comes to. Every NaN counts as the same, since an atomic sum may give any.
INLINE ulong bits_for(total value, Tensors tensors, int target) {
    ElementBits found = {.bits = 0};
    found.value = value != value ? (element)0x7FFF : element_for(value, tensors, target);
    return found.bits;
}

// Atomics take whole words, so a narrow element's neighbours are flipped by 0.
INLINE void flip(__global element *y, int target, ulong bits) {
    size_t byte = (size_t)target * ELEMENT_BYTES;
    __global uint *word = (__global uint *)y + byte / 4;
    if ((uint)bits) atomic_xor(word, (uint)bits << 8 * (byte % 4));
    if (ELEMENT_BYTES == 8 && bits >> 32) atomic_xor(word + 1, (uint)(bits >> 32));
}

// fetch_and_combine returns the total as it was before.
#if REDUCTION == REDUCE_NONE
#define fetch_and_combine atomic_max
#elif ADDS && !FLOAT_TOTAL
#define fetch_and_combine atomic_add
#elif ADDS && defined(__NV_CL_C_VERSION)
#define fetch_and_combine fetch_and_add
INLINE float fetch_and_add(__global float *slot, float value) {
    asm volatile("atom.global.add.f32 %0, [%1], %0;" : "+f"(value) : "l"(slot) : "memory");
    return value;
}
#endif

#define FOR_OWN(k) UNROLL for (int k = 0; k < ITEMS; k++) if (own[k].target >= 0)

INLINE void apply_to_targets(const Update *own, Tensors tensors) {
#define BITS_FOR(value) bits_for(value, tensors, own[k].target)
    ulong changes[ITEMS] = {0};
#ifdef fetch_and_combine
    total values[ITEMS], before[ITEMS];
    FOR_OWN(k) values[k] = REDUCTION == REDUCE_NONE ? own[k].offset : widen(own[k].value);
    FOR_OWN(k) before[k] = fetch_and_combine(tensors.totals + own[k].target, values[k]);
    FOR_OWN(k) changes[k] = BITS_FOR(before[k]) ^ BITS_FOR(combine(before[k], values[k]));
#else  // as `accumulate` in totals.h
    const total identity = IDENTITY;
    FOR_OWN(k) for (total value = widen(own[k].value); as_int(value) != as_int(identity);) {
        total taken = atomic_xchg(tensors.totals + own[k].target, identity), merged = combine(taken, value);
        value = atomic_xchg(tensors.totals + own[k].target, merged);
        changes[k] ^= BITS_FOR(taken) ^ BITS_FOR(identity) ^ BITS_FOR(value) ^ BITS_FOR(merged);
    }
#endif
    FOR_OWN(k) flip(tensors.y, own[k].target, changes[k]);
}

__kernel void scatter_open_targets(ARGUMENTS) {
    const Geometry g = GEOMETRY(geometry);
    if (get_group_id(0) * get_local_size(0) * ITEMS >= g.update_count) {
        copy_word((Tensors)TENSORS, &g);
        return;
    }
    Update own[ITEMS];
    load_updates(own, get_group_id(0), (Tensors)TENSORS, &g, false);
    UNROLL for (int k = 0; k < ITEMS; k++) own[k].value = data[max(own[k].target, 0)];
    FOR_OWN(k) start_total(totals, g.data_count, own[k].target, own[k].value);
}

__kernel void scatter_into_targets(ARGUMENTS) {
    const Geometry g = GEOMETRY(geometry);
    Update own[ITEMS];
    load_updates(own, get_group_id(0), (Tensors)TENSORS, &g, true);
    apply_to_targets(own, (Tensors)TENSORS);
}
