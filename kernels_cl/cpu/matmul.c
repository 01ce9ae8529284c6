// out[b] = alpha * op(x[pairs[b][0]]) op(y[pairs[b][1]]), for f32, f16, bf16, and int8 with a scale for each column.
//
// A task is a block of up to MC rows by NC columns of one product. For each KC values of k it packs its block of y,
// which then stays in the second-level cache while panels of x pass by, MR rows at a time:
//
//                       <---- NC ---->
//                     ^ +----+----+----+
//                    KC | NR |    |    |  y
//                     v +----+----+----+
//      <- KC ->
//   MR [ panel ]        [tile|tile|tile]    One micro-kernel call makes a tile, in registers.
//      [       ]        [    |    |    ]    Between blocks of k the sums wait in the thread's scratch,
//          x                  out           so out is written once.
//
// Where several tasks share rows of x, all of x is packed first. Otherwise each panel is packed as it is needed,
// or for f32 read where it lies. A small output with a long k is instead cut along k, and a last pass adds the parts.

#include "../matmul/c_pack.h"  // ISA, MR, NV
#include "../matmul/c_vector.h"
#include "workbench.h"

#ifndef MC
#define MC 1024  // most rows in a task; y is packed again for each
#endif
#ifndef NC
#define NC 128  // most columns in a task
#endif
#ifndef KC
#define KC 256  // most values of k in a packed block: a multiple of 8
#endif
#ifndef THREADS
#define THREADS 0  // 0: one for each core
#endif

#define PRODUCTS_PER_THREAD 65536  // with fewer, handing the work over takes longer than doing it
#define EVEN_TASKS_PER_THREAD 8    // with this many, an uneven division costs little
#define PANELS_AT_ONCE (TRANS_X ? 16 : 4)  // of x: across k, it takes many to use whole cache lines
#define OWN_PANELS (TRANS_X ? PANELS_AT_ONCE : 1)
#define LEAST_K_PER_VECTOR (INT8 ? 64 : 32)  // with less, gathering the sums costs more than packing y does
#define READS_X_IN_PLACE (!INT8 && !HALF && !BF16 && !TRANS_X && !ISA_IS(sve))

typedef struct {
    result *out;
    const element *x, *y;
    const float *scale;
    const int32_t (*pairs)[2];
    size_t m, n, k;
    float alpha;
    size_t row_tiles, column_tiles, row_blocks, column_blocks;
    size_t depth, k_blocks, x_pitch, y_pitch;  // the pitches are between panels
    size_t k_parts;                            // tasks that share a block of the output
    unit *packed_x;                            // [matrix][k block][row tile][x_pitch], or null
    char *scratch;
    size_t thread_bytes;
} Job;

typedef struct {
    size_t first, count;
} Range;

// The share of `count` things that falls to one of `parts`.
INLINE Range share(size_t count, size_t part, size_t parts) {
    return (Range){part * count / parts, (part + 1) * count / parts - part * count / parts};
}

INLINE Block block_of(const Job *job, const element *matrix, size_t all_lines, bool along_k, size_t line, size_t lines,
                      size_t k_block, int bias) {
    size_t k = k_block * job->depth, stride = along_k ? job->k : all_lines;
    const element *first = matrix + (along_k ? line * stride + k : k * stride + line);
    return (Block){first, stride, smaller(lines, all_lines - line), smaller(job->depth, job->k - k), along_k, bias};
}

static void pack_x(const Job *job, unit *panels, size_t matrix, size_t k_block, Range row_tiles) {
    const element *x = job->x + matrix * job->m * job->k;
    Block block = block_of(job, x, job->m, !TRANS_X, row_tiles.first * MR, row_tiles.count * MR, k_block, 0);
#if X_IN_ROWS
    for (size_t i = 0; i < row_tiles.count; i++, block.first += MR * block.stride, block.lines -= MR)
        pack_rows(panels + i * job->x_pitch, block);
#else
    pack(panels, job->x_pitch, MR, block);
    for (size_t i = 0; i < row_tiles.count; i++) start_sums(panels + i * job->x_pitch, MR, steps_of(block.depth), true);
#endif
}

INLINE unit *packed_x_panel(const Job *job, size_t matrix, size_t k_block, size_t row_tile) {
    return job->packed_x + ((matrix * job->k_blocks + k_block) * job->row_tiles + row_tile) * job->x_pitch;
}

