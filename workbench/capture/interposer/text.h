/* Strings that grow, and JSON in them. */

#define HEX "%016" PRIx64

typedef struct {
    char *data; // ends in a zero, once anything has been added
    size_t size, capacity;
} Text;

static void free_text(Text *text) { free(text->data); }

// A Text that is freed at the end of its block.
#define LOCAL_TEXT(name) __attribute__((cleanup(free_text))) Text name = {0}

/* Makes room for `nbytes` more and a zero, and returns where they go. */
static char *room_in(Text *text, size_t nbytes) {
    if (text->size + nbytes >= text->capacity) {
        text->capacity = 2 * (text->size + nbytes) + 256;
        text->data = realloc(text->data, text->capacity);
    }
    return text->data + text->size;
}

static void add_bytes(Text *text, const void *bytes, size_t nbytes) {
    memcpy(room_in(text, nbytes), bytes, nbytes);
    text->data[text->size += nbytes] = 0;
}

__attribute__((format(printf, 2, 3))) static void add(Text *text, const char *format, ...) {
    for (size_t needed = 0;;) {
        char *end = room_in(text, needed);
        va_list values;
        va_start(values, format);
        needed = vsnprintf(end, text->capacity - text->size, format, values);
        va_end(values);
        if (text->size + needed < text->capacity) {
            text->size += needed;
            return;
        }
    }
}

/* Adds a JSON string. Bytes that aren't UTF-8 are kept as they are. */
static void add_string(Text *text, const char *string) {
    add_bytes(text, "\"", 1);
    for (const char *at = string ?: ""; *at; at++) {
        if (*at == '\n') add_bytes(text, "\\n", 2);
        else if ((uint8_t)*at < ' ' || *at == '"' || *at == '\\') add(text, "\\u%04x", *at);
        else add_bytes(text, at, 1);
    }
    add_bytes(text, "\"", 1);
}

/* Adds `,"name":[...]`, or nothing if there are no sizes. */
static void add_sizes(Text *text, const char *name, Sizes sizes, uint32_t count) {
    if (!sizes) return;
    add(text, ",\"%s\":[", name);
    for (uint32_t i = 0; i < count; i++) add(text, "%s%zu", i ? "," : "", sizes[i]);
    add(text, "]");
}

/* Adds the text that a clGet...Info function gives. */
static void add_answer(Text *text, Query *query, Handle object, uint32_t name) {
    size_t nbytes = 0;
    query(object, name, 0, NULL, &nbytes);
    char *answer = memset(room_in(text, nbytes), 0, nbytes + 1);
    query(object, name, nbytes, answer, NULL);
    text->size += strlen(answer);
}

/* The number or handle that a clGet...Info function gives, or 0. Any width up to 8 bytes reads right. */
static uint64_t number_of(Query *query, Handle object, uint32_t name) {
    uint64_t number = 0;
    query(object, name, sizeof number, &number, NULL);
    return number;
}
