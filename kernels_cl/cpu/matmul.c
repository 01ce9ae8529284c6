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
// Where several tasks share rows of x, all of x is packed first. Otherwise each panel is packed as it is needed.
// f32 is mostly read where it lies, and so is a narrow y. A small output with a long k is cut along k, and a last
// pass adds the parts. A product with few rows or one column packs nothing: see matmul/c_vector.h.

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
#define PACKING_ROWS 16            // packing a block of y takes as long as multiplying it by this many rows
#define READING_COLUMNS 8          // and reading x takes as long as multiplying it by this many columns
#define PANELS_AT_ONCE (TRANS_X ? 16 : 4)  // of x: across k, it takes many to use whole cache lines
#define OWN_PANELS (TRANS_X ? PANELS_AT_ONCE : 1)
#define LEAST_K_PER_VECTOR ((INT8 ? 8 : 4) << TRANS_Y)  // with less, gathering the sums costs more than packing y
#define READS_X_IN_PLACE (!INT8 && !HALF && !BF16 && !TRANS_X && !ISA_IS(sve))
#define NARROW_Y 128  // columns: a block of such a y is nearly a panel already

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
    bool x_in_place, y_in_place;               // f32 may be read where it lies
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

// A task's block of y, for one block of k, and where its sums stand.
typedef struct {
    const Job *job;
    const Task *task;
    Block y;
    size_t k_block;
    bool first, last;  // of the task's blocks of k; the last writes the output
} Pass;

INLINE sum *waiting_sums(const Task *task, size_t row_tile, size_t index) {
    return task->waiting + ((row_tile - task->rows.first) * task->columns.count + index) * MR * NR;
}

// One row of tiles, from a packed panel of x.
INLINE void multiply_panel(Pass pass, size_t row_tile, const unit *x_panel) {
    const Job *job = pass.job;
    const Task *task = pass.task;
    size_t row = row_tile * MR, height = smaller(MR, job->m - row);
    size_t next_x_bytes = job->packed_x ? pieces_of(job->x_pitch * sizeof(unit), task->columns.count) : 0;
    result *out = job->out + (task->batch * job->m + row) * job->n;
    for (size_t index = 0; index < task->columns.count; index++) {
        size_t column = (task->columns.first + index) * NR;
        sum *sums = waiting_sums(task, row_tile, index);
        prefetch((const char *)(x_panel + job->x_pitch) + index * next_x_bytes, next_x_bytes);
        if (job->k_blocks > 1) prefetch(sums, MR * NR * sizeof(sum));
        for (size_t each = 0; pass.last && each < height; each++)
            prefetch(out + each * job->n + column, NR * sizeof(result));
        multiply_tile(pass.last ? task->tile : sums, pass.first ? NULL : sums, x_panel,
                      task->packed_y + index * job->y_pitch, steps_of(pass.y.depth), job->n - column);
        if (pass.last) finish_tile(job, out, height, column, task->tile);
    }
}

#if READS_X_IN_PLACE

// One row of tiles, from x where it lies. The last moves up to end with x, and makes some rows again.
INLINE void multiply_in_place(Pass pass, size_t row_tile) {
    const Job *job = pass.job;
    const Task *task = pass.task;
    size_t row = smaller(row_tile * MR, job->m - MR), again = row_tile * MR - row;
    const element *x = job->x + (job->pairs[task->batch][0] * job->m + row) * job->k + pass.k_block * job->depth;
    result *out = job->out + (task->batch * job->m + row) * job->n;
    for (size_t index = 0; index < task->columns.count; index++) {
        size_t column = (task->columns.first + index) * NR, width = smaller(NR, job->n - column);
        sum *sums = waiting_sums(task, row_tile, index);
        if (job->k_blocks > 1) prefetch(sums, MR * NR * sizeof(sum));
        // A narrow tile is bound by its loads, and has none to spare.
        for (size_t each = index; NV > 2 && each < MR; each += task->columns.count)
            prefetch(x + (MR + each) * job->k, pass.y.depth * sizeof(element));
        Tile tile = {pass.last ? task->tile : sums, pass.first ? NULL : sums, x, task->packed_y + index * job->y_pitch,
                     .to_pitch = NR, .row_pitch = job->k, .y_pitch = job->n};
        if (job->y_in_place) tile.y = pass.y.first + index * NR;
        // Sums that need no scaling go straight to the output.
        bool direct = pass.last && !again && job->alpha == 1 && (job->y_in_place || width % COLUMNS_AT_ONCE == 0);
        if (direct) tile.to = out + column, tile.to_pitch = job->n;
        (job->y_in_place ? multiply_unpacked : multiply_rows)(&tile, pass.y.depth, width);
        if (pass.last && !direct) finish_tile(job, out + again * job->n, MR - again, column, task->tile + again * NR);
    }
}

#endif

