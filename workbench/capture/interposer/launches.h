/* Logs, snapshots, changes and times the application's launches. */

// The longest that a launch is held up for its snapshot. After that the application goes on, and so do the copies.
#define PATIENCE_S 5
// A kernel with a scalar that counts steps makes a distinct launch at every step. Those past this are timed as one.
#define MAX_DISTINCT_OF_A_KERNEL 2000
// While a launch's data isn't telling, it is read again at its 2nd, 4th, 8th... repeat, up to this one.
#define LAST_RETRY 1024

static Table distinct_launches, distinct_counts;

/* Why a launch's memory is not to be kept, or null. */
static const char *cause_to_leave_out(const Kernel *kernel, const View *views) {
    if (!kernel->build->units) return kernel->build->origin;
    for (uint32_t i = 0; i < kernel->count; i++) {
        Kind kind = kernel->arguments[i].kind;
        if (kind == UNIFIED) return "unified";
        if (kind == PIPE) return "pipe";
        if (kind == UNSET || ((kind == BUFFER || kind == IMAGE) && !views[i].memory)) return "unset";
    }
    return fnmatch(settings.kernels, kernel->name.data, 0) ? "pattern" : NULL;
}

/* Counts a distinct launch that is new. Returns whether its kernel has had too many. */
static bool is_surplus(const Kernel *kernel, uint64_t key, uint64_t id) {
    if (look_up(&distinct_launches, id) || (settings.changes && has_change(key))) return false;
    uint64_t kernel_key = kernel->build->key ^ hash_of(kernel->name.data, kernel->name.size);
    _Atomic uint64_t *count = lasting(&distinct_counts, kernel_key, sizeof *count);
    return ++*count > MAX_DISTINCT_OF_A_KERNEL;
}

/* Describes all of a kernel's surplus launches as one, of no size and with no arguments. */
static void describe_surplus(Text *json, const Kernel *kernel) {
    Kernel bare = {kernel->build, kernel->name, 0};
    json->size = 0;
    describe_launch(json, &(Launch){.kernel = &bare, .dimensions = 1, .global = (size_t[]){0}}, NULL);
}

static void log_launch(const Launch *launch, uint64_t id, uint64_t key, Handle device, Text *description) {
    size_t required[3] = {0};
    REAL(device)->GetKernelWorkGroupInfo(launch->handle, device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof required,
                                         required, NULL);
    add_sizes(description, "required_size", required[0] ? required : NULL, 3);
    add(description, ",\"key\":\"" HEX "\",\"device\":\"" HEX "\"", key, device_of(device)->id);
    log_record("launch", id, description->data);
}

/* Lets earlier launches end, since one in another queue may be writing to another part of the same buffer. */
static void let_others_end(Handle queue) {
    static _Atomic double limit_s = PATIENCE_S;
    REAL(queue)->Flush(queue);
    // A queue that the application doesn't flush may never start, so each vain wait shortens the next.
    if (!open_user_events && !collect_until_none(&in_flight.count, limit_s)) limit_s = limit_s / 2;
}

/* Returns the snapshot of this launch, with its first copies enqueued, or null if it needs none. */
static Snapshot *begin_snapshot(const Launch *launch, const View *views, uint64_t id, Distinct *distinct,
                                uint32_t wait_count, Handles waits) {
    uint64_t repeat = distinct->launches + 1;
    if (repeat == 1) {
        const char *cause = cause_to_leave_out(launch->kernel, views);
        if (cause) log_left_out(id, cause);
        else write_build(launch->kernel->build);
        distinct->wants_snapshot = !cause;
    }
    if (!distinct->wants_snapshot || repeat > LAST_RETRY || repeat & (repeat - 1)) return NULL;
    let_others_end(launch->queue);
    Snapshot *snapshot = new_snapshot(id, views, launch->kernel->count);
    if (!snapshot) return NULL;
    snapshot->is_retry = distinct->has_snapshot;
    enqueue_copies(snapshot, BEFORE, launch->queue, views, wait_count, waits);
    return snapshot;
}