static void pack_rows_of_x(void *context, size_t number, size_t end, int thread) {
    const Job *job = context;
    size_t bands = pieces_of(job->row_tiles, PANELS_AT_ONCE), first = number / job->k_blocks % bands * PANELS_AT_ONCE;
    size_t matrix = number / job->k_blocks / bands, k_block = number % job->k_blocks;
    Range row_tiles = {first, smaller(PANELS_AT_ONCE, job->row_tiles - first)};
    pack_x(job, packed_x_panel(job, matrix, k_block, first), matrix, k_block, row_tiles);
}

INLINE void write_tile(result *restrict out, size_t stride, const sum *restrict tile, size_t rows, size_t columns,
                       const float *restrict scale, float alpha) {
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++)
            out[row * stride + column] = scaled(tile[row * NR + column], scale + INT8 * column, alpha);
}

// `out` is at the start of the tile's first row. A whole tile has a constant width, so its loop unrolls.
INLINE void finish_tile(const Job *job, result *out, size_t rows, size_t column, const sum *tile) {
    const float *scale = job->scale + INT8 * column;
    size_t columns = job->n - column;
    if (columns >= NR) write_tile(out + column, job->n, tile, rows, NR, scale, job->alpha);
    else if (columns < EDGE_RUN) write_tile(out + column, job->n, tile, rows, columns, scale, job->alpha);
    else FOR_EDGE_RUNS(at, columns)
        write_tile(out + column + at, job->n, tile + at, rows, EDGE_RUN, scale + INT8 * at, job->alpha);
}

typedef struct {
    size_t batch;
    Range rows, columns, k_blocks;  // rows and columns count tiles
    unit *packed_y;
    sum *tile, *waiting;
} Task;

// Where k is cut, there is a thread's scratch for each task, and its sums stay there for add_parts.
INLINE Task task_of(const Job *job, size_t number, size_t thread) {
    size_t block = number / job->k_parts;
    Task task = {block / (job->row_blocks * job->column_blocks),
                 share(job->row_tiles, block / job->column_blocks % job->row_blocks, job->row_blocks),
                 share(job->column_tiles, block % job->column_blocks, job->column_blocks),
                 share(job->k_blocks, number % job->k_parts, job->k_parts)};
    task.packed_y = (unit *)(job->scratch + (job->k_parts > 1 ? number : thread) * job->thread_bytes);
    task.tile = (sum *)(task.packed_y + task.columns.count * job->y_pitch);
    task.waiting = task.tile + MR * NR;
    return task;
}

static void multiply_block(void *context, size_t number, size_t end, int thread) {
    const Job *job = context;
    Task task = task_of(job, number, thread);
    Range rows = task.rows, columns = task.columns;
    size_t batch = task.batch, x_matrix = job->pairs[batch][0];
    const element *y = job->y + job->pairs[batch][1] * job->k * job->n;

    unit *packed_y = task.packed_y;
    unit *own_x = (unit *)(task.waiting + (job->k_blocks > 1) * rows.count * columns.count * MR * NR);
    size_t next_x_bytes = pieces_of(job->x_pitch * sizeof(unit), columns.count);

    for (size_t k_block = task.k_blocks.first; k_block < task.k_blocks.first + task.k_blocks.count; k_block++) {
        bool first = k_block == task.k_blocks.first, last = job->k_parts == 1 && k_block + 1 == job->k_blocks;
        Block block = block_of(job, y, job->n, TRANS_Y, columns.first * NR, columns.count * NR, k_block, Y_BIAS);
        pack(packed_y, job->y_pitch, NR, block);
        size_t steps = steps_of(block.depth);
        for (size_t index = 0; index < columns.count; index++)
            start_sums(packed_y + index * job->y_pitch, NR, steps, false);
        sum *sums = task.waiting;
        for (size_t row_tile = rows.first; row_tile < rows.first + rows.count; row_tile++) {
            size_t own_number = (row_tile - rows.first) % OWN_PANELS;
            unit *x_panel =
                job->packed_x ? packed_x_panel(job, x_matrix, k_block, row_tile) : own_x + own_number * job->x_pitch;
            size_t row = row_tile * MR, height = smaller(MR, job->m - row);
            bool in_place = READS_X_IN_PLACE && !job->packed_x && height == MR;
            Range next_tiles = {row_tile, smaller(OWN_PANELS, rows.first + rows.count - row_tile)};
            if (!job->packed_x && !in_place && own_number == 0) pack_x(job, x_panel, x_matrix, k_block, next_tiles);
            result *out = job->out + (batch * job->m + row) * job->n;
            for (size_t index = 0; index < columns.count; index++, sums += MR * NR) {
                const unit *y_panel = packed_y + index * job->y_pitch;
                size_t column = (columns.first + index) * NR;
                if (job->packed_x) prefetch((char *)(x_panel + job->x_pitch) + index * next_x_bytes, next_x_bytes);
                if (job->k_blocks > 1) prefetch(sums, MR * NR * sizeof(sum));
                for (size_t each = 0; last && each < height; each++)
                    prefetch(out + each * job->n + column, NR * sizeof(result));
                sum *tile = last ? task.tile : sums, *carried = first ? NULL : sums;
#if READS_X_IN_PLACE
                const element *x = job->x + (x_matrix * job->m + row) * job->k + k_block * job->depth;
                if (in_place) multiply_rows(tile, carried, x, job->k, y_panel, steps, job->n - column);
#endif
                if (!in_place) multiply_tile(tile, carried, x_panel, y_panel, steps, job->n - column);
                if (last) finish_tile(job, out, height, column, tile);
            }
        }
    }
}

