/* Shared by the micro-benchmarks. Each prints one number: nanoseconds per operation. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition))

static inline void fail(const char *condition) {
    const char *reason = dlerror();
    fprintf(stderr, "failed: %s: %s\n", condition, reason ? reason : "no dlerror");
    exit(1);
}

static inline double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

/* Calls BATCH, which does OPERATIONS operations, once to warm up and then for 40 ms. */
static inline double time_batches(void (*batch)(void), long operations) {
    batch();
    long done = 0;
    double start = now(), elapsed;
    do {
        batch();
        done += operations;
    } while ((elapsed = now() - start) < 40e6);
    return elapsed / done;
}

static inline int report(double nanoseconds) {
    printf("%f\n", nanoseconds);
    return 0;
}

static inline void *open_library(const char *path, int mode) {
    void *handle = dlopen(path, RTLD_NOW | mode);
    CHECK(handle);
    return handle;
}

static inline void *open_plugin(const char *folder, int number, int mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/libplugin%05d.so", folder, number);
    return open_library(path, mode);
}

/* Opens the first COUNT plugins, and returns the last one's handle. */
static inline void *open_plugins(const char *folder, int count, int mode) {
    void *handle = NULL;
    for (int number = 0; number < count; number++)
        handle = open_plugin(folder, number, mode);
    return handle;
}
