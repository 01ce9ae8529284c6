// The thread pool behind workbench.h, and the loop that times C kernels. Loaded once in each worker.
#define _GNU_SOURCE
#include <fenv.h>
#include <linux/futex.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "workbench.h"

// Long enough to bridge the gap between two samples; short enough to leave the core to a peer.
#define SPIN_NS 1000000
#define SPINS_PER_YIELD 64
#define CACHE_LINE 64
#define POISONED_STACK_BYTES (256 << 10)

// The caller offers work and takes the offer back if it finishes first, so it never waits for a helper
// that the system has not scheduled.
enum { IDLE, ASLEEP, OFFERED, WORKING };

typedef struct {
    _Alignas(2 * CACHE_LINE) atomic_int state;
    _Alignas(2 * CACHE_LINE) atomic_size_t next_piece;
    size_t end_piece;
} Seat;

static Seat seats[WB_MAX_THREADS];  // seat 0 is the caller's
static int seats_filled = 1;
static atomic_flag pool_in_use = ATOMIC_FLAG_INIT;
static struct {
    wb_body body;
    void *context;
    size_t count, grain;
    int threads, caller_core;
} job;

// What every thread starts a launch with, so that it inherits nothing from the kernel before.
static struct {
    unsigned number;
    const fenv_t *mode;  // rounding and flush-to-zero
    int poison;          // a byte for the stack and the heap, or 0 for none
} launch;
static fenv_t default_mode;

__attribute__((constructor)) static void remember_default_mode(void) { fegetenv(&default_mode); }

// Loading a library can change the mode, as one built with -ffast-math does. That holds for its own launches only.
void wb_take_mode(fenv_t *mode) {
    fegetenv(mode);
    fesetenv(&default_mode);
}

__attribute__((noinline)) static void poison_stack(void) {
    char below[POISONED_STACK_BYTES];
    memset(below, launch.poison, sizeof below);
    __asm__ volatile("" : : "r"(below) : "memory");
}

// Also called in each thread of an OpenMP pool.
void wb_enter_launch(void *unused) {
    if (launch.mode) fesetenv(launch.mode);
    if (launch.poison) poison_stack();
}

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

// Yields now and then, in case the awaited thread needs this very core.
static void spin(unsigned turn) {
    if (turn % SPINS_PER_YIELD == 0) sched_yield();
#if __x86_64__
    __asm__ volatile("pause");
#elif __aarch64__
    __asm__ volatile("yield");
#endif
}

static void run_piece(wb_body body, void *context, size_t begin, size_t count, size_t grain, int thread) {
    body(context, begin, count - begin < grain ? count : begin + grain, thread);
}

static void take_pieces(int thread) {
    for (int step = 0; step < job.threads; step++) {
        Seat *owner = &seats[(thread + step) % job.threads];
        while (atomic_load(&owner->next_piece) < owner->end_piece) {
            size_t piece = atomic_fetch_add(&owner->next_piece, 1);
            if (piece >= owner->end_piece) break;
            run_piece(job.body, job.context, piece * job.grain, job.count, job.grain, thread);
        }
    }
}

static void await_offer(atomic_int *state) {
    int64_t bedtime = now_ns() + SPIN_NS;
    for (unsigned turn = 1;; turn++) {
        int seen = atomic_load(state);
        if (seen == OFFERED) {
            if (atomic_compare_exchange_strong(state, &seen, WORKING)) return;
        } else if (now_ns() < bedtime) {
            spin(turn);
        } else if (atomic_compare_exchange_strong(state, &seen, ASLEEP)) {
            syscall(SYS_futex, state, FUTEX_WAIT_PRIVATE, ASLEEP, NULL, NULL, 0);
            bedtime = now_ns() + SPIN_NS;
        }
    }
}

// Linux often wakes a thread on its waker's core and leaves it there for milliseconds.
static void leave_core(int core) {
    cpu_set_t allowed, elsewhere;
    if (sched_getcpu() != core || sched_getaffinity(0, sizeof allowed, &allowed)) return;
    elsewhere = allowed;
    CPU_CLR(core, &elsewhere);
    if (!sched_setaffinity(0, sizeof elsewhere, &elsewhere)) sched_setaffinity(0, sizeof allowed, &allowed);
}

