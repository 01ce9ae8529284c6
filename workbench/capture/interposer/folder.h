/* Writes the capture's files, so that whatever is there after a crash is whole.
 *
 * No file stays open: an application may close descriptors that it doesn't know, and reuse their numbers.
 */

// Memory is stored in pieces of this size, so that a large buffer of which little changes is mostly stored once.
#define CHUNK_BYTES ((size_t)1 << 20)
#define DISK_BLOCK_BYTES 4096

static bool write_to(const char *path, int mode, const void *data, size_t nbytes) {
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | mode, 0666);
    if (file < 0) return false;
    off_t start = lseek(file, 0, SEEK_END);
    ssize_t written = 0;
    for (; nbytes && (written = write(file, data, nbytes)) > 0; nbytes -= written) data = (const char *)data + written;
    // Part of a record, as a full disk leaves, would spoil those that follow.
    if (nbytes) (void)!ftruncate(file, start);
    return close(file) == 0 && !nbytes;
}

/* The file appears complete or not at all. */
static bool write_whole(const char *path, const void *data, size_t nbytes) {
    static atomic_uint count;
    LOCAL_TEXT(partial);
    add(&partial, "%s.%d-%u.partial", path, getpid(), count++);
    if (write_to(partial.data, O_TRUNC, data, nbytes) && rename(partial.data, path) == 0) return true;
    unlink(partial.data);
    return false;
}

static bool read_whole(const char *path, Text *into) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    ssize_t count;
    while ((count = read(file, room_in(into, 65536), 65536)) > 0) into->size += count;
    into->data[into->size] = 0;
    close(file);
    return count == 0;
}

static void append_to_log(const char *suffix, const void *data, size_t nbytes) {
    LOCAL_TEXT(path);
    add(&path, "%s/processes/%d.%s", settings.folder, getpid(), suffix);
    write_to(path.data, O_APPEND, data, nbytes);
}

/* Logs a line of JSON about a launch. `members` are its further members, each after a comma. */
static void log_record(const char *record, uint64_t id, const char *members) {
    LOCAL_TEXT(line);
    add(&line, "{\"record\":\"%s\",\"id\":\"" HEX "\"%s}\n", record, id, members);
    append_to_log("jsonl", line.data, line.size);
}

static void log_left_out(uint64_t id, const char *cause) {
    LOCAL_TEXT(members);
    add(&members, ",\"cause\":\"%s\"", cause);
    log_record("left_out", id, members.data);
}

/* The count of stored bytes, which all of the application's processes share. */
static struct {
    _Atomic uint64_t bytes, refusals;
} *stored, stored_here;

static void map_stored(void) {
    LOCAL_TEXT(path);
    add(&path, "%s/stored", settings.folder);
    int file = open(path.data, O_RDWR | O_CLOEXEC);
    stored = mmap(NULL, sizeof *stored, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (stored == MAP_FAILED) stored = &stored_here;
    if (file >= 0) close(file);
}

/* Whether so many bytes are worth reading. Until the cap has refused something, much of them may be stored already. */
static bool may_fit(uint64_t nbytes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, map_stored);
    return !stored->refusals || stored->bytes + nbytes <= settings.max_bytes;
}

typedef struct {
    uint64_t hash;
    const char *data;
    size_t nbytes;
} Chunk;

/* Cuts memory into chunks, which it adds to `chunks`, and adds the list of their names to `json`. */
static void add_chunks(Text *json, Text *chunks, const char *data, size_t nbytes) {
    add(json, "[");
    for (size_t at = 0; at < nbytes; at += CHUNK_BYTES) {
        size_t size = nbytes - at < CHUNK_BYTES ? nbytes - at : CHUNK_BYTES;
        Chunk chunk = {hash_of(data + at, size), data + at, size};
        add_bytes(chunks, &chunk, sizeof chunk);
        add(json, "%s\"" HEX "\"", at ? "," : "", chunk.hash);
    }
    add(json, "]");
}

static int by_hash(const void *a, const void *b) {
    uint64_t first = ((const Chunk *)a)->hash, second = ((const Chunk *)b)->hash;
    return (first > second) - (first < second);
}

static const char *chunk_path(Text *path, const Chunk *chunk) {
    path->size = 0;
    add(path, "%s/data/" HEX, settings.folder, chunk->hash);
    return path->data;
}

/* Stores the chunks that are new, if all fit under the cap. Returns null, or the cause of a failure. */
static const char *store_chunks(Chunk *chunks, size_t count) {
    LOCAL_TEXT(path);
    uint64_t needed = 0;
    if (count) qsort(chunks, count, sizeof *chunks, by_hash);
    for (size_t i = 0; i < count; i++) {
        if ((i && chunks[i].hash == chunks[i - 1].hash) || access(chunk_path(&path, &chunks[i]), F_OK) == 0)
            chunks[i].data = NULL;
        else needed += (chunks[i].nbytes + DISK_BLOCK_BYTES - 1) / DISK_BLOCK_BYTES * DISK_BLOCK_BYTES;
    }
    if (atomic_fetch_add(&stored->bytes, needed) + needed > settings.max_bytes) {
        stored->bytes -= needed;
        stored->refusals++;
        return "cap";
    }
    for (size_t i = 0; i < count; i++)
        if (chunks[i].data && !write_whole(chunk_path(&path, &chunks[i]), chunks[i].data, chunks[i].nbytes))
            return "disk";
    return NULL;
}
