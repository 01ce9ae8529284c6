// SHUFFLE picks lanes from two vectors, numbered through a and then b. `type` is an integer vector of their shape.
#pragma once

#ifdef __clang__
#define SHUFFLE(type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else  // GCC has clang's form only from version 12
#define SHUFFLE(type, a, b, ...) __builtin_shuffle(a, b, (type){__VA_ARGS__})
#endif
