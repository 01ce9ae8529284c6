// Softmax over contiguous rows: y = exp(x - max) / sum(exp(x - max)), summed in f32.
//
//   softmax_rows                  a team of work-items takes a row: the whole work-group, or part of it for short rows
//   softmax_measure, _normalize   for a few long rows, split into parts: each work-group finds its part's maximum
//                                 and sum, then in a second launch combines them and writes its part
//   softmax_narrow                for rows of up to 32: a work-item takes whole rows (softmax/narrow.h)
//   softmax_serial                for CPUs: one work-item takes a run of rows (softmax/serial.h)
//
// A team covers its span of elements in aligned vectors, dealt out in turn, and one work-item takes each element
// that is left over at the edges. With VEC = 4 and a team of 4:
//
//   elements   . . x x | x x x x | x x x x | x x x x | x x x x | x x x x | x . . .
//   item           0 1 |    0    |    1    |    2    |    3    |    0    | 2
//
// Each work-item keeps its first KEEP vectors in registers, so memory is read once and written once. Only what a
// longer span has beyond those is read again.
//
// The maximum starts at -FLT_MAX and ignores NaN. So -inf gives 0; NaN and +inf make the sum NaN; and a row of
// -inf sums to 0, which gives 0 * inf.

#include "shared/team.h"
#include "shared/vector.h"  // HALF and VEC

#ifndef WG
#define WG 128  // work-items in a work-group, a power of two
#endif
#ifndef TEAM
#define TEAM 0  // work-items that share a row, at least 2 * (VEC - 1); 0 for the whole work-group
#endif
#ifndef FIXED_GROUP
#define FIXED_GROUP 1  // 0: ask for the work-group size at run time
#endif
#ifndef REQD
#define REQD 0  // 1: promise the work-group size with reqd_work_group_size
#endif
#ifndef STATIC_COLS
#define STATIC_COLS 0  // the row length of a static build; 0: take it from the argument
#endif
#ifndef MOST_COLS
#define MOST_COLS STATIC_COLS  // no row is longer, so the code for longer ones is left out; 0: rows have any length
#endif
#ifndef SERIAL
#define SERIAL 0  // 1: build softmax_serial in place of the others
#endif
#ifndef NARROW
#define NARROW 0  // not 0: build softmax_narrow in their place. It is the row length, rounded up to a power of two
#endif

#define MAX_GROUP 1024
#define GROUP_SIZE (FIXED_GROUP ? WG : (int)get_local_size(0))
#define TEAM_SIZE (TEAM ? TEAM : GROUP_SIZE)
#define SHARED_FLOATS (FIXED_GROUP ? WG : MAX_GROUP)

// A larger work-group leaves each work-item fewer registers.
#define MOST_KEPT (WG >= 1024 ? 16 : WG >= 512 || !STATIC_COLS ? 32 : 64)

#define COLS (STATIC_COLS ? STATIC_COLS : cols)
#define VECTORS_PER_ITEM ((MOST_COLS - 1) / ((TEAM ? TEAM : WG) * VEC) + 1)
#define KEEPS_ALL (MOST_COLS && VECTORS_PER_ITEM <= MOST_KEPT / VEC)
#define KEEP (KEEPS_ALL ? VECTORS_PER_ITEM : MOST_KEPT / VEC)

#if REQD
#define GROUP_ATTRIBUTE __attribute__((reqd_work_group_size(WG, 1, 1)))
#else
#define GROUP_ATTRIBUTE
#endif

#ifdef __NV_CL_C_VERSION
#define exponential(x) native_exp2((x) * M_LOG2E_F)  // within 2 ulp there; elsewhere native_ promises nothing
#else
#define exponential(x) exp(x)
#endif

#if SERIAL
#include "softmax/serial.h"
#elif NARROW
#include "softmax/narrow.h"
#else

// One work-item's share of a span.
typedef struct {
    size_t first;  // its first vector, in elements from the start of the buffer
    int vectors;   // in the span, counted from that one
    size_t edge;
    bool has_edge;
} Share;

INLINE Share share_of(size_t start, int length, int lane) {
    int head = min((int)(-start % VEC), length);
    int vectors = (length - head) / VEC;
    int edge = lane < head ? lane : lane + vectors * VEC;
    bool has_edges = VEC > 1 && !(STATIC_COLS && STATIC_COLS % VEC == 0);
    return (Share){start + head + lane * VEC, vectors - lane, start + edge, has_edges && edge < length};
}

// A work-item takes its vectors in batches of KEEP. `batch` and `at` count vectors from its first.
#define BATCH_VECTORS (KEEP * TEAM_SIZE)
#define FOR_BATCH(k, at, batch) \
    UNROLL for (int k = 0, at = (batch); k < KEEP; k++, at += TEAM_SIZE) if (at < share.vectors)
#define FOR_KEPT(k, at) FOR_BATCH(k, at, 0)
#define FOR_LANES(i) UNROLL for (int i = 0; i < VEC; i++)