// Adds up the parts of one row of tiles in one block, and writes it. Every block is given as many rows as the largest.
static void add_parts(void *context, size_t number, size_t end, int thread) {
    const Job *job = context;
    size_t most_rows = pieces_of(job->row_tiles, job->row_blocks), row_tile = number % most_rows;
    Task task = task_of(job, number / most_rows * job->k_parts, 0);
    if (row_tile >= task.rows.count) return;
    size_t count = task.columns.count * MR * NR, row = (task.rows.first + row_tile) * MR;
    sum *restrict totals = task.waiting + row_tile * count;
    for (size_t part = 1; part < job->k_parts; part++) {
        const sum *restrict more = (const sum *)((const char *)totals + part * job->thread_bytes);
        for (size_t at = 0; at < count; at++) totals[at] += more[at];
    }
    for (size_t index = 0; index < task.columns.count; index++)
        finish_tile(job, job->out + (task.batch * job->m + row) * job->n, smaller(MR, job->m - row),
                    (task.columns.first + index) * NR, totals + index * MR * NR);
}

// Cuts the blocks smaller until the tasks divide evenly among the threads. Cutting rows costs more: y is packed again.
static void choose_blocks(Job *job, size_t batches, size_t threads) {
    job->row_blocks = pieces_of(job->row_tiles, pieces_of(MC, MR));
    job->column_blocks = pieces_of(job->column_tiles, pieces_of(NC, NR));
    // Cutting k packs nothing twice, but each part's sums are moved once more. That pays if k is the longest side.
    size_t parts = threads / (batches * job->row_blocks * job->column_blocks);
    bool deep = job->k >= 4 * job->m && job->k >= 4 * job->n && job->k_blocks >= 2 * parts;
    job->k_parts = deep && parts > 1 ? parts : 1;
    while (job->k_parts == 1) {
        size_t tasks = batches * job->row_blocks * job->column_blocks;
        if (tasks % threads == 0 || tasks >= EVEN_TASKS_PER_THREAD * threads) return;
        bool wide = 4 * job->n / job->column_blocks >= job->m / job->row_blocks;
        bool more_rows = job->row_blocks < job->row_tiles, more_columns = job->column_blocks < job->column_tiles;
        if (more_columns && (wide || !more_rows)) job->column_blocks++;
        else if (more_rows) job->row_blocks++;
        else return;
    }
}

