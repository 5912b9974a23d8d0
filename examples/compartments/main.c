/* Two incompatible versions of one library, both with initial-exec TLS, used side by side from
 * threads that are older than either. From this folder:
 *
 *     mkdir v1 v2
 *     cc -O2 -shared -fPIC -Wl,-soname,libtally.so tally_v1.c -o v1/libtally.so
 *     cc -O2 -shared -fPIC -Wl,-soname,libtally.so tally_v2.c -o v2/libtally.so
 *     cc -O2 -I../../include main.c -o main
 *     ../../target/release/ld-heddle ./main
 *
 * Compartments separate names and state. They are no security boundary.
 */
#include <heddle.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 16, ROUNDS = 100 };

static pthread_barrier_t step;
static void (*add_v1)(int), (*add_v2)(const char *, double);
static char *(*report_v1)(void), *(*report_v2)(void);

static void fail(const char *why) {
    fprintf(stderr, "compartments: %s\n", why);
    exit(1);
}

static void *need(void *result) {
    if (!result) fail(dlerror());
    return result;
}

/* Opens the libtally.so in FOLDER. It shares the host's libc, so the host can free its strings. */
static void *open_tally(const char *name, const char *folder) {
    static const char *const shared[] = {"libc.so.6", NULL};
    heddle_compartment *compartment = need(HEDDLE_FUNCTION(heddle_compartment_create)(name, folder, shared));
    void *handle = need(HEDDLE_FUNCTION(heddle_compartment_open)(compartment, "libtally.so", RTLD_NOW));
    HEDDLE_FUNCTION(heddle_compartment_release)(compartment); /* it lasts until dlclose */
    return handle;
}

static void expect(char *report, const char *format, int value) {
    char expected[32];
    snprintf(expected, sizeof expected, format, value);
    if (!report || strcmp(report, expected) != 0) fail("a thread's tally is wrong");
    free(report);
}

static void *work(void *argument) {
    int number = (int)(long)argument;
    pthread_barrier_wait(&step); /* running */
    pthread_barrier_wait(&step); /* both versions loaded */
    for (int i = 0; i < ROUNDS; i++) {
        add_v1(number);
        add_v2("metres", number / 2.0);
    }
    expect(report_v1(), "count %d", ROUNDS * number);
    expect(report_v2(), "%d.0 metres", ROUNDS * number / 2);
    return NULL;
}

int main(void) {
    if (!HEDDLE_FUNCTION(heddle_compartment_create)) fail("this program needs Heddle as its loader");

    pthread_t threads[THREADS];
    pthread_barrier_init(&step, NULL, THREADS + 1);
    for (long i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, work, (void *)(i + 1)) != 0) fail("cannot start a thread");
    pthread_barrier_wait(&step);

    void *v1 = open_tally("tally 1", "v1"), *v2 = open_tally("tally 2", "v2");
    add_v1 = need(dlsym(v1, "tally_add"));
    add_v2 = need(dlsym(v2, "tally_add"));
    report_v1 = need(dlsym(v1, "tally_report"));
    report_v2 = need(dlsym(v2, "tally_report"));
    pthread_barrier_wait(&step);

    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    dlclose(v1);
    dlclose(v2);
    printf("%d threads used both versions of libtally.so side by side\n", THREADS);
}