// Loads a batch, and returns the maximum of it and `top`.
INLINE float load_batch(float values[KEEP][VEC], __global const element *x, Share share, int batch, float top) {
    FOR_BATCH(k, at, batch) load_vector(values[k], x + share.first + at * VEC);
    FOR_BATCH(k, at, batch) FOR_LANES(i) top = fmax(top, values[k][i]);
    return top;
}

// Returns the span's maximum and its sum of exponentials. The first batch's stay in `kept`, and the edge's in `edge`.
INLINE float2 measure(__global const element *x, Share share, float kept[KEEP][VEC], float *edge,
                      __local float *shared) {
    *edge = share.has_edge ? load_element(x + share.edge) : -INFINITY;
    // The later batches come first, each read once: their sum is rescaled whenever their maximum grows.
    float later_top = -FLT_MAX, sum = 0;
    for (int batch = BATCH_VECTORS; !KEEPS_ALL && batch < share.vectors; batch += BATCH_VECTORS) {
        float top = load_batch(kept, x, share, batch, later_top);
        sum *= exponential(later_top - top);
        FOR_BATCH(k, at, batch) FOR_LANES(i) sum += exponential(kept[k][i] - top);
        later_top = top;
    }
    float top = team_reduce(TEAM_MAX, fmax(load_batch(kept, x, share, 0, later_top), *edge), TEAM_SIZE, shared);
    if (!KEEPS_ALL && BATCH_VECTORS < share.vectors) sum *= exponential(later_top - top);

    sum += *edge = share.has_edge ? exponential(*edge - top) : 0;
    FOR_KEPT(k, at) FOR_LANES(i) sum += kept[k][i] = exponential(kept[k][i] - top);
    return (float2)(top, team_reduce(TEAM_SUM, sum, TEAM_SIZE, shared));
}

// Writes the work-item's batches from `first_batch` on, reading them again.
INLINE void write_batches(__global element *y, __global const element *x, Share share, int first_batch, float top,
                          float scale) {
    for (int batch = first_batch; batch < share.vectors; batch += BATCH_VECTORS) {
        float values[KEEP][VEC];
        load_batch(values, x, share, batch, top);
        FOR_BATCH(k, at, batch) {
            FOR_LANES(i) values[k][i] = exponential(values[k][i] - top) * scale;
            store_vector(y + share.first + at * VEC, values[k]);
        }
    }
}

__kernel GROUP_ATTRIBUTE void softmax_rows(__global element *restrict y, __global const element *restrict x,
                                           int rows, int cols) {
    __local float shared[SHARED_FLOATS];
    int item = get_local_id(0);
    size_t row = TEAM ? get_global_id(0) / TEAM_SIZE : get_group_id(0);
    // A team past the last row still meets the others at the barriers.
    Share share = share_of(row * COLS, !TEAM || row < rows ? COLS : 0, item & (TEAM_SIZE - 1));

    float kept[KEEP][VEC], edge;
    float2 top_and_sum = measure(x, share, kept, &edge, shared);
    float scale = 1 / top_and_sum.y;
    FOR_KEPT(k, at) {
        FOR_LANES(i) kept[k][i] *= scale;
        store_vector(y + share.first + at * VEC, kept[k]);
    }
    if (!KEEPS_ALL) write_batches(y, x, share, BATCH_VECTORS, top_and_sum.x, scale);
    if (share.has_edge) store_element(y + share.edge, edge * scale);
}

// Group g takes part g % parts of row g / parts. Parts are whole vectors long, and the last ones may be empty.
INLINE Share share_of_part(int cols, int parts) {
    uint group = get_group_id(0);
    int length = ((COLS - 1) / (parts * VEC) + 1) * VEC;
    int start = group % parts * length;
    return share_of((size_t)(group / parts) * COLS + start, clamp(COLS - start, 0, length), get_local_id(0));
}

__kernel void softmax_measure(__global float2 *restrict partials, __global const element *restrict x, int cols,
                              int parts) {
    __local float shared[SHARED_FLOATS];
    float kept[KEEP][VEC], edge;
    float2 top_and_sum = measure(x, share_of_part(cols, parts), kept, &edge, shared);
    if (get_local_id(0) == 0) partials[get_group_id(0)] = top_and_sum;
}

// A row has no more parts than a work-group has work-items.
__kernel void softmax_normalize(__global element *restrict y, __global const element *restrict x,
                                __global const float2 *restrict partials, int cols, int parts) {
    __local float shared[SHARED_FLOATS];
    uint item = get_local_id(0), group = get_group_id(0);
    float2 part = item < parts ? partials[group - group % parts + item] : (float2)(-FLT_MAX, 0);
    float top = team_reduce(TEAM_MAX, part.x, TEAM_SIZE, shared);
    float scale = 1 / team_reduce(TEAM_SUM, part.y * exponential(part.x - top), TEAM_SIZE, shared);

    Share share = share_of_part(cols, parts);
    write_batches(y, x, share, 0, top, scale);
    if (share.has_edge) store_element(y + share.edge, exponential(load_element(x + share.edge) - top) * scale);
}

#endif
