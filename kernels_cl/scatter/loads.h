// Loads of what is read only once. They leave a GPU's cache to y, which the update comes back to.
#pragma once

#include "reduction.h"

#ifdef __NV_CL_C_VERSION

INLINE uint4 load_word_once(__global const uint4 *from) {
    uint4 word;
    asm("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
        : "=r"(word.x), "=r"(word.y), "=r"(word.z), "=r"(word.w) : "l"(from));
    return word;
}

INLINE long load_long_once(__global const void *from) {
    long value;
    asm("ld.global.cs.s64 %0, [%1];" : "=l"(value) : "l"(from));
    return value;
}

INLINE int load_int_once(__global const void *from) {
    int value;
    asm("ld.global.cs.s32 %0, [%1];" : "=r"(value) : "l"(from));
    return value;
}

INLINE index_number load_index_once(__global const index_number *from) {
    return sizeof(index_number) == 8 ? load_long_once(from) : load_int_once(from);
}

INLINE element load_element_once(__global const element *from) {
#if ELEMENT_BYTES == 4 && FLOATING
    return as_float(load_int_once(from));
#else
    return ELEMENT_BYTES == 8 ? load_long_once(from) : ELEMENT_BYTES == 4 ? load_int_once(from) : *from;
#endif
}

#else

#define load_word_once(from) (*(from))
#define load_index_once(from) (*(from))
#define load_element_once(from) (*(from))

#endif