static void *help(void *seat) {
    int thread = (int)((Seat *)seat - seats);
    for (unsigned entered = 0;;) {
        await_offer(&seats[thread].state);
        if (entered != launch.number) wb_enter_launch(NULL);
        entered = launch.number;
        leave_core(job.caller_core);
        take_pieces(thread);
        atomic_store(&seats[thread].state, IDLE);
    }
    return NULL;
}

// WB_CORES comes from the command line: the device's cores, within any container's CPU quota.
int wb_cores(void) { return WB_CORES < WB_MAX_THREADS ? WB_CORES : WB_MAX_THREADS; }

// Returns how many threads can be had, starting those that are missing.
static int hire(int threads) {
    pthread_t helper;
    if (threads > WB_MAX_THREADS) threads = WB_MAX_THREADS;
    while (seats_filled < threads && !pthread_create(&helper, NULL, help, &seats[seats_filled])) seats_filled++;
    return threads < seats_filled ? threads : seats_filled;
}

void wb_parallel_for(int threads, size_t count, size_t grain, wb_body body, void *context) {
    if (grain == 0) grain = 1;
    size_t pieces = count / grain + (count % grain != 0);
    if (threads <= 0) threads = wb_cores();
    if ((size_t)threads > pieces) threads = (int)pieces;
    if (threads <= 1 || atomic_flag_test_and_set(&pool_in_use)) {
        for (size_t piece = 0; piece < pieces; piece++) run_piece(body, context, piece * grain, count, grain, 0);
        return;
    }

    threads = hire(threads);
    job = (__typeof__(job)){body, context, count, grain, threads, sched_getcpu()};
    for (int thread = 0; thread < threads; thread++) {
        atomic_store(&seats[thread].next_piece, pieces * thread / threads);
        seats[thread].end_piece = pieces * (thread + 1) / threads;
    }
    int woke = 0;
    for (int thread = 1; thread < threads; thread++)
        if (atomic_exchange(&seats[thread].state, OFFERED) == ASLEEP)
            woke += syscall(SYS_futex, &seats[thread].state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0) > 0;
    if (woke) sched_yield();  // lets a helper that woke on this core move off it

    take_pieces(0);
    for (int thread = 1; thread < threads; thread++) {
        int offered = OFFERED;
        if (atomic_compare_exchange_strong(&seats[thread].state, &offered, IDLE)) continue;
        for (unsigned turn = 1; atomic_load(&seats[thread].state) == WORKING; turn++) spin(turn);
    }
    atomic_flag_clear(&pool_in_use);
}

// Nanoseconds for `repeats` calls in a row. `on_openmp_threads` is GOMP_parallel, or NULL to leave those as they are.
int64_t wb_time_calls(void (*call)(void **), void **arguments, int64_t repeats, const fenv_t *mode, int poison,
                      void (*on_openmp_threads)(void (*)(void *), void *, unsigned, unsigned)) {
    launch = (__typeof__(launch)){launch.number + 1, mode, poison};
    if (on_openmp_threads) on_openmp_threads(wb_enter_launch, NULL, 0, 0);
#ifdef M_PERTURB
    // glibc fills new blocks with the complement of the low byte.
    if (poison) mallopt(M_PERTURB, 0x100 | (~poison & 0xFF));
#endif
    wb_enter_launch(NULL);

    int64_t start = now_ns();
    while (repeats--) call(arguments);
    int64_t elapsed = now_ns() - start;

#ifdef M_PERTURB
    if (poison) mallopt(M_PERTURB, 0);
#endif
    fesetenv(&default_mode);
    return elapsed;
}

static void read_lines(void *bytes, size_t begin, size_t end, int thread) {
    for (size_t at = begin; at < end; at += CACHE_LINE) (void)((volatile char *)bytes)[at];
}

// Every core reads its share of `bytes`, which pushes all else out of its caches.
void wb_evict(void *bytes, size_t count) { wb_parallel_for(0, count, 1 << 20, read_lines, bytes); }
