/* Hash tables from a handle or a hash to what is known of it. Their lock is never held during a call to a driver. */

typedef struct Entry {
    uint64_t key;
    void *value;
    struct Entry *next;
} Entry;

#define BUCKET_BITS 14

typedef struct {
    Entry *buckets[1 << BUCKET_BITS];
} Table;

static pthread_mutex_t tables_lock = PTHREAD_MUTEX_INITIALIZER;

static Entry **link_to(Table *table, uint64_t key) {
    Entry **link = &table->buckets[key * PRIME[0] >> (64 - BUCKET_BITS)];
    while (*link && (*link)->key != key) link = &(*link)->next;
    return link;
}

static void *look_up(Table *table, uint64_t key) {
    pthread_mutex_lock(&tables_lock);
    Entry *entry = *link_to(table, key);
    void *value = entry ? entry->value : NULL;
    pthread_mutex_unlock(&tables_lock);
    return value;
}

/* Sets a key's value, or removes the key if the value is null. Returns the value that it had. */
static void *exchange(Table *table, uint64_t key, void *value) {
    pthread_mutex_lock(&tables_lock);
    Entry **link = link_to(table, key), *entry = *link;
    void *old = entry ? entry->value : NULL;
    if (value) {
        if (!entry) entry = *link = calloc(1, sizeof *entry);
        entry->key = key;
        entry->value = value;
    } else if (entry) {
        *link = entry->next;
        free(entry);
    }
    pthread_mutex_unlock(&tables_lock);
    return old;
}

/* A key's value, which starts as `nbytes` of zeros and lasts as long as the process. */
static void *lasting(Table *table, uint64_t key, size_t nbytes) {
    pthread_mutex_lock(&tables_lock);
    Entry **link = link_to(table, key);
    if (!*link) *(*link = malloc(sizeof(Entry))) = (Entry){key, calloc(1, nbytes), NULL};
    void *value = (*link)->value;
    pthread_mutex_unlock(&tables_lock);
    return value;
}
