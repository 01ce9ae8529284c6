/* Describes a launch as JSON. Launches are the same if their descriptions are: they may differ only in their data. */

typedef struct {
    Handle queue, handle;
    const Kernel *kernel;
    uint32_t dimensions;
    Sizes offset, global, local;
} Launch;

/* The bytes that one argument can reach. Views that overlap form a region, which is captured as one. */
typedef struct {
    Handle memory; // null if the argument is no buffer or image
    Handle root;   // the buffer that a sub-buffer lies in, or else `memory`
    size_t start, nbytes;
    size_t pixels[3]; // of an image; otherwise zeros
    uint32_t owner;   // the argument at which its region starts
    size_t region_bytes; // of an owner's region; otherwise 0
} View;

static View view_of(const Argument *argument) {
    if (argument->kind != BUFFER && argument->kind != IMAGE) return (View){0};
    Handle memory = handle_in(argument);
    if (kind_of(memory) != argument->kind) return (View){0}; // it was released after it was set
    Query *about = REAL(memory)->GetMemObjectInfo, *about_image = REAL(memory)->GetImageInfo;
    View view = {.memory = memory, .root = memory};
    if (argument->kind == BUFFER) {
        view.root = (Handle)number_of(about, memory, CL_MEM_ASSOCIATED_MEMOBJECT) ?: memory;
        view.start = number_of(about, memory, CL_MEM_OFFSET);
        view.nbytes = number_of(about, memory, CL_MEM_SIZE);
        return view;
    }
    size_t layers = number_of(about_image, memory, CL_IMAGE_ARRAY_SIZE);
    bool rows_are_layers = number_of(about, memory, CL_MEM_TYPE) == CL_MEM_OBJECT_IMAGE1D_ARRAY;
    view.pixels[0] = number_of(about_image, memory, CL_IMAGE_WIDTH);
    view.pixels[1] = rows_are_layers ? layers : number_of(about_image, memory, CL_IMAGE_HEIGHT) ?: 1;
    view.pixels[2] = rows_are_layers ? 1 : layers ?: number_of(about_image, memory, CL_IMAGE_DEPTH) ?: 1;
    view.nbytes = number_of(about_image, memory, CL_IMAGE_ELEMENT_SIZE);
    for (int i = 0; i < 3; i++) view.nbytes *= view.pixels[i];
    return view;
}

/* Fills in a view for each argument, and merges them into regions, from the lowest start up. */
static void find_views(const Kernel *kernel, View *views) {
    uint32_t order[kernel->count + 1], count = 0;
    for (uint32_t i = 0; i < kernel->count; i++) {
        views[i] = view_of(&kernel->arguments[i]);
        if (!views[i].memory) continue;
        uint32_t at = count++;
        for (; at && views[order[at - 1]].start > views[i].start; at--) order[at] = order[at - 1];
        order[at] = i;
    }
    for (uint32_t i = 0; i < count; i++) {
        View *view = &views[order[i]];
        view->owner = order[i];
        for (uint32_t j = 0; j < i; j++) {
            View *earlier = &views[order[j]];
            if (earlier->root == view->root && view->start < earlier->start + earlier->region_bytes)
                view->owner = order[j];
        }
        View *owner = &views[view->owner];
        size_t reach = view->start - owner->start + view->nbytes;
        if (reach > owner->region_bytes) owner->region_bytes = reach;
    }
}

static void add_image(Text *json, const View *view, const View *views, uint32_t count) {
    const Dispatch *real = REAL(view->memory);
    uint32_t format[2] = {0};
    real->GetImageInfo(view->memory, CL_IMAGE_FORMAT, sizeof format, format, NULL);
    add(json, ",\"image_type\":%u,\"channel_order\":%u,\"channel_type\":%u",
        (uint32_t)number_of(real->GetMemObjectInfo, view->memory, CL_MEM_TYPE), format[0], format[1]);
    add_sizes(json, "pixels", view->pixels, 3);
    Handle storage = (Handle)number_of(real->GetMemObjectInfo, view->memory, CL_MEM_ASSOCIATED_MEMOBJECT);
    for (uint32_t i = 0; storage && i < count; i++)
        if (views[i].memory == storage || views[i].root == storage) add(json, ",\"made_from\":%u", views[i].owner);
}

