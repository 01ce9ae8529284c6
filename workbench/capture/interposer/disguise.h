/* Shows a CPU as a GPU, and hides unified shared memory from applications that can do without it. */

#define INTEL_VENDOR_ID 0x8086
#define USM_EXTENSION "cl_intel_unified_shared_memory"

static uint64_t with_cpus(uint64_t types) { return types & CL_DEVICE_TYPE_GPU ? types | CL_DEVICE_TYPE_CPU : types; }

static int32_t get_device_ids(Handle platform, uint64_t types, uint32_t capacity, Handle *devices, uint32_t *count) {
    return REAL(platform)->GetDeviceIDs(platform, with_cpus(types), capacity, devices, count);
}

static Handle create_context_from_type(const intptr_t *properties, uint64_t types, void *callback, void *data,
                                       int32_t *error) {
    Handle platform = NULL;
    for (const intptr_t *pair = properties; pair && pair[0]; pair += 2)
        if (pair[0] == CL_CONTEXT_PLATFORM) platform = (Handle)pair[1];
    return REAL(platform)->CreateContextFromType(properties, with_cpus(types), callback, data, error);
}

/* Overwrites each extension that starts with `name` with spaces. */
static void blank_extension(char *extensions, const char *name) {
    for (char *at; (at = strstr(extensions, name));) memset(at, ' ', strcspn(at, " "));
}

static int32_t get_device_info(Handle device, uint32_t name, size_t capacity, void *value, size_t *size) {
    Query *about = REAL(device)->GetDeviceInfo;
    int32_t status = about(device, name, capacity, value, size);
    if (status || !value) return status;
    bool disguised = settings.as_gpu && number_of(about, device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU;
    if (name == CL_DEVICE_EXTENSIONS && (settings.hide_usm || disguised)) blank_extension(value, USM_EXTENSION);
    if (name == CL_DEVICE_TYPE && disguised) *(uint64_t *)value = CL_DEVICE_TYPE_GPU;
    // OpenVINO asks what it takes for an Intel GPU about things that only a real one knows.
    if (name == CL_DEVICE_VENDOR_ID && disguised && *(uint32_t *)value == INTEL_VENDOR_ID) *(uint32_t *)value = 0;
    return status;
}

/* Applications for GPUs use a program after releasing it, as long as a kernel holds it. Intel's CPU runtime refuses. */
static int32_t keep_program(Handle program) { return CL_SUCCESS; }
