/* Turns profiling on in every queue, and collects each launch's time and snapshot once it has ended.
 *
 * They are collected wherever the application learns that work has ended, in its own threads. A driver's callback could
 * come too late for an application that crashes or calls _exit right after.
 */

/* What is known of a distinct launch on one model of device. */
typedef struct {
    _Atomic uint64_t launches;
    atomic_bool wants_snapshot, has_snapshot;
} Distinct;

typedef struct InFlight {
    uint64_t id;
    Distinct *distinct;
    Handle event;       // null if the driver refused the launch
    Snapshot *snapshot; // or null
    struct InFlight *next;
} InFlight;

static struct {
    pthread_mutex_t lock;
    InFlight *first, **end;
    pid_t process; // a forked child must not touch its parent's events
    atomic_int count, snapshots;
} in_flight = {PTHREAD_MUTEX_INITIALIZER, NULL, &in_flight.first};

static Table secretly_profiled;     // the queues in which the application didn't ask for profiling
static atomic_int open_user_events; // while there are any, the application may hold up its own queues

/* Logs and frees a launch that has ended. Returns false if it hasn't. */
static bool collect_one(InFlight *launch, Text *times) {
    Snapshot *snapshot = launch->snapshot;
    Handle last = snapshot ? snapshot->last : launch->event;
    const Dispatch *real = REAL(last);
    int32_t status = CL_COMPLETE;
    real->GetEventInfo(last, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    if (status > CL_COMPLETE) return false;

    if (launch->event) {
        uint64_t start = number_of(real->GetEventProfilingInfo, launch->event, CL_PROFILING_COMMAND_START);
        uint64_t end = number_of(real->GetEventProfilingInfo, launch->event, CL_PROFILING_COMMAND_END);
        add_bytes(times, (uint64_t[]){launch->id, end > start ? end - start : 0}, 2 * sizeof(uint64_t));
        real->ReleaseEvent(launch->event);
    }
    if (snapshot) {
        if (snapshot->failed || status != CL_COMPLETE) {
            log_left_out(launch->id, "unreadable");
        } else {
            bool telling = is_telling(snapshot);
            if (telling || !snapshot->is_retry) store_snapshot(snapshot, launch->id);
            launch->distinct->has_snapshot = true;
            if (telling) launch->distinct->wants_snapshot = false;
        }
        free_snapshot(snapshot);
        in_flight.snapshots--;
    }
    free(launch);
    return true;
}

/* Collects the launches that have ended: all of them, or only up to the first that hasn't. */
static void collect(bool all) {
    if (!in_flight.count || in_flight.process != getpid()) return;
    // The list is taken out, so that no lock is held while the driver is called.
    pthread_mutex_lock(&in_flight.lock);
    InFlight *list = in_flight.first, **end = in_flight.end;
    *(in_flight.end = &in_flight.first) = NULL;
    pthread_mutex_unlock(&in_flight.lock);

    LOCAL_TEXT(times);
    int collected = 0;
    InFlight **link = &list;
    while (*link) {
        InFlight *next = (*link)->next;
        if (collect_one(*link, &times)) {
            *link = next;
            collected++;
        } else if (all) link = &(*link)->next;
        else break;
    }
    if (!*link) end = link;
    if (times.size) append_to_log("times", times.data, times.size);
    in_flight.count -= collected;
    if (!list) return;

    pthread_mutex_lock(&in_flight.lock);
    *end = in_flight.first;
    if (!in_flight.first) in_flight.end = end;
    in_flight.first = list;
    pthread_mutex_unlock(&in_flight.lock);
}

static void collect_at_exit(void *unused) { collect(true); }

int __cxa_atexit(void (*)(void *), void *, void *); // atexit itself isn't in the shared C library

static void add_in_flight(InFlight launch) {
    InFlight *copy = memcpy(malloc(sizeof launch), &launch, sizeof launch);
    pthread_mutex_lock(&in_flight.lock);
    if (in_flight.process != getpid()) {
        // Registered this late, it runs before the driver's own handlers.
        if (!in_flight.process) __cxa_atexit(collect_at_exit, NULL, NULL);
        *(in_flight.end = &in_flight.first) = NULL;
        in_flight.count = in_flight.snapshots = 0;
        in_flight.process = getpid();
    }
    *in_flight.end = copy;
    in_flight.end = &copy->next;
    in_flight.count++;
    in_flight.snapshots += launch.snapshot != NULL;
    pthread_mutex_unlock(&in_flight.lock);
}

/* Collects until `count` is zero. Returns false if the time ran out, as it does when the application holds work up. */
static bool collect_until_none(atomic_int *count, double limit_s) {
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (collect(true); *count; collect(true)) {
        clock_gettime(CLOCK_MONOTONIC, &now);
        double waited_s = now.tv_sec - start.tv_sec + 1e-9 * (now.tv_nsec - start.tv_nsec);
        if (waited_s >= limit_s) return false;
        usleep(50 + 1e5 * waited_s); // on a CPU, frequent polls would slow the kernel that is being timed
    }
    return true;
}

static Handle note_queue(Handle queue, bool secretly) {
    if (queue) exchange(&secretly_profiled, (uintptr_t)queue, secretly ? queue : NULL);
    return queue;
}

static Handle create_queue(Handle context, Handle device, uint64_t flags, int32_t *error) {
    return note_queue(REAL(context)->CreateCommandQueue(context, device, flags | CL_QUEUE_PROFILING_ENABLE, error),
                      !(flags & CL_QUEUE_PROFILING_ENABLE));
}

static Handle create_queue_with_properties(Handle context, Handle device, const uint64_t *given, int32_t *error) {
    LOCAL_TEXT(properties);
    uint64_t flags = 0;
    for (const uint64_t *pair = given; pair && pair[0]; pair += 2) {
        if (pair[0] == CL_QUEUE_PROPERTIES) flags = pair[1];
        else add_bytes(&properties, pair, 2 * sizeof *pair);
    }
    add_bytes(&properties, (uint64_t[]){CL_QUEUE_PROPERTIES, flags | CL_QUEUE_PROFILING_ENABLE, 0}, 3 * sizeof flags);
    bool secretly = !(flags & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE));
    const uint64_t *used = secretly ? (uint64_t *)properties.data : given;
    return note_queue(REAL(context)->CreateCommandQueueWithProperties(context, device, used, error), secretly);
}