// One task's lines times all the vectors, `count` at a time. The last is taken again to fill up a set.
INLINE void multiply_lines(const Job *job, size_t task, int count, bool of_y, bool along_k) {
    size_t batch = task / job->column_blocks, all_lines = of_y ? job->n : job->m, vectors = count > 1 ? job->m : 1;
    Range steps = share(pieces_of(all_lines, STEP), task % job->column_blocks, job->column_blocks);
    size_t first = steps.first * STEP, lines = smaller(steps.count * STEP, all_lines - first);
    const element *x = job->x + job->pairs[batch][0] * job->m * job->k;
    const element *y = job->y + job->pairs[batch][1] * job->k * job->n;
    const element *matrix = (of_y ? y : x) + first * (along_k ? job->k : 1), *starts[MOST_VECTORS];
    Operands from = {matrix, starts, along_k ? job->k : all_lines, lines, job->k, count * pieces_of(vectors, count)};
    for (size_t i = 0; i < from.all_vectors; i++) starts[i] = (of_y ? x : y) + smaller(i, vectors - 1) * job->k;
    wrapping_sum totals[MOST_SUMS];
    multiply_vectors(totals, from, count, along_k);
    for (size_t i = 0; i < vectors; i++) {
        result *out = job->out + (batch * vectors + i) * all_lines + first;
        for (size_t line = 0; line < lines; line++)
            out[line] = scaled(totals[i * lines + line], job->scale + INT8 * of_y * (first + line), job->alpha);
    }
}

static void multiply_by_one_vector(void *context, size_t task, size_t end, int thread) {
    const Job *job = context;
    bool of_y = job->m == 1;
    multiply_lines(job, task, 1, of_y, job->m * job->n == 1 || (of_y ? TRANS_Y : !TRANS_X));
}

static void multiply_few_rows(void *context, size_t task, size_t end, int thread) {
    multiply_lines(context, task, VECTORS_AT_ONCE, true, TRANS_Y);
}

// `scale` has n values, and is read for int8 only. `scratch` has `thread_bytes` for each thread, then room for
// all of x packed: see _c_scratch in the operator's kernels.py.
void matmul(result *out, const element *x, const element *y, const float *scale, const void *pairs, int m, int n, int k,
            float alpha, int batches, char *scratch, int thread_bytes) {
    Job job = {out, x, y, scale, pairs, m, n, k, alpha, .scratch = scratch, .thread_bytes = thread_bytes};
    size_t most_threads = THREADS ? THREADS : wb_cores();
    size_t threads = smaller(most_threads, 1 + (double)batches * m * n * k / PRODUCTS_PER_THREAD);
    bool one_vector = m == 1 || n == 1;
    bool few_rows = m <= MOST_VECTORS && !TRANS_X && n >= 4 * STEP && k >= LEAST_K_PER_VECTOR * m;
    if (one_vector || few_rows) {
        size_t steps = pieces_of(n == 1 ? m : n, STEP), parts = pieces_of(threads, batches);
        size_t most_steps = MOST_SUMS / STEP / (one_vector ? 1 : VECTORS_AT_ONCE * pieces_of(m, VECTORS_AT_ONCE));
        job.column_blocks = smaller(steps, parts * pieces_of(steps, parts * most_steps));
        wb_body body = one_vector ? multiply_by_one_vector : multiply_few_rows;
        wb_parallel_for(threads, batches * job.column_blocks, 1, body, &job);
        return;
    }

    job.row_tiles = pieces_of(m, MR);
    job.column_tiles = pieces_of(n, NR);
    job.depth = 8 * pieces_of(k, 8 * pieces_of(k, KC));
    job.k_blocks = pieces_of(k, job.depth);
    // The extra step holds start_sums' values, and keeps panels of y from falling on the same cache sets.
    job.x_pitch = (job.depth / KU + 1) * MR;
    job.y_pitch = (job.depth / KU + 1) * NR;
    choose_blocks(&job, batches, threads);
    if (job.column_blocks > 1) {
        job.packed_x = (unit *)(scratch + most_threads * thread_bytes);
        size_t x_matrices = job.pairs[batches - 1][0] + 1;  // the last product has the last of them
        wb_parallel_for(threads, x_matrices * pieces_of(job.row_tiles, PANELS_AT_ONCE) * job.k_blocks, 1,
                        pack_rows_of_x, &job);
    }
    size_t blocks = batches * job.row_blocks * job.column_blocks;
    wb_parallel_for(threads, blocks * job.k_parts, 1, multiply_block, &job);
    if (job.k_parts > 1)
        wb_parallel_for(threads, blocks * pieces_of(job.row_tiles, job.row_blocks), 1, add_parts, &job);
}
