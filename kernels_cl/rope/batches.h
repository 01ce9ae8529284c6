// The rotary embedding of a run of tokens, on one core. It serves C, and OpenCL on a CPU.
//
// Tokens go in batches. A batch's angles are reduced in a loop of their own: together with the sines they make a
// chain too long for the CPU to overlap. All heads of a token then share its sines. A half of a head that isn't
// a whole number of vectors ends in one that overlaps the one before:
//
//   | x x x x | x x      | x x x x | x x
//       | x x x x |          | x x x x |
//
// The includer supplies f16, LANES, vf32 and its functions, as in simd.h; NATIVE_SIN; and `rounded`.
#pragma once

#include "../shared/cpu.h"

#define UNROLL_TWICE _Pragma("GCC unroll 2")
#define BATCH_VECTORS 64  // of angles; a head with more is done in several parts
#define PREFETCH_ELEMENTS 1024
#define TURNS_PER_RADIAN 0.159154937f
#define TURNS_PER_RADIAN_REST 6.42063833e-9f  // what f32 drops of it

typedef struct {
    GLOBAL f16 *y;
    GLOBAL const f16 *x;
    GLOBAL const int *positions;
    GLOBAL const float *frequencies;
    size_t heads, pairs;
} Job;

typedef struct {
    vf32 sine, cosine;
} Rotation;

// The angles in turns, less the whole ones. fma keeps each product exact, so nothing is lost however many are removed.
INLINE vf32 part_of_a_turn(float position, vf32 frequencies) {
    vf32 angles = rounded(rounded(vf_splat(position)) * rounded(frequencies)), turns = angles * TURNS_PER_RADIAN;
    if (!NATIVE_SIN) {
        turns = vf_fma(angles, vf_splat(TURNS_PER_RADIAN), -vf_round(turns));
        turns = vf_fma(angles, vf_splat(TURNS_PER_RADIAN_REST), turns);
    }
    return turns - vf_round(turns);
}

// The polynomials are fits on [-1/2, 1/2], good to 1e-5.
INLINE Rotation rotation_by(vf32 turns) {
    vf32 q = turns * turns;
    return (Rotation){
        turns * (6.283054f + q * (-41.33112f + q * (81.36548f + q * (-74.47088f + q * 32.76871f)))),
        0.9999992f + q * (-19.73898f + q * (64.92866f + q * (-85.27163f + q * (58.79051f - q * 21.07111f)))),
    };
}

INLINE void turn_vector(GLOBAL f16 *y, GLOBAL const f16 *x, size_t pairs, Rotation by) {
    vf32 first = vf_load_f16(x), second = vf_load_f16(x + pairs);
    vf_store_f16(y, vf_fma(first, by.cosine, -(second * by.sine)));
    vf_store_f16(y + pairs, vf_fma(first, by.sine, second * by.cosine));
}

// `tokens` times `vectors` is at most BATCH_VECTORS. `columns` has the start of each vector.
INLINE void turn_batch(Job job, size_t first_token, size_t tokens, const size_t *columns, size_t vectors) {
    vf32 turns[BATCH_VECTORS];
    float positions[BATCH_VECTORS];
    for (size_t token = 0; token < tokens; token++) positions[token] = job.positions[first_token + token];
    for (size_t v = 0; v < vectors; v++) {
        vf32 frequencies = vf_load(job.frequencies + columns[v]);
        for (size_t token = 0; token < tokens; token++)
            turns[token * vectors + v] = part_of_a_turn(positions[token], frequencies);
    }
    size_t at = first_token * job.heads * 2 * job.pairs;
    GLOBAL const f16 *x = job.x + at;
    GLOBAL f16 *y = job.y + at;
    for (size_t token = 0; token < tokens; token++) {
        Rotation rotations[BATCH_VECTORS];
        // The first head's loads and stores overlap with the arithmetic of the sines.
        for (size_t v = 0; v < vectors; v++) {
            fetch_line(x + 2 * LANES * v + PREFETCH_ELEMENTS);
            fetch_line(y + 2 * LANES * v + PREFETCH_ELEMENTS);
            rotations[v] = rotation_by(turns[token * vectors + v]);
            turn_vector(y + columns[v], x + columns[v], job.pairs, rotations[v]);
        }
        x += 2 * job.pairs, y += 2 * job.pairs;
        for (size_t head = 1; head < job.heads; head++, x += 2 * job.pairs, y += 2 * job.pairs)
            UNROLL_TWICE for (size_t v = 0; v < vectors; v++) {
                fetch_line(x + 2 * LANES * v + PREFETCH_ELEMENTS);
                turn_vector(y + columns[v], x + columns[v], job.pairs, rotations[v]);
            }
    }
}

// There are at least LANES pairs.
INLINE void turn_tokens(Job job, size_t begin, size_t end) {
    size_t all_vectors = (job.pairs + LANES - 1) / LANES;
    for (size_t first = 0; first < all_vectors; first += BATCH_VECTORS) {
        size_t columns[BATCH_VECTORS], vectors = smaller(BATCH_VECTORS, all_vectors - first);
        for (size_t v = 0; v < vectors; v++) columns[v] = smaller((first + v) * LANES, job.pairs - LANES);
        for (size_t token = begin, tokens = BATCH_VECTORS / vectors; token < end; token += tokens)
            turn_batch(job, token, smaller(tokens, end - token), columns, vectors);
    }
}
