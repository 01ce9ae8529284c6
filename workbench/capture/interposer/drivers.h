/* The drivers' own functions, and the settings that the workbench passes in the environment. */

#define MAX_DRIVERS 32

typedef struct {
    const Dispatch *table; // the one that the driver's objects point to, with the hooks in it
    Dispatch real;
    int32_t (*set_usm_argument)(Handle, uint32_t, const void *);
    Handle (*create_with_il_khr)(Handle, const void *, size_t, int32_t *);
} Driver;

static Driver drivers[MAX_DRIVERS];
static int driver_count;

static Driver *driver_of(Handle object) {
    for (int i = 1; object && i < driver_count; i++)
        if (drivers[i].table == *(Dispatch **)object) return &drivers[i];
    return &drivers[0];
}

#define REAL(object) (&driver_of(object)->real)

static struct {
    const char *folder;   // where to write
    const char *kernels;  // a pattern for the names of the kernels whose memory is kept; null keeps none
    const char *changes;  // the folder of the changes to apply, or null
    const char *binaries; // the folder that remembers the source of each binary
    uint64_t max_bytes;
    bool as_gpu, hide_usm, from_source;
} settings;

static const char *setting(const char *name) { return getenv(name) ? strdup(getenv(name)) : NULL; }

static bool read_settings(void) {
    settings.folder = setting("WORKBENCH_CAPTURE_FOLDER");
    settings.kernels = setting("WORKBENCH_CAPTURE_KERNELS");
    settings.changes = setting("WORKBENCH_CAPTURE_CHANGES");
    settings.binaries = setting("WORKBENCH_CAPTURE_BINARIES");
    settings.max_bytes = strtoull(getenv("WORKBENCH_CAPTURE_MAX_BYTES") ?: "0", NULL, 10);
    settings.as_gpu = getenv("WORKBENCH_CAPTURE_AS_GPU");
    settings.hide_usm = getenv("WORKBENCH_CAPTURE_HIDE_USM");
    settings.from_source = getenv("WORKBENCH_CAPTURE_FROM_SOURCE");
    return settings.folder && settings.binaries;
}