static void multiply_block(void *context, size_t number, size_t end, int thread) {
    const Job *job = context;
    Task task = task_of(job, number, thread);
    Range rows = task.rows, columns = task.columns;
    size_t x_matrix = job->pairs[task.batch][0];
    const element *y = job->y + job->pairs[task.batch][1] * job->k * job->n;
    unit *own_x = (unit *)(task.waiting + (job->k_blocks > 1) * rows.count * columns.count * MR * NR);

    for (size_t k_block = task.k_blocks.first; k_block < task.k_blocks.first + task.k_blocks.count; k_block++) {
        Block block = block_of(job, y, job->n, TRANS_Y, columns.first * NR, columns.count * NR, k_block, Y_BIAS);
        bool first = k_block == task.k_blocks.first, last = job->k_parts == 1 && k_block + 1 == job->k_blocks;
        Pass pass = {job, &task, block, k_block, first, last};
        if (!job->y_in_place) pack(task.packed_y, job->y_pitch, NR, block);
        for (size_t index = 0; index < columns.count; index++)
            start_sums(task.packed_y + index * job->y_pitch, NR, steps_of(block.depth), false);
        for (size_t row_tile = rows.first; row_tile < rows.first + rows.count; row_tile++) {
#if READS_X_IN_PLACE
            if (job->x_in_place) {
                multiply_in_place(pass, row_tile);
                continue;
            }
#endif
            size_t own_number = (row_tile - rows.first) % OWN_PANELS;
            unit *x_panel =
                job->packed_x ? packed_x_panel(job, x_matrix, k_block, row_tile) : own_x + own_number * job->x_pitch;
            Range next_tiles = {row_tile, smaller(OWN_PANELS, rows.first + rows.count - row_tile)};
            if (!job->packed_x && own_number == 0) pack_x(job, x_panel, x_matrix, k_block, next_tiles);
            multiply_panel(pass, row_tile, x_panel);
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
    size_t again = job->x_in_place ? row - smaller(row, job->m - MR) : 0;  // as in multiply_in_place
    sum *restrict totals = task.waiting + row_tile * count;
    for (size_t part = 1; part < job->k_parts; part++) {
        const sum *restrict more = (const sum *)((const char *)totals + part * job->thread_bytes);
        for (size_t at = 0; at < count; at++) totals[at] += more[at];
    }
    for (size_t index = 0; index < task.columns.count; index++)
        finish_tile(job, job->out + (task.batch * job->m + row) * job->n, smaller(MR, job->m - row),
                    (task.columns.first + index) * NR, totals + (index * MR + again) * NR);
}

// Estimates the time for each value of k, in multiply-adds, as if every block were the largest.
INLINE double time_of_blocks(const Job *job, size_t batches, size_t threads, size_t row_blocks, size_t column_blocks) {
    double rows = pieces_of(job->row_tiles, row_blocks) * MR;
    double columns = smaller(job->n, pieces_of(job->column_tiles, column_blocks) * NR);
    size_t rounds = pieces_of(batches * row_blocks * column_blocks, threads);
    return rounds * (rows + PACKING_ROWS) * (columns + READING_COLUMNS);
}

// Cuts the blocks smaller than they need be, if that divides the work more evenly among the threads.
static void choose_blocks(Job *job, size_t batches, size_t threads) {
    size_t fewest_rows = pieces_of(job->row_tiles, pieces_of(MC, MR));
    size_t fewest_columns = pieces_of(job->column_tiles, pieces_of(NC, NR));
    job->row_blocks = fewest_rows, job->column_blocks = fewest_columns;
    // Cutting k packs nothing twice, but each part's sums are moved once more. That pays if k is the longest side.
    size_t parts = threads / (batches * fewest_rows * fewest_columns);
    bool deep = job->k >= 4 * job->m && job->k >= 4 * job->n && job->k_blocks >= 2 * parts;
    job->k_parts = deep && parts > 1 ? parts : 1;
    if (job->k_parts > 1) return;
    double least = time_of_blocks(job, batches, threads, fewest_rows, fewest_columns);
    for (size_t columns = fewest_columns; columns < smaller(fewest_columns + threads, job->column_tiles + 1); columns++)
        for (size_t more = 0; more < 2; more++) {
            size_t rounds = pieces_of(batches * fewest_rows * columns, threads) + more;
            size_t rows = smaller(job->row_tiles, rounds * threads / (batches * columns));
            double time = time_of_blocks(job, batches, threads, rows, columns);
            if (time < least) least = time, job->row_blocks = rows, job->column_blocks = columns;
        }
}

// Writes `lines` outputs of one vector, from the line `first` on.
INLINE void finish_lines(const Job *job, size_t vector, size_t first, size_t lines, const wrapping_sum *totals) {
    result *out = job->out + vector * (job->n > 1 ? job->n : job->m) + first;
    if (job->n > 1) write_tile(out, 0, (const sum *)totals, 1, lines, job->scale + INT8 * first, job->alpha);
    else for (size_t line = 0; line < lines; line++) out[line] = scaled(totals[line], job->scale, job->alpha);
}

// One task's lines of the matrix, times all the vectors. Where k is cut, the parts' sums go to scratch as [m][part][n].
static void multiply_lines(void *context, size_t number, size_t end, int thread) {
    const Job *job = context;
    bool of_y = job->m == 1 || job->n > 1, along_k = job->m * job->n == 1 || (of_y ? TRANS_Y : !TRANS_X);
    size_t block = number / job->column_blocks, batch = block / job->k_parts, part = block % job->k_parts;
    size_t all_lines = of_y ? job->n : job->m, vectors = of_y ? job->m : 1, grain = along_k ? MOST_ROWS_AT_ONCE : STEP;
    Range grains = share(pieces_of(all_lines, grain), number % job->column_blocks, job->column_blocks);
    Range passes = share(pieces_of(job->k, ROWS_IN_A_PASS), part, job->k_parts);
    size_t first = grains.first * grain, lines = smaller(grains.count * grain, all_lines - first);
    size_t k = passes.first * ROWS_IN_A_PASS, depth = smaller(passes.count * ROWS_IN_A_PASS, job->k - k);
    const element *x = job->x + job->pairs[batch][0] * job->m * job->k;
    const element *y = job->y + job->pairs[batch][1] * job->k * job->n;
    const element *matrix = (of_y ? y : x) + (along_k ? first * job->k + k : k * all_lines + first);
    Operands from = {matrix, (of_y ? x : y) + k, along_k ? job->k : all_lines, job->k, lines, depth, vectors};
    wrapping_sum totals[MOST_SUMS];
    multiply_vectors(totals, from, along_k);
    for (size_t i = 0; i < vectors; i++) {
        wrapping_sum *waiting = (wrapping_sum *)job->scratch + (i * job->k_parts + part) * all_lines + first;
        if (job->k_parts > 1) __builtin_memcpy(waiting, totals + i * lines, lines * sizeof(sum));
        else finish_lines(job, batch * vectors + i, first, lines, totals + i * lines);
    }
}

static void add_parts_of_row(void *context, size_t row, size_t end, int thread) {
    const Job *job = context;
    wrapping_sum *totals = (wrapping_sum *)job->scratch + row * job->k_parts * job->n;
    for (size_t part = 1; part < job->k_parts; part++)
        for (size_t column = 0; column < job->n; column++) totals[column] += totals[part * job->n + column];
    finish_lines(job, row, 0, job->n, totals);
}

// For one vector, or a few rows of x. Where k is long, threads share it out, and so read whole rows of y. Their sums
// then take no more scratch than packing x would.
static void multiply_without_packing(Job *job, size_t batches, size_t threads) {
    size_t vectors = job->n > 1 ? job->m : 1, steps = pieces_of(job->n > 1 ? job->n : job->m, STEP);
    job->k_parts = vectors > 1 && !TRANS_Y && batches == 1 && job->k >= threads * job->n ? threads : 1;
    size_t sharers = pieces_of(threads, batches * job->k_parts), most_steps = MOST_SUMS / STEP / vectors;
    job->column_blocks = smaller(steps, sharers * pieces_of(steps, sharers * most_steps));
    wb_parallel_for(threads, batches * job->k_parts * job->column_blocks, 1, multiply_lines, job);
    if (job->k_parts > 1) wb_parallel_for(threads, job->m, 1, add_parts_of_row, job);
}

// `scale` has n values, and is read for int8 only. `scratch` has `thread_bytes` for each thread, then room for
// all of x packed: see _c_scratch in the operator's kernels.py.
void matmul(result *out, const element *x, const element *y, const float *scale, const void *pairs, int m, int n, int k,
            float alpha, int batches, char *scratch, int thread_bytes) {
    Job job = {out, x, y, scale, pairs, m, n, k, alpha, .scratch = scratch, .thread_bytes = thread_bytes};
    size_t most_threads = THREADS ? THREADS : wb_cores();
    size_t threads = smaller(most_threads, 1 + (double)batches * m * n * k / PRODUCTS_PER_THREAD);
    // Across the lines, the last step repeats some columns, which must cost less than packing.
    bool whole_steps = TRANS_Y || (n >= STEP && m * (-n & (STEP - 1)) <= PACKING_ROWS / 2 * (size_t)n);
    bool few_rows = m <= MOST_VECTORS && !TRANS_X && n >= RUN_LANES && whole_steps && k >= LEAST_K_PER_VECTOR * m;
    if (m == 1 || n == 1 || few_rows) {
        multiply_without_packing(&job, batches, threads);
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
#if READS_X_IN_PLACE
    job.x_in_place = m >= MR && (X_IN_ROWS || job.column_blocks == 1);
    // Rows of y that straddle cache lines slow every tile a little, which with many rows of x outweighs packing.
    bool pays = n <= NARROW_Y && (n % LANES == 0 || m <= 8 * PACKING_ROWS);
    job.y_in_place = job.x_in_place && !TRANS_Y && pays && (n - 1) % NR + 1 >= COLUMNS_AT_ONCE;
#endif
    if (job.column_blocks > 1 && !job.x_in_place) {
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
