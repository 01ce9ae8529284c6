// What the workbench offers every C kernel: a thread pool that outlives the call.
//
//     static void scale_part(void *context, size_t begin, size_t end, int thread) { ... }
//     wb_parallel_for(THREADS, n, 4096, scale_part, &job);
//
// Parameters here are unnamed or prefixed, since any plain name may be a user's -D define.
#ifndef WORKBENCH_H
#define WORKBENCH_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WB_MAX_THREADS 256

// Handles items [begin, end). No two bodies run at once with the same `thread`, which is below the
// thread count, so it can index per-thread scratch memory.
typedef void (*wb_body)(void *wb_context, size_t wb_begin, size_t wb_end, int wb_thread);

// Covers [0, count) in pieces of at most `grain` items that start on multiples of it, and returns when
// all are done. The caller is one of the `threads`; 0 means one for each core. Each thread starts on its
// own share, which keeps its cache warm between calls, and then helps the others. A call from inside a
// body runs serially.
void wb_parallel_for(int wb_threads, size_t wb_count, size_t wb_grain, wb_body, void *wb_context);

// The cores that this process may use.
int wb_cores(void);

#ifdef __cplusplus
}
#endif

#endif
