/* Copies a launch's memory before and after it.
 *
 * The copies are commands in the application's queue, each waiting for the one before, with the launch in the middle.
 * None blocks, since the launch may be waiting for something that the application has yet to do.
 */

enum { BEFORE, AFTER };

typedef struct {
    size_t nbytes; // 0 for an argument that owns no region
    char *bytes[2];
} Region;

typedef struct {
    size_t capacity;
    char bytes[];
} Block;

typedef struct {
    Block *block;  // holds the regions' bytes
    Handle last;   // the event of the latest command
    bool failed;   // a copy could not be enqueued
    bool is_retry; // an earlier snapshot is stored, which only a telling one replaces
    uint64_t nbytes;
    uint32_t count;
    Region regions[];
} Snapshot;

static _Atomic uint64_t bytes_in_snapshots;
// The last snapshot's memory. The first touch of new memory costs more than the copy.
static Block *_Atomic spare_block;

static void free_spare_block(void) {
    if (spare_block) free(atomic_exchange(&spare_block, NULL));
}

static Block *take_block(size_t nbytes) {
    Block *block = atomic_exchange(&spare_block, NULL);
    if (block && block->capacity >= nbytes) return block;
    free(block);
    if ((block = malloc(sizeof *block + nbytes))) block->capacity = nbytes;
    return block;
}

static void free_snapshot(Snapshot *snapshot) {
    if (snapshot->last) REAL(snapshot->last)->ReleaseEvent(snapshot->last);
    free(atomic_exchange(&spare_block, snapshot->block));
    bytes_in_snapshots -= 2 * snapshot->nbytes;
    free(snapshot);
}

/* Returns a snapshot with room for the views' regions. Otherwise it logs why there is none. */
static Snapshot *new_snapshot(uint64_t id, const View *views, uint32_t count) {
    Snapshot *snapshot = calloc(1, sizeof *snapshot + count * sizeof(Region));
    snapshot->count = count;
    for (uint32_t i = 0; i < count; i++) snapshot->nbytes += views[i].region_bytes;
    uint64_t half_of_ram = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2;
    bool has_room = (bytes_in_snapshots += 2 * snapshot->nbytes) <= half_of_ram, fits = may_fit(snapshot->nbytes);
    if (!has_room || !fits || !(snapshot->block = take_block(2 * snapshot->nbytes))) {
        log_left_out(id, fits ? "host memory" : "cap");
        free_snapshot(snapshot);
        return NULL;
    }
    char *next = snapshot->block->bytes;
    for (uint32_t i = 0; i < count; i++) {
        snapshot->regions[i] = (Region){views[i].region_bytes, {next, next + snapshot->nbytes}};
        next += views[i].region_bytes;
    }
    return snapshot;
}

/* Makes `event`, of which it takes over a reference, what the next copy waits for. */
static void follow(Snapshot *snapshot, Handle event) {
    if (snapshot->last) REAL(event)->ReleaseEvent(snapshot->last);
    snapshot->last = event;
}

static int32_t enqueue_read(Handle queue, const View *view, char *into, EVENTS) {
    const Dispatch *real = REAL(queue);
    const size_t origin[3] = {0};
    if (!(number_of(real->GetMemObjectInfo, view->memory, CL_MEM_FLAGS) &
          (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS)))
        return view->pixels[0]
                   ? real->EnqueueReadImage(queue, view->memory, false, origin, view->pixels, 0, 0, into, PASS_EVENTS)
                   : real->EnqueueReadBuffer(queue, view->memory, false, 0, view->nbytes, into, PASS_EVENTS);

    // The host may not read it, but the device may copy it.
    int32_t status;
    Handle context = (Handle)number_of(real->GetCommandQueueInfo, queue, CL_QUEUE_CONTEXT), copied;
    Handle copy = real->CreateBuffer(context, CL_MEM_READ_WRITE, view->nbytes, NULL, &status);
    if (!copy) return status;
    status = view->pixels[0]
                 ? real->EnqueueCopyImageToBuffer(queue, view->memory, copy, origin, view->pixels, 0, wait_count, waits,
                                                  &copied)
                 : real->EnqueueCopyBuffer(queue, view->memory, copy, 0, 0, view->nbytes, wait_count, waits, &copied);
    if (!status) {
        status = real->EnqueueReadBuffer(queue, copy, false, 0, view->nbytes, into, 1, &copied, event);
        real->ReleaseEvent(copied);
    }
    real->ReleaseMemObject(copy);
    return status;
}

/* Enqueues the copies for one side. The first command of a snapshot waits for `waits`. */
static void enqueue_copies(Snapshot *snapshot, int side, Handle queue, const View *views, uint32_t wait_count,
                           Handles waits) {
    for (uint32_t i = 0; i < snapshot->count && !snapshot->failed; i++) {
        const View *view = &views[i], *owner = &views[view->owner];
        if (!view->memory || (view != owner && view->memory == owner->memory)) continue;
        char *into = snapshot->regions[view->owner].bytes[side] + (view->start - owner->start);
        Handle read;
        snapshot->failed = snapshot->last ? enqueue_read(queue, view, into, 1, &snapshot->last, &read)
                                          : enqueue_read(queue, view, into, wait_count, waits, &read);
        if (!snapshot->failed) follow(snapshot, read);
    }
}

static bool is_uniform(const char *bytes, size_t nbytes) {
    const size_t period = 8; // the widest number
    return nbytes <= period || !memcmp(bytes, bytes + period, nbytes - period);
}

/* Whether the data could show a wrong kernel. That of a warm-up on zeros can't. */
static bool is_telling(const Snapshot *snapshot) {
    for (uint32_t i = 0; i < snapshot->count; i++) {
        const Region *region = &snapshot->regions[i];
        if (region->nbytes && memcmp(region->bytes[BEFORE], region->bytes[AFTER], region->nbytes) &&
            (region->nbytes <= 8 || !is_uniform(region->bytes[AFTER], region->nbytes)))
            return true;
    }
    return false;
}

/* Stores a snapshot whose copies have ended, and logs it. */
static void store_snapshot(const Snapshot *snapshot, uint64_t id) {
    LOCAL_TEXT(members);
    LOCAL_TEXT(chunks);
    for (int side = BEFORE; side <= AFTER; side++) {
        add(&members, ",\"%s\":[", side == BEFORE ? "before" : "after");
        for (uint32_t i = 0; i < snapshot->count; i++) {
            if (i) add(&members, ",");
            add_chunks(&members, &chunks, snapshot->regions[i].bytes[side], snapshot->regions[i].nbytes);
        }
        add(&members, "]");
    }
    const char *failure = store_chunks((Chunk *)chunks.data, chunks.size / sizeof(Chunk));
    if (failure) log_left_out(id, failure);
    else log_record("memory", id, members.data);
}
