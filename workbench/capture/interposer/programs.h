/* Follows each program back to its source and options, through linking and through the application's own binaries. */

/* What a program was built from. Equal builds are one object, which lasts as long as the process. */
typedef struct {
    uint64_t key;
    const char *origin; // "source", "binary", "il" or "built-in"
    char *units;        // from source: a JSON object for each compiled source, with commas between
    atomic_bool written;
} Build;

typedef struct {
    Text source;
    Build *build;
} Program;

static Table programs, builds;
static Build unknown_build = {.origin = "binary"};

static Build *build_from(const char *origin, const void *content, size_t nbytes) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    uint64_t key = hash_of(content, nbytes);
    Build *build = lasting(&builds, key, sizeof *build);
    pthread_mutex_lock(&lock);
    if (!build->origin) {
        build->key = key;
        build->origin = origin;
        build->units = strcmp(origin, "source") ? NULL : strndup(content, nbytes);
    }
    pthread_mutex_unlock(&lock);
    return build;
}

static Build *build_of(Handle handle) {
    Program *program = look_up(&programs, (uintptr_t)handle);
    return program && program->build ? program->build : &unknown_build;
}

/* Writes a build's sources to the capture, the first time that it is asked to. */
static void write_build(Build *build) {
    if (!build->units || atomic_exchange(&build->written, true)) return;
    LOCAL_TEXT(path);
    LOCAL_TEXT(json);
    char *working_folder = getcwd(NULL, 0);
    add(&path, "%s/builds/" HEX ".json", settings.folder, build->key);
    add(&json, "{\"units\":[%s],\"working_folder\":", build->units);
    add_string(&json, working_folder);
    add(&json, "}");
    write_whole(path.data, json.data, json.size);
    free(working_folder);
}

/* A driver reuses the handles of released programs, which is when their records are freed. */
static Handle note_program(Handle handle, Text source, Build *build) {
    Program *program = malloc(sizeof *program);
    *program = (Program){source, build};
    Program *old = handle ? exchange(&programs, (uintptr_t)handle, program) : program;
    if (old) free_text(&old->source);
    free(old);
    return handle;
}

static Handle create_program_with_source(Handle context, uint32_t count, const char **strings, Sizes lengths,
                                         int32_t *error) {
    Handle program = REAL(context)->CreateProgramWithSource(context, count, strings, lengths, error);
    Text source = {0};
    for (uint32_t i = 0; program && i < count; i++)
        add_bytes(&source, strings[i], lengths && lengths[i] ? strnlen(strings[i], lengths[i]) : strlen(strings[i]));
    return note_program(program, source, NULL);
}

static const char *binary_path(Text *path, const void *binary, size_t nbytes) {
    add(path, "%s/" HEX, settings.binaries, hash_of(binary, nbytes));
    return path->data;
}

static Handle create_program_with_binary(Handle context, uint32_t count, Handles devices, Sizes lengths,
                                         const char **binaries, int32_t *statuses, int32_t *error) {
    Build *build = &unknown_build;
    if (count && lengths && binaries && binaries[0]) {
        LOCAL_TEXT(path);
        LOCAL_TEXT(units);
        bool known = read_whole(binary_path(&path, binaries[0], lengths[0]), &units);
        build = known ? build_from("source", units.data, units.size) : build_from("binary", binaries[0], lengths[0]);
    }
    if (settings.from_source && !build->units) {
        // This is what a driver answers for another version's binary, so a cache falls back to the source.
        for (uint32_t i = 0; statuses && i < count; i++) statuses[i] = CL_INVALID_BINARY;
        if (error) *error = CL_INVALID_BINARY;
        return NULL;
    }
    Handle program =
        REAL(context)->CreateProgramWithBinary(context, count, devices, lengths, binaries, statuses, error);
    return note_program(program, (Text){0}, build);
}