static void add_argument(Text *json, const Kernel *kernel, const View *views, uint32_t index) {
    static const char *const kinds[] = {"unset", "value", "local", "unified", "buffer", "image", "pipe", "sampler"};
    const Argument *argument = &kernel->arguments[index];
    const View *view = &views[index];
    bool released = (argument->kind == BUFFER || argument->kind == IMAGE) && !view->memory;
    add(json, "{\"kind\":\"%s\"", kinds[released ? UNSET : argument->kind]);
    if (view->memory) {
        add(json, ",\"nbytes\":%zu,\"owner\":%u,\"offset\":%zu", view->nbytes, view->owner,
            view->start - views[view->owner].start);
        if (argument->kind == IMAGE) add_image(json, view, views, kernel->count);
    } else if (argument->kind == LOCAL) {
        add(json, ",\"nbytes\":%zu", argument->nbytes);
    } else if (argument->kind == VALUE) {
        add(json, ",\"value\":\"");
        for (size_t i = 0; i < argument->nbytes; i++) {
            uint8_t byte = argument->value.data[i];
            add_bytes(json, (char[]){"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]}, 2);
        }
        add(json, "\"");
    } else if (argument->kind == SAMPLER) {
        Handle sampler = handle_in(argument);
        Query *about = REAL(sampler)->GetSamplerInfo;
        add(json, ",\"normalized\":%u,\"addressing\":%u,\"filter\":%u",
            (uint32_t)number_of(about, sampler, CL_SAMPLER_NORMALIZED_COORDS),
            (uint32_t)number_of(about, sampler, CL_SAMPLER_ADDRESSING_MODE),
            (uint32_t)number_of(about, sampler, CL_SAMPLER_FILTER_MODE));
    }
    add(json, "}");
}

/* Adds members that leave the device out, so that a change can be checked on another machine. */
static void describe_launch(Text *json, const Launch *launch, const View *views) {
    const Kernel *kernel = launch->kernel;
    bool has_offset = false;
    for (uint32_t i = 0; launch->offset && i < launch->dimensions; i++) has_offset |= launch->offset[i] != 0;
    add(json, ",\"program\":\"" HEX "\",\"origin\":\"%s\",\"kernel\":", kernel->build->key, kernel->build->origin);
    add_string(json, kernel->name.data);
    add_sizes(json, "global_size", launch->global, launch->dimensions);
    add_sizes(json, "local_size", launch->local, launch->dimensions);
    add_sizes(json, "global_offset", has_offset ? launch->offset : NULL, launch->dimensions);
    add(json, ",\"arguments\":[");
    for (uint32_t i = 0; i < kernel->count; i++) {
        if (i) add(json, ",");
        add_argument(json, kernel, views, i);
    }
    add(json, "]");
}

typedef struct {
    uint64_t id; // equal for identical devices
    Text name, driver;
} Device;

/* The device's record, which is logged when it is first asked for. */
static const Device *device_of(Handle handle) {
    static Table devices;
    Device *device = look_up(&devices, (uintptr_t)handle);
    if (device) return device;
    device = calloc(1, sizeof *device);
    LOCAL_TEXT(members);
    LOCAL_TEXT(extensions);
    LOCAL_TEXT(version);
    const struct {
        const char *member;
        Text *text;
        uint32_t name;
    } facts[] = {{"name", &device->name, CL_DEVICE_NAME},
                 {"driver", &device->driver, CL_DRIVER_VERSION},
                 {"version", &version, CL_DEVICE_VERSION},
                 {"extensions", &extensions, CL_DEVICE_EXTENSIONS}};
    for (size_t i = 0; i < sizeof facts / sizeof *facts; i++) {
        Text *text = facts[i].text;
        add_answer(text, REAL(handle)->GetDeviceInfo, handle, facts[i].name);
        while (text->size && text->data[text->size - 1] == ' ') text->data[--text->size] = 0;
        add(&members, ",\"%s\":", facts[i].member);
        add_string(&members, text->data + strspn(text->data, " "));
    }
    device->id = hash_of(members.data, members.size);
    log_record("device", device->id, members.data);
    exchange(&devices, (uintptr_t)handle, device);
    return device;
}
