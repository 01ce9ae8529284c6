/* Remembers each kernel's arguments, and which handles are memory objects or samplers.
 *
 * clSetKernelArg gets only bytes. They are taken for an object if they equal the handle of one.
 */

typedef enum { UNSET, VALUE, LOCAL, UNIFIED, BUFFER, IMAGE, PIPE, SAMPLER } Kind;

typedef struct {
    Kind kind;
    size_t nbytes; // of the value, or of the local memory
    Text value;
} Argument;

typedef struct {
    Build *build;
    Text name;
    uint32_t count;
    Argument arguments[];
} Kernel;

static Table kernels, objects;

static Kind kind_of(Handle object) { return (Kind)(uintptr_t)look_up(&objects, (uintptr_t)object); }

static Handle handle_in(const Argument *argument) { return (Handle)word_at((uint8_t *)argument->value.data, 8); }

/* A driver reuses the handles of released kernels, which is when their records are freed. */
static Kernel *note_kernel(Handle handle, Build *build) {
    uint32_t count = number_of(REAL(handle)->GetKernelInfo, handle, CL_KERNEL_NUM_ARGS);
    Kernel *kernel = calloc(1, sizeof *kernel + count * sizeof(Argument));
    kernel->build = build;
    kernel->count = count;
    add_answer(&kernel->name, REAL(handle)->GetKernelInfo, handle, CL_KERNEL_FUNCTION_NAME);
    Kernel *old = exchange(&kernels, (uintptr_t)handle, kernel);
    for (uint32_t i = 0; old && i < old->count; i++) free_text(&old->arguments[i].value);
    if (old) free_text(&old->name);
    free(old);
    return kernel;
}

static Handle create_kernel(Handle program, const char *name, int32_t *error) {
    Handle kernel = REAL(program)->CreateKernel(program, name, error);
    if (kernel) note_kernel(kernel, build_of(program));
    return kernel;
}

static int32_t create_kernels_in_program(Handle program, uint32_t capacity, Handle *made, uint32_t *count) {
    uint32_t own_count = 0;
    if (made && !count) count = &own_count;
    int32_t status = REAL(program)->CreateKernelsInProgram(program, capacity, made, count);
    for (uint32_t i = 0; !status && made && i < *count; i++) note_kernel(made[i], build_of(program));
    return status;
}

static void note_argument(Handle handle, uint32_t index, Kind kind, size_t nbytes, const void *value) {
    Kernel *kernel = look_up(&kernels, (uintptr_t)handle);
    if (!kernel || index >= kernel->count) return;
    Argument *argument = &kernel->arguments[index];
    argument->kind = kind;
    argument->nbytes = nbytes;
    argument->value.size = 0;
    if (value) add_bytes(&argument->value, value, nbytes);
}

static Handle clone_kernel(Handle handle, int32_t *error) {
    Handle clone = REAL(handle)->CloneKernel(handle, error);
    Kernel *original = look_up(&kernels, (uintptr_t)handle);
    if (clone) note_kernel(clone, original ? original->build : &unknown_build);
    for (uint32_t i = 0; clone && original && i < original->count; i++) {
        Argument *each = &original->arguments[i];
        note_argument(clone, i, each->kind, each->nbytes, each->value.size ? each->value.data : NULL);
    }
    return clone;
}

/* No value means local memory or, as the kernel's signature will show, a null pointer. */
static int32_t set_argument(Handle kernel, uint32_t index, size_t nbytes, const void *value) {
    int32_t status = REAL(kernel)->SetKernelArg(kernel, index, nbytes, value);
    if (status) return status;
    Kind object = value && nbytes == sizeof(Handle) ? kind_of((Handle)word_at(value, nbytes)) : UNSET;
    note_argument(kernel, index, object ?: value ? VALUE : LOCAL, nbytes, value);
    return status;
}

static int32_t set_svm_argument(Handle kernel, uint32_t index, const void *pointer) {
    note_argument(kernel, index, UNIFIED, 0, NULL);
    return REAL(kernel)->SetKernelArgSVMPointer(kernel, index, pointer);
}

static int32_t set_usm_argument(Handle kernel, uint32_t index, const void *pointer) {
    note_argument(kernel, index, UNIFIED, 0, NULL);
    return driver_of(kernel)->set_usm_argument(kernel, index, pointer);
}

static void forget_object(Handle object, void *unused) { exchange(&objects, (uintptr_t)object, NULL); }

static Handle note_object(Handle object, Kind kind) {
    if (!object) return NULL;
    exchange(&objects, (uintptr_t)object, (void *)(uintptr_t)kind);
    if (kind != SAMPLER) REAL(object)->SetMemObjectDestructorCallback(object, forget_object, NULL);
    return object;
}

static Handle create_buffer(Handle context, uint64_t flags, size_t nbytes, void *host, int32_t *error) {
    return note_object(REAL(context)->CreateBuffer(context, flags, nbytes, host, error), BUFFER);
}

static Handle create_buffer_with_properties(Handle context, const void *properties, uint64_t flags, size_t nbytes,
                                            void *host, int32_t *error) {
    return note_object(REAL(context)->CreateBufferWithProperties(context, properties, flags, nbytes, host, error),
                       BUFFER);
}

static Handle create_sub_buffer(Handle parent, uint64_t flags, uint32_t type, const void *region, int32_t *error) {
    return note_object(REAL(parent)->CreateSubBuffer(parent, flags, type, region, error), BUFFER);
}

static Handle create_image(Handle context, uint64_t flags, const void *format, const void *shape, void *host,
                           int32_t *error) {
    return note_object(REAL(context)->CreateImage(context, flags, format, shape, host, error), IMAGE);
}

static Handle create_image_with_properties(Handle context, const void *properties, uint64_t flags, const void *format,
                                           const void *shape, void *host, int32_t *error) {
    return note_object(REAL(context)->CreateImageWithProperties(context, properties, flags, format, shape, host, error),
                       IMAGE);
}

static Handle create_image_2d(Handle context, uint64_t flags, const void *format, size_t width, size_t height,
                              size_t pitch, void *host, int32_t *error) {
    return note_object(REAL(context)->CreateImage2D(context, flags, format, width, height, pitch, host, error), IMAGE);
}

static Handle create_image_3d(Handle context, uint64_t flags, const void *format, size_t width, size_t height,
                              size_t depth, size_t row_pitch, size_t slice_pitch, void *host, int32_t *error) {
    return note_object(
        REAL(context)->CreateImage3D(context, flags, format, width, height, depth, row_pitch, slice_pitch, host, error),
        IMAGE);
}

static Handle create_pipe(Handle context, uint64_t flags, uint32_t packet_bytes, uint32_t packets,
                          const void *properties, int32_t *error) {
    return note_object(REAL(context)->CreatePipe(context, flags, packet_bytes, packets, properties, error), PIPE);
}

static Handle create_sampler(Handle context, uint32_t normalized, uint32_t addressing, uint32_t filter,
                             int32_t *error) {
    return note_object(REAL(context)->CreateSampler(context, normalized, addressing, filter, error), SAMPLER);
}

static Handle create_sampler_with_properties(Handle context, const void *properties, int32_t *error) {
    return note_object(REAL(context)->CreateSamplerWithProperties(context, properties, error), SAMPLER);
}
