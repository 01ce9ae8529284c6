/* Makes a launch with other sizes, or from another source, where a change was checked on that very launch and device.
 *
 * The workbench writes a file for each change, named KEY-0, KEY-1 and so on after the launch's description:
 * a `ChangedSizes`, the bytes of local memory for each argument, and then four strings that each end in a zero.
 */

typedef struct {
    size_t dimensions, global[3], local[3], offset[3]; // a local size of 0 is the driver's choice
    size_t local_bytes[];                              // 0 for an argument that keeps its value
} ChangedSizes;

typedef struct {
    bool looked_for, logged;
    const ChangedSizes *sizes;                    // null if there is no change, or the driver refused it
    const char *device, *entry, *options, *source; // the source is empty if the application's kernel serves
} Change;

// Guards the changes, and the arguments of the kernels that are built for them.
static pthread_mutex_t changes_lock = PTHREAD_MUTEX_INITIALIZER;

static const char *next_string(const char *string) { return string + strlen(string) + 1; }

/* `described` is the workbench's "NAME (PLATFORM)", a line break, and "PLATFORM DRIVER;". */
static bool is_device(const char *described, const Device *device) {
    LOCAL_TEXT(name);
    LOCAL_TEXT(driver);
    add(&name, "%s (", device->name.data + strspn(device->name.data, " "));
    add(&driver, " %s;", device->driver.data);
    return !strncmp(described, name.data, name.size) && strstr(described, driver.data);
}

static const char *change_path(Text *path, uint64_t key, int number) {
    add(path, "%s/" HEX "-%d", settings.changes, key, number);
    return path->data;
}

static bool has_change(uint64_t key) {
    LOCAL_TEXT(path);
    return access(change_path(&path, key, 0), F_OK) == 0;
}

static void load_change(Change *change, uint64_t key, const Device *device, uint32_t argument_count) {
    change->looked_for = true;
    for (int number = 0; !change->sizes; number++) {
        LOCAL_TEXT(path);
        Text file = {0};
        if (!read_whole(change_path(&path, key, number), &file)) return;
        change->device = file.data + sizeof(ChangedSizes) + argument_count * sizeof(size_t);
        change->entry = next_string(change->device);
        change->options = next_string(change->entry);
        change->source = next_string(change->options);
        if (is_device(change->device, device)) change->sizes = (ChangedSizes *)file.data;
        else free_text(&file);
    }
}

/* The changed source's kernel for a queue, with the application's arguments. Equal sources are built once. */
static Handle changed_kernel(const Change *change, const Launch *launch, uint64_t id, int32_t *status) {
    static Table built_programs, built_kernels;
    const Dispatch *real = REAL(launch->queue);
    Handle context = (Handle)number_of(real->GetCommandQueueInfo, launch->queue, CL_QUEUE_CONTEXT);
    Handle device = (Handle)number_of(real->GetCommandQueueInfo, launch->queue, CL_QUEUE_DEVICE);
    uint64_t place = hash_of((Handle[]){context, device}, 2 * sizeof(Handle));
    Handle *kernel = lasting(&built_kernels, place ^ id, sizeof *kernel);
    if (!*kernel) {
        size_t nbytes = next_string(change->source) - change->options;
        Handle *program = lasting(&built_programs, place ^ hash_of(change->options, nbytes), sizeof *program);
        if (!*program) {
            real->RetainContext(context); // so that its handle is never another context's
            *program = real->CreateProgramWithSource(context, 1, (const char *[]){change->source}, NULL, status);
            if (!*program || (*status = real->BuildProgram(*program, 1, &device, change->options, NULL, NULL)))
                return NULL;
        }
        if (!(*kernel = real->CreateKernel(*program, change->entry, status))) return NULL;
    }
    for (uint32_t i = 0; i < launch->kernel->count && !*status; i++) {
        const Argument *each = &launch->kernel->arguments[i];
        *status = real->SetKernelArg(*kernel, i, each->nbytes, each->kind == LOCAL ? NULL : each->value.data);
    }
    return *kernel;
}

static int32_t enqueue_change(const Change *change, const Launch *launch, uint64_t id, EVENTS) {
    const Dispatch *real = REAL(launch->queue);
    const ChangedSizes *sizes = change->sizes;
    int32_t status = CL_SUCCESS;
    Handle kernel = *change->source ? changed_kernel(change, launch, id, &status) : launch->handle;
    for (uint32_t i = 0; i < launch->kernel->count && !status; i++)
        if (sizes->local_bytes[i]) status = real->SetKernelArg(kernel, i, sizes->local_bytes[i], NULL);
    if (!status)
        status = real->EnqueueNDRangeKernel(launch->queue, kernel, sizes->dimensions, sizes->offset, sizes->global,
                                            sizes->local[0] ? sizes->local : NULL, PASS_EVENTS);
    for (uint32_t i = 0; i < launch->kernel->count; i++)
        if (sizes->local_bytes[i]) real->SetKernelArg(launch->handle, i, launch->kernel->arguments[i].nbytes, NULL);
    return status;
}

/* Returns whether a changed launch was enqueued. If not, the application's own has to be. */
static bool apply_change(const Launch *launch, uint64_t key, uint64_t id, const Device *device, EVENTS) {
    static Table changes;
    Change *change = lasting(&changes, id, sizeof *change);
    pthread_mutex_lock(&changes_lock);
    if (!change->looked_for) load_change(change, key, device, launch->kernel->count);
    if (change->sizes) {
        int32_t status = enqueue_change(change, launch, id, PASS_EVENTS);
        if (status || !change->logged) {
            LOCAL_TEXT(members);
            add(&members, ",\"error\":%d", status);
            log_record("changed", id, members.data);
        }
        change->logged = true;
        if (status) change->sizes = NULL;
    }
    bool applied = change->sizes;
    pthread_mutex_unlock(&changes_lock);
    return applied;
}