/* An application that asks for a binary may cache it, so its source is remembered for later runs. */
static int32_t get_program_info(Handle program, uint32_t name, size_t capacity, void *value, size_t *size) {
    const Dispatch *real = REAL(program);
    int32_t status = real->GetProgramInfo(program, name, capacity, value, size);
    const char *units = build_of(program)->units;
    size_t lengths[256], nbytes = 0;
    if (status || name != CL_PROGRAM_BINARIES || !value || !units) return status;
    if (real->GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof lengths, lengths, &nbytes)) return status;
    for (size_t i = 0; i < nbytes / sizeof *lengths; i++) {
        LOCAL_TEXT(path);
        const char *binary = ((char **)value)[i];
        if (binary && lengths[i]) write_whole(binary_path(&path, binary, lengths[i]), units, strlen(units));
    }
    return status;
}

static Handle note_il(Handle program, const void *il, size_t nbytes) {
    return program ? note_program(program, (Text){0}, build_from("il", il, nbytes)) : NULL;
}

static Handle create_program_with_il(Handle context, const void *il, size_t nbytes, int32_t *error) {
    return note_il(REAL(context)->CreateProgramWithIL(context, il, nbytes, error), il, nbytes);
}

static Handle create_program_with_il_khr(Handle context, const void *il, size_t nbytes, int32_t *error) {
    return note_il(driver_of(context)->create_with_il_khr(context, il, nbytes, error), il, nbytes);
}

static Handle create_program_with_built_ins(Handle context, uint32_t count, Handles devices, const char *names,
                                            int32_t *error) {
    Handle program = REAL(context)->CreateProgramWithBuiltInKernels(context, count, devices, names, error);
    return program ? note_program(program, (Text){0}, build_from("built-in", names, strlen(names))) : NULL;
}

static void note_compilation(Handle handle, const char *options, uint32_t count, Handles headers, const char **names) {
    Program *program = look_up(&programs, (uintptr_t)handle);
    if (!program || !program->source.data) return;
    LOCAL_TEXT(unit);
    add(&unit, "{\"source\":");
    add_string(&unit, program->source.data);
    add(&unit, ",\"options\":");
    add_string(&unit, options);
    add(&unit, ",\"headers\":{");
    for (uint32_t i = 0; headers && names && i < count; i++) {
        Program *header = look_up(&programs, (uintptr_t)headers[i]);
        add(&unit, "%s", i ? "," : "");
        add_string(&unit, names[i]);
        add(&unit, ":");
        add_string(&unit, header ? header->source.data : NULL);
    }
    add(&unit, "}}");
    program->build = build_from("source", unit.data, unit.size);
}

// A build is noted before it is made, since its callback may already create kernels.
static int32_t build_program(Handle program, uint32_t count, Handles devices, const char *options, void *callback,
                             void *data) {
    note_compilation(program, options, 0, NULL, NULL);
    return REAL(program)->BuildProgram(program, count, devices, options, callback, data);
}

static int32_t compile_program(Handle program, uint32_t count, Handles devices, const char *options,
                               uint32_t header_count, Handles headers, const char **names, void *callback, void *data) {
    note_compilation(program, options, header_count, headers, names);
    return REAL(program)->CompileProgram(program, count, devices, options, header_count, headers, names, callback,
                                         data);
}

static Handle link_program(Handle context, uint32_t count, Handles devices, const char *options, uint32_t part_count,
                           Handles parts, void *callback, void *data, int32_t *error) {
    Handle program =
        REAL(context)->LinkProgram(context, count, devices, options, part_count, parts, callback, data, error);
    if (!program || !part_count) return program;
    LOCAL_TEXT(units);
    for (uint32_t i = 0; i < part_count; i++) {
        Build *part = build_of(parts[i]);
        if (!part->units) return note_program(program, (Text){0}, part);
        add(&units, "%s%s", i ? "," : "", part->units);
    }
    return note_program(program, (Text){0}, build_from("source", units.data, units.size));
}