static int32_t enqueue_observed(const Launch *launch, EVENTS) {
    const Dispatch *real = REAL(launch->queue);
    Handle device = (Handle)number_of(real->GetCommandQueueInfo, launch->queue, CL_QUEUE_DEVICE), launched;
    View views[launch->kernel->count + 1];
    LOCAL_TEXT(description);
    find_views(launch->kernel, views);
    describe_launch(&description, launch, views);
    uint64_t key = hash_of(description.data, description.size), id = key ^ device_of(device)->id;
    bool surplus = is_surplus(launch->kernel, key, id);
    if (surplus) {
        describe_surplus(&description, launch->kernel);
        key = hash_of(description.data, description.size);
        id = key ^ device_of(device)->id;
    }
    Distinct *distinct = lasting(&distinct_launches, id, sizeof *distinct);
    // Before the launch, so that a kernel that crashes the application is listed.
    if (!distinct->launches) log_launch(launch, id, key, device, &description);
    if (!distinct->launches && surplus) log_left_out(id, "too many");

    bool keeping = settings.kernels && !surplus;
    Snapshot *snapshot = keeping ? begin_snapshot(launch, views, id, distinct, wait_count, waits) : NULL;
    distinct->launches++;
    if (snapshot && snapshot->last) {
        wait_count = 1;
        waits = &snapshot->last;
    }
    int32_t status = CL_SUCCESS;
    if (!settings.changes || !apply_change(launch, key, id, device_of(device), wait_count, waits, &launched))
        status = real->EnqueueNDRangeKernel(launch->queue, launch->handle, launch->dimensions, launch->offset,
                                            launch->global, launch->local, wait_count, waits, &launched);
    if (status) {
        log_left_out(id, "refused");
        if (!snapshot) return status;
        // Copies may be under way into its memory, so it goes through `collect` like any other.
        snapshot->failed = true;
        if (snapshot->last) add_in_flight((InFlight){id, distinct, NULL, snapshot});
        else free_snapshot(snapshot);
        return status;
    }

    if (event) real->RetainEvent(*event = launched);
    if (snapshot) {
        real->RetainEvent(launched);
        follow(snapshot, launched);
        enqueue_copies(snapshot, AFTER, launch->queue, views, 0, NULL);
        real->Flush(launch->queue);
    }
    add_in_flight((InFlight){id, distinct, launched, snapshot});
    if (!snapshot && distinct->launches > 2) free_spare_block(); // the application has begun to repeat itself
    if (snapshot && !open_user_events) collect_until_none(&in_flight.snapshots, PATIENCE_S);
    else if (in_flight.count % 64 == 0) collect(false);
    return CL_SUCCESS;
}

static int32_t enqueue_kernel(Handle queue, Handle handle, uint32_t dimensions, Sizes offset, Sizes global, Sizes local,
                              EVENTS) {
    const Kernel *kernel = look_up(&kernels, (uintptr_t)handle);
    if (!kernel || !global || dimensions < 1 || dimensions > 3 || !wait_count != !waits)
        return REAL(queue)->EnqueueNDRangeKernel(queue, handle, dimensions, offset, global, local, PASS_EVENTS);

    // Other threads' launches wait for a snapshot, but not for ever: one of them may be what it is waiting for.
    static pthread_mutex_t turn = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += 2 * PATIENCE_S;
    bool has_turn = settings.kernels && pthread_mutex_timedlock(&turn, &deadline) == 0;
    int32_t status = enqueue_observed(&(Launch){queue, handle, kernel, dimensions, offset, global, local}, PASS_EVENTS);
    if (has_turn) pthread_mutex_unlock(&turn);
    return status;
}

static int32_t enqueue_task(Handle queue, Handle kernel, EVENTS) {
    const size_t one = 1;
    return enqueue_kernel(queue, kernel, 1, NULL, &one, &one, PASS_EVENTS);
}
