// Rotary position embedding of f16 data, x[token][head][2 * pairs]. Element j of a head and element j + pairs
// are turned by the angle position[token] * frequency[j]:
//
//   y[j]         = x[j] * cos - x[j + pairs] * sin
//   y[j + pairs] = x[j] * sin + x[j + pairs] * cos
//
// Threads take whole tokens; ../rope/batches.h has the loops.
//
// ANGLE_BITS = 16 demonstrates a fault: it is wrong beyond the first few positions.

#include "../shared/c_half.h"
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

#define ELEMENTS_PER_PIECE 32768

INLINE vf32 rounded(vf32 values) {
    if (ANGLE_BITS != 16) return values;
    f16 halves[LANES];
    vf_store_f16(halves, values);
    return vf_load_f16(halves);
}

#include "../rope/batches.h"

static void turn_wide_tokens(void *context, size_t begin, size_t end, int thread) {
    turn_tokens(*(const Job *)context, begin, end);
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
    wb_body turn = pairs < LANES ? turn_narrow_tokens : turn_wide_tokens;
    if (token_elements) wb_parallel_for(THREADS, tokens, ELEMENTS_PER_PIECE / token_elements + 1, turn, &job);
}
