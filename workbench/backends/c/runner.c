// The program that an emulated kernel is linked into: `kernel WORKER_PID CHANNEL`.
// For each request it maps the worker's buffers, calls the kernel once, and answers with a byte.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

// Pages that fault on each side of a buffer, so that an overrun past a guard zone is a crash.
#define FENCE_BYTES (2 << 20)

// A request is a count and that many of these. A buffer is `offset` bytes into a file that the worker holds.
typedef struct {
    int64_t descriptor, nbytes, offset;
    char scalar[4096];  // MAX_STRUCT_BYTES in caller.py
} Argument;

void wb_call(void **arguments);

static void require(int holds, const char *what) {
    if (holds) return;
    perror(what);
    exit(1);
}

static char *map_fenced(const char *worker, const Argument *buffer) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%s/fd/%d", worker, (int)buffer->descriptor);
    int file = open(path, O_RDWR);
    require(file >= 0, "Can't open a buffer");
    char *region = mmap(NULL, buffer->nbytes + 2 * FENCE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(region != MAP_FAILED, "Can't reserve room for a buffer");
    char *bytes = mmap(region + FENCE_BYTES, buffer->nbytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0);
    require(bytes != MAP_FAILED, "Can't map a buffer");
    close(file);
    return bytes;
}

static void serve(const char *worker, int channel, int64_t count) {
    Argument arguments[count + 1];
    void *addresses[count + 1];
    ssize_t nbytes = count * sizeof *arguments;
    require(!count || recv(channel, arguments, nbytes, MSG_WAITALL) == nbytes, "Can't read the arguments");
    for (int64_t index = 0; index < count; index++) {
        Argument *each = &arguments[index];
        addresses[index] = each->descriptor < 0 ? each->scalar : map_fenced(worker, each) + each->offset;
    }

    wb_call(addresses);

    fflush(NULL);
    for (int64_t index = 0; index < count; index++) {
        Argument *each = &arguments[index];
        if (each->descriptor < 0) continue;
        munmap((char *)addresses[index] - each->offset - FENCE_BYTES, each->nbytes + 2 * FENCE_BYTES);
    }
    require(send(channel, "", 1, 0) == 1, "Can't answer");
}

int main(int argc, char **argv) {
    int channel = atoi(argv[2]);
    int64_t count;
    while (recv(channel, &count, sizeof count, MSG_WAITALL) == sizeof count) serve(argv[1], channel, count);
    return 0;
}
