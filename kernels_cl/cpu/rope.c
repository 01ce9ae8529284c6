// Rotary position embedding of f16 data, x[token][head][2 * pairs]. Element j of a head and element j + pairs
// are turned by the angle position[token] * frequency[j]:
//
//   y[j]         = x[j] * cos - x[j + pairs] * sin
//   y[j + pairs] = x[j] * sin + x[j + pairs] * cos
//
// Threads take whole tokens, in batches. A batch's angles are reduced in a loop of their own: together with the
// sines they make a chain too long for the processor to overlap. All heads of a token then share its sines.
// A half that isn't a whole number of vectors ends in one that overlaps the one before:
//
//   | x x x x | x x      | x x x x | x x
//       | x x x x |          | x x x x |
//
// ANGLE_BITS = 16 is an exhibit: it is wrong beyond the first few positions.

#include "../turns.h"
#include "loops.h"
#include "simd.h"  // ISA
#include "workbench.h"

#ifndef THREADS
#define THREADS 0  // 0: one for each core
#endif
#ifndef ANGLE_BITS
#define ANGLE_BITS 32  // 16: round the position, the frequency and their product to f16
#endif
#ifndef NATIVE_SIN
#define NATIVE_SIN 0  // 1: count the angle's turns with one rounded product, as a GPU's native_sin does
#endif

#define BATCH_VECTORS 64  // of angles; a head with more is done in several parts
#define ELEMENTS_PER_PIECE 32768
#define PREFETCH_ELEMENTS 1024

typedef struct {
    f16 *y;
    const f16 *x;
    const int32_t *positions;
    const float *frequencies;
    size_t heads, pairs;
} Job;

typedef struct {
    vf32 sine, cosine;
} Rotation;

INLINE vf32 rounded(vf32 values) {
    if (ANGLE_BITS != 16) return values;
    f16 halves[LANES];
    vf_store_f16(halves, values);
    return vf_load_f16(halves);
}

// The angles in turns, less the whole ones. fma keeps each product exact, so nothing is lost however many go.
INLINE vf32 part_of_a_turn(int32_t position, vf32 frequencies) {
    vf32 angles = rounded(rounded(vf_splat(position)) * rounded(frequencies)), turns = angles * TURNS_PER_RADIAN;
    if (!NATIVE_SIN) {
        turns = vf_fma(angles, vf_splat(TURNS_PER_RADIAN), -vf_round(turns));
        turns = vf_fma(angles, vf_splat(TURNS_PER_RADIAN_REST), turns);
    }
    return turns - vf_round(turns);
}

INLINE Rotation rotation_by(vf32 turns) { return (Rotation){SINE_OF_TURNS(turns), COSINE_OF_TURNS(turns)}; }

INLINE void turn_vector(f16 *y, const f16 *x, size_t pairs, Rotation by) {
    vf32 first = vf_load_f16(x), second = vf_load_f16(x + pairs);
    vf_store_f16(y, vf_fma(first, by.cosine, -(second * by.sine)));
    vf_store_f16(y + pairs, vf_fma(first, by.sine, second * by.cosine));
}

// `tokens` times `vectors` is at most BATCH_VECTORS. `columns` has the start of each vector.
INLINE void turn_batch(Job job, size_t first_token, size_t tokens, const size_t *columns, size_t vectors) {
    vf32 turns[BATCH_VECTORS];
    for (size_t v = 0; v < vectors; v++) {
        vf32 frequencies = vf_load(job.frequencies + columns[v]);
        for (size_t token = 0; token < tokens; token++)
            turns[token * vectors + v] = part_of_a_turn(job.positions[first_token + token], frequencies);
    }
    size_t at = first_token * job.heads * 2 * job.pairs;
    const f16 *x = job.x + at;
    f16 *y = job.y + at;
    for (size_t token = 0; token < tokens; token++) {
        Rotation rotations[BATCH_VECTORS];
        // The first head's loads and stores pass behind the arithmetic of the sines.
        for (size_t v = 0; v < vectors; v++) {
            __builtin_prefetch(x + 2 * LANES * v + PREFETCH_ELEMENTS);
            rotations[v] = rotation_by(turns[token * vectors + v]);
            turn_vector(y + columns[v], x + columns[v], job.pairs, rotations[v]);
        }
        x += 2 * job.pairs, y += 2 * job.pairs;
        for (size_t head = 1; head < job.heads; head++, x += 2 * job.pairs, y += 2 * job.pairs)
#pragma GCC unroll 2
            for (size_t v = 0; v < vectors; v++) {
                __builtin_prefetch(x + 2 * LANES * v + PREFETCH_ELEMENTS);
                turn_vector(y + columns[v], x + columns[v], job.pairs, rotations[v]);
            }
    }
}

static void turn_tokens(void *context, size_t begin, size_t end, int thread) {
    const Job job = *(const Job *)context;
    for (size_t column = 0; column < job.pairs;) {
        size_t columns[BATCH_VECTORS], vectors = 0;
        for (; column < job.pairs && vectors < BATCH_VECTORS; column += LANES)
            columns[vectors++] = smaller(column, job.pairs - LANES);
        for (size_t token = begin, tokens = BATCH_VECTORS / vectors; token < end; token += tokens)
            turn_batch(job, token, smaller(tokens, end - token), columns, vectors);
    }
}

// For fewer pairs than a vector has lanes.
static void turn_narrow_tokens(void *context, size_t begin, size_t end, int thread) {
    const Job job = *(const Job *)context;
    float frequencies[LANES] = {0}, sines[LANES], cosines[LANES];
    __builtin_memcpy(frequencies, job.frequencies, job.pairs * sizeof(float));
    for (size_t token = begin; token < end; token++) {
        Rotation by = rotation_by(part_of_a_turn(job.positions[token], vf_load(frequencies)));
        vf_store(sines, by.sine);
        vf_store(cosines, by.cosine);
        for (size_t head = token * job.heads; head < (token + 1) * job.heads; head++)
            for (size_t j = 0, at = head * 2 * job.pairs; j < job.pairs; j++, at++) {
                float first = job.x[at], second = job.x[at + job.pairs];
                job.y[at] = (f16)(first * cosines[j] - second * sines[j]);
                job.y[at + job.pairs] = (f16)(first * sines[j] + second * cosines[j]);
            }
    }
}

void rope(f16 *y, const f16 *x, const int32_t *positions, const float *frequencies, int tokens, int heads, int pairs) {
    Job job = {y, x, positions, frequencies, heads, pairs};
    size_t token_elements = 2 * job.heads * job.pairs;
    wb_body turn = pairs < LANES ? turn_narrow_tokens : turn_tokens;
    if (token_elements) wb_parallel_for(THREADS, tokens, ELEMENTS_PER_PIECE / token_elements + 1, turn, &job);
}
