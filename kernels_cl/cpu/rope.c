// Rotary position embedding of f16 data, x[token][head][2 * pairs]. Element j of a head and element j + pairs
// are turned by the angle position[token] * frequency[j]:
//
//   y[j]         = x[j] * cos - x[j + pairs] * sin
//   y[j + pairs] = x[j] * sin + x[j + pairs] * cos
//
// Threads take whole tokens. All heads of a token share its angles, so their sines go into a table first.
// A half that isn't a whole number of vectors ends in one that overlaps the one before:
//
//   | x x x x | x x      | x x x x | x x
//       | x x x x |          | x x x x |
//
// ANGLE_BITS = 16 is an exhibit: it is wrong beyond the first few positions.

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

#define TABLE_PAIRS 256  // a longer head is done in several parts
#define ELEMENTS_PER_PIECE 32768
#define PREFETCH_ELEMENTS 1024
#define TURNS_PER_RADIAN 0.159154937f
#define TURNS_PER_RADIAN_REST 6.42063833e-9f  // what f32 drops of it

typedef struct {
    f16 *y;
    const f16 *x;
    const int32_t *positions;
    const float *frequencies;
    size_t heads, pairs;
} Job;

typedef struct {
    _Alignas(64) float sines[TABLE_PAIRS];
    float cosines[TABLE_PAIRS];
} Table;

INLINE float rounded(float value) { return ANGLE_BITS == 16 ? (float)(f16)value : value; }

// The angle in turns, less the whole ones. fma keeps each product exact, so nothing is lost however many go.
INLINE float part_of_a_turn(float angle) {
    float turns = angle * TURNS_PER_RADIAN;
    if (!NATIVE_SIN) {
        turns = __builtin_fmaf(angle, TURNS_PER_RADIAN, -__builtin_rintf(turns));
        turns = __builtin_fmaf(angle, TURNS_PER_RADIAN_REST, turns);
    }
    return turns - __builtin_rintf(turns);
}

// Plain arithmetic, which compilers vectorize. The polynomials are fits on [-1/2, 1/2], good to 1e-5.
INLINE void fill_table(Table *restrict table, float position, const float *restrict frequencies, size_t count) {
    for (size_t j = 0; j < count; j++) {
        float t = part_of_a_turn(rounded(rounded(position) * rounded(frequencies[j]))), q = t * t;
        table->sines[j] = t * (6.283054f + q * (-41.33112f + q * (81.36548f + q * (-74.47088f + q * 32.76871f))));
        table->cosines[j] =
            0.9999992f + q * (-19.73898f + q * (64.92866f + q * (-85.27163f + q * (58.79051f - q * 21.07111f))));
    }
}

INLINE void turn_vector(f16 *y, const f16 *x, size_t pairs, const Table *table, size_t j) {
    vf32 first = vf_load_f16(x + j), second = vf_load_f16(x + j + pairs);
    vf32 sine = vf_load(table->sines + j), cosine = vf_load(table->cosines + j);
    vf_store_f16(y + j, vf_fma(first, cosine, -(second * sine)));
    vf_store_f16(y + j + pairs, vf_fma(first, sine, second * cosine));
}

INLINE void turn_head(f16 *y, const f16 *x, size_t pairs, const Table *table, size_t count) {
    if (count < LANES) {
        for (size_t j = 0; j < count; j++) {
            float first = x[j], second = x[j + pairs];
            y[j] = (f16)(first * table->cosines[j] - second * table->sines[j]);
            y[j + pairs] = (f16)(first * table->sines[j] + second * table->cosines[j]);
        }
        return;
    }
    for (size_t j = 0; j + LANES < count; j += LANES) {
        __builtin_prefetch(x + 2 * j + PREFETCH_ELEMENTS);
        turn_vector(y, x, pairs, table, j);
    }
    turn_vector(y, x, pairs, table, count - LANES);
}

static void rope_piece(void *context, size_t begin, size_t end, int thread) {
    const Job job = *(const Job *)context;
    Table table;
    for (size_t token = begin; token < end; token++) {
        for (size_t column = 0; column < job.pairs; column += TABLE_PAIRS) {
            size_t count = job.pairs - column < TABLE_PAIRS ? job.pairs - column : TABLE_PAIRS;
            fill_table(&table, (float)job.positions[token], job.frequencies + column, count);
            for (size_t head = 0; head < job.heads; head++) {
                size_t at = (token * job.heads + head) * 2 * job.pairs + column;
                turn_head(job.y + at, job.x + at, job.pairs, &table, count);
            }
        }
    }
}

void rope(f16 *y, const f16 *x, const int32_t *positions, const float *frequencies, int tokens, int heads, int pairs) {
    Job job = {y, x, positions, frequencies, heads, pairs};
    size_t token_elements = 2 * job.heads * job.pairs;
    if (token_elements) wb_parallel_for(THREADS, tokens, ELEMENTS_PER_PIECE / token_elements + 1, rope_piece, &job);
}
