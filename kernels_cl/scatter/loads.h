// Loads of what is read only once. Where the tensors overflow a GPU's cache they `stream`: that leaves the cache to y,
// which the update comes back to. As inline PTX they also stay where they are written. NVIDIA's compiler would move
// a plain load down to its use, where it waits for the loads before it.
#pragma once

#include "reduction.h"

#ifdef __NV_CL_C_VERSION

// The text of a load that streams if the operand `streams` is not 0.
#define LOAD(operands, streams) \
    "{.reg .pred s; setp.ne.s32 s, " streams ", 0; @s ld.global.cs" operands "; @!s ld.global.nc" operands ";}"

INLINE uint4 load_word_once(__global const uint4 *from, int streams) {
    uint4 word;
    asm(LOAD(".v4.u32 {%0, %1, %2, %3}, [%4]", "%5")
        : "=r"(word.x), "=r"(word.y), "=r"(word.z), "=r"(word.w) : "l"(from), "r"(streams));
    return word;
}

INLINE long load_long_once(__global const void *from, int streams) {
    long value;
    asm(LOAD(".s64 %0, [%1]", "%2") : "=l"(value) : "l"(from), "r"(streams));
    return value;
}

INLINE int load_int_once(__global const void *from, int streams) {
    int value;
    asm(LOAD(".s32 %0, [%1]", "%2") : "=r"(value) : "l"(from), "r"(streams));
    return value;
}

INLINE ushort load_short_once(__global const void *from, int streams) {
    ushort value;
    asm(LOAD(".u16 %0, [%1]", "%2") : "=h"(value) : "l"(from), "r"(streams));
    return value;
}

INLINE index_number load_index_once(__global const index_number *from, int streams) {
    return sizeof(index_number) == 8 ? load_long_once(from, streams) : load_int_once(from, streams);
}

INLINE element load_element_once(__global const element *from, int streams) {
#if ELEMENT_BYTES == 4 && FLOATING
    return as_float(load_int_once(from, streams));
#else
    if (ELEMENT_BYTES == 8) return load_long_once(from, streams);
    if (ELEMENT_BYTES == 4) return load_int_once(from, streams);
    return ELEMENT_BYTES == 2 ? load_short_once(from, streams) : *from;
#endif
}

#else

#define load_word_once(from, streams) (*(from))
#define load_index_once(from, streams) (*(from))
#define load_element_once(from, streams) (*(from))

#endif
