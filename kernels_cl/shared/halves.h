// LANES halves at any address, to and from `floats`. They go by way of an aligned copy, since PoCL's vload_halfn can
// fault on an address that isn't aligned to the vector. The includer supplies the aligned from_halves and to_halves.
#pragma once

INLINE floats load_halves(__global const half *from) {
    ushort bits[LANES] __attribute__((aligned(2 * LANES)));
    UNROLL for (int lane = 0; lane < LANES; lane++) bits[lane] = ((__global const ushort *)from)[lane];
    return from_halves((const half *)bits);
}

INLINE void store_halves(__global half *to, floats values) {
    ushort bits[LANES] __attribute__((aligned(2 * LANES)));
    to_halves((half *)bits, values);
    UNROLL for (int lane = 0; lane < LANES; lane++) ((__global ushort *)to)[lane] = bits[lane];
}