static int32_t get_queue_info(Handle queue, uint32_t name, size_t capacity, void *value, size_t *size) {
    int32_t status = REAL(queue)->GetCommandQueueInfo(queue, name, capacity, value, size);
    if (!status && value && name == CL_QUEUE_PROPERTIES && look_up(&secretly_profiled, (uintptr_t)queue))
        *(uint64_t *)value &= ~(uint64_t)CL_QUEUE_PROFILING_ENABLE;
    return status;
}

static int32_t get_profiling_info(Handle event, uint32_t name, size_t capacity, void *value, size_t *size) {
    if (look_up(&secretly_profiled, number_of(REAL(event)->GetEventInfo, event, CL_EVENT_COMMAND_QUEUE)))
        return CL_PROFILING_INFO_NOT_AVAILABLE;
    return REAL(event)->GetEventProfilingInfo(event, name, capacity, value, size);
}

static Handle create_user_event(Handle context, int32_t *error) {
    Handle event = REAL(context)->CreateUserEvent(context, error);
    open_user_events += event != NULL;
    return event;
}

static int32_t set_user_event_status(Handle event, int32_t new_status) {
    int32_t status = REAL(event)->SetUserEventStatus(event, new_status);
    open_user_events -= status == CL_SUCCESS;
    return status;
}

/* After a call that waits, the launch may have ended while the copies that follow it haven't yet. */
static void collect_after_wait(void) {
    collect(true);
    if (in_flight.snapshots && !open_user_events) collect_until_none(&in_flight.snapshots, 0.05);
}

#define THEN_COLLECT(blocking, call)    \
    __auto_type result = call;          \
    if (blocking) collect_after_wait(); \
    return result

static int32_t finish(Handle queue) { THEN_COLLECT(true, REAL(queue)->Finish(queue)); }

static int32_t wait_for_events(uint32_t count, Handles events) {
    THEN_COLLECT(true, REAL(count && events ? events[0] : NULL)->WaitForEvents(count, events));
}

static int32_t get_event_info(Handle event, uint32_t name, size_t capacity, void *value, size_t *size) {
    int32_t status = REAL(event)->GetEventInfo(event, name, capacity, value, size);
    if (name == CL_EVENT_COMMAND_EXECUTION_STATUS) collect(false);
    return status;
}

static int32_t read_buffer(Handle queue, Handle buffer, uint32_t blocking, size_t offset, size_t nbytes, void *into,
                           EVENTS) {
    THEN_COLLECT(blocking, REAL(queue)->EnqueueReadBuffer(queue, buffer, blocking, offset, nbytes, into, PASS_EVENTS));
}

static int32_t read_buffer_rect(Handle queue, Handle buffer, uint32_t blocking, Sizes origin, Sizes host_origin,
                                Sizes region, size_t row, size_t slice, size_t host_row, size_t host_slice, void *into,
                                EVENTS) {
    THEN_COLLECT(blocking, REAL(queue)->EnqueueReadBufferRect(queue, buffer, blocking, origin, host_origin, region, row,
                                                              slice, host_row, host_slice, into, PASS_EVENTS));
}

static int32_t read_image(Handle queue, Handle image, uint32_t blocking, Sizes origin, Sizes region, size_t row,
                          size_t slice, void *into, EVENTS) {
    THEN_COLLECT(blocking,
                 REAL(queue)->EnqueueReadImage(queue, image, blocking, origin, region, row, slice, into, PASS_EVENTS));
}

static void *map_buffer(Handle queue, Handle buffer, uint32_t blocking, uint64_t flags, size_t offset, size_t nbytes,
                        EVENTS, int32_t *error) {
    THEN_COLLECT(blocking,
                 REAL(queue)->EnqueueMapBuffer(queue, buffer, blocking, flags, offset, nbytes, PASS_EVENTS, error));
}

static void *map_image(Handle queue, Handle image, uint32_t blocking, uint64_t flags, Sizes origin, Sizes region,
                       size_t *row, size_t *slice, EVENTS, int32_t *error) {
    THEN_COLLECT(blocking, REAL(queue)->EnqueueMapImage(queue, image, blocking, flags, origin, region, row, slice,
                                                        PASS_EVENTS, error));
}
