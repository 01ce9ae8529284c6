/* The interposer: a library that stands between an application and its OpenCL drivers.
 *
 * The OpenCL loader opens it as one more driver. It offers no platform. It opens the real drivers, and replaces some
 * entries of their dispatch tables, through which every loader makes every call. The application keeps the drivers' own
 * handles, so a call that isn't listed in `hook_driver` goes to the driver as before.
 *
 * It is built as one translation unit, against the C library alone. Each part uses only those above it.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

// clang-format off
#include "opencl.h"    // the part of the API that is used
#include "hash.h"      // XXH64
#include "text.h"      // growing strings, and JSON
#include "table.h"     // what is known of each handle
#include "drivers.h"   // the real functions, and the settings
#include "folder.h"    // the capture's files
#include "programs.h"  // sources, options and binaries
#include "kernels.h"   // kernels and their arguments
#include "describe.h"  // what makes a launch distinct
#include "snapshots.h" // memory before and after
#include "timing.h"    // profiling, and launches in flight
#include "changes.h"   // apply
#include "launches.h"  // clEnqueueNDRangeKernel
#include "disguise.h"  // a CPU as a GPU
// clang-format on

#define EXPORTED __attribute__((visibility("default")))
// In the tables of drivers that follow version 2 of cl_khr_icd, whose calls a loader then routes past the table.
#define ICD_2_TAG ((void *)0x4F50454E434C3331)

/* Extension functions aren't in the dispatch table. An application asks for them by name. */
static void *hooked_extension(Handle platform, const char *name) {
    Driver *driver = driver_of(platform);
    void *function = driver->real.GetExtensionFunctionAddressForPlatform(platform, name);
    if (function && !strcmp(name, "clSetKernelArgMemPointerINTEL")) {
        driver->set_usm_argument = function;
        return set_usm_argument;
    }
    if (function && !strcmp(name, "clCreateProgramWithILKHR")) {
        driver->create_with_il_khr = function;
        return create_program_with_il_khr;
    }
    return function;
}

/* An older driver's table is shorter. `version` is OpenCL's, as in 120 for 1.2. */
static size_t table_bytes(int version) {
    return version >= 300   ? sizeof(Dispatch)
           : version >= 210 ? offsetof(Dispatch, CreateBufferWithProperties)
           : version >= 200 ? offsetof(Dispatch, CloneKernel)
           : version >= 120 ? offsetof(Dispatch, CreateCommandQueueWithProperties)
                            : offsetof(Dispatch, CreateSubDevices);
}

static void hook_driver(Handle platform) {
    Dispatch *table = *(Dispatch **)platform;
    for (int i = 0; i < driver_count; i++)
        if (drivers[i].table == table) return;

    char version[256] = "";
    int major = 1, minor = 1;
    table->GetPlatformInfo(platform, CL_PLATFORM_VERSION, sizeof version, version, NULL);
    sscanf(version, "OpenCL %d.%d", &major, &minor);
    size_t nbytes = table_bytes(100 * major + 10 * minor);
    uintptr_t page = (uintptr_t)table & -(uintptr_t)sysconf(_SC_PAGESIZE);
    if (driver_count == MAX_DRIVERS || mprotect((void *)page, (uintptr_t)table + nbytes - page, PROT_READ | PROT_WRITE))
        return;

    Driver *driver = &drivers[driver_count];
    driver->table = table;
    memcpy(&driver->real, table, nbytes);
    driver_count++;
    if (table->GetPlatformIDs == ICD_2_TAG) table->GetPlatformIDs = table->UnloadCompiler = NULL;

#define HOOK(entry, function) \
    if (driver->real.entry) table->entry = function
    HOOK(GetExtensionFunctionAddressForPlatform, hooked_extension);

    HOOK(CreateProgramWithSource, create_program_with_source);
    HOOK(CreateProgramWithBinary, create_program_with_binary);
    HOOK(CreateProgramWithIL, create_program_with_il);
    HOOK(CreateProgramWithBuiltInKernels, create_program_with_built_ins);
    HOOK(BuildProgram, build_program);
    HOOK(CompileProgram, compile_program);
    HOOK(LinkProgram, link_program);
    HOOK(GetProgramInfo, get_program_info);

    HOOK(CreateKernel, create_kernel);
    HOOK(CreateKernelsInProgram, create_kernels_in_program);
    HOOK(CloneKernel, clone_kernel);
    HOOK(SetKernelArg, set_argument);
    HOOK(SetKernelArgSVMPointer, set_svm_argument);
    HOOK(CreateBuffer, create_buffer);
    HOOK(CreateBufferWithProperties, create_buffer_with_properties);
    HOOK(CreateSubBuffer, create_sub_buffer);
    HOOK(CreateImage, create_image);
    HOOK(CreateImageWithProperties, create_image_with_properties);
    HOOK(CreateImage2D, create_image_2d);
    HOOK(CreateImage3D, create_image_3d);
    HOOK(CreatePipe, create_pipe);
    HOOK(CreateSampler, create_sampler);
    HOOK(CreateSamplerWithProperties, create_sampler_with_properties);

    HOOK(CreateCommandQueue, create_queue);
    HOOK(CreateCommandQueueWithProperties, create_queue_with_properties);
    HOOK(GetCommandQueueInfo, get_queue_info);
    HOOK(GetEventProfilingInfo, get_profiling_info);
    HOOK(CreateUserEvent, create_user_event);
    HOOK(SetUserEventStatus, set_user_event_status);
    HOOK(Finish, finish);
    HOOK(WaitForEvents, wait_for_events);
    HOOK(GetEventInfo, get_event_info);
    HOOK(EnqueueReadBuffer, read_buffer);
    HOOK(EnqueueReadBufferRect, read_buffer_rect);
    HOOK(EnqueueReadImage, read_image);
    HOOK(EnqueueMapBuffer, map_buffer);
    HOOK(EnqueueMapImage, map_image);

    HOOK(EnqueueNDRangeKernel, enqueue_kernel);
    HOOK(EnqueueTask, enqueue_task);

    if (settings.as_gpu || settings.hide_usm) HOOK(GetDeviceInfo, get_device_info);
    if (settings.as_gpu) {
        HOOK(GetDeviceIDs, get_device_ids);
        HOOK(CreateContextFromType, create_context_from_type);
        HOOK(ReleaseProgram, keep_program);
    }
}

EXPORTED int32_t clIcdGetPlatformIDsKHR(uint32_t capacity, Handle *platforms, uint32_t *count);

static void hook_library(const char *name) {
    void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    void *(*address_of)(const char *) = library ? dlsym(library, "clGetExtensionFunctionAddress") : NULL;
    int32_t (*list)(uint32_t, Handle *, uint32_t *) = address_of ? address_of("clIcdGetPlatformIDsKHR") : NULL;
    Handle platforms[MAX_DRIVERS];
    uint32_t count = 0;
    if (!list || list == clIcdGetPlatformIDsKHR || list(0, NULL, &count) || !count) return;
    if (count > MAX_DRIVERS) count = MAX_DRIVERS;
    if (list(count, platforms, NULL) == CL_SUCCESS)
        for (uint32_t i = 0; i < count; i++) hook_driver(platforms[i]);
}

static void hook_libraries_in(const char *variable) {
    char *names = strdup(getenv(variable) ?: ""), *rest = names;
    for (char *name; (name = strsep(&rest, ":"));)
        if (*name) hook_library(name);
    free(names);
}

/* pyopencl's loader also has drivers in its own package, where `pip install pyopencl[pocl]` puts one. */
static void hook_pyopencl_libraries(const char *home) {
    LOCAL_TEXT(pattern);
    add(&pattern, "%s/.libs/*.icd", home);
    glob_t found;
    if (glob(pattern.data, 0, NULL, &found)) return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        LOCAL_TEXT(name);
        LOCAL_TEXT(beside);
        if (!read_whole(found.gl_pathv[i], &name)) continue;
        name.data[strcspn(name.data, "\r\n")] = 0;
        add(&beside, "%s/.libs/%s", home, name.data);
        hook_library(access(beside.data, F_OK) ? name.data : beside.data);
    }
    globfree(&found);
}

static void start(void) {
    if (!read_settings()) return;
    hook_libraries_in("WORKBENCH_CAPTURE_DRIVERS");
    hook_libraries_in("OCL_ICD_FILENAMES"); // the application may have added to these
    if (getenv("PYOPENCL_HOME")) hook_pyopencl_libraries(getenv("PYOPENCL_HOME"));
}

EXPORTED int32_t clIcdGetPlatformIDsKHR(uint32_t capacity, Handle *platforms, uint32_t *count) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    if (count) *count = 0;
    return CL_PLATFORM_NOT_FOUND_KHR;
}

static int32_t no_platform_info(Handle platform, uint32_t name, size_t capacity, void *value, size_t *size) {
    return CL_INVALID_PLATFORM;
}

EXPORTED void *clGetExtensionFunctionAddress(const char *name) {
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return clIcdGetPlatformIDsKHR;
    return strcmp(name, "clGetPlatformInfo") ? NULL : no_platform_info;
}
