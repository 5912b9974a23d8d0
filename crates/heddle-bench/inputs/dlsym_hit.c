/* dlsym_hit LARGE THREADS: the time of a call in each of THREADS threads that look up at once. */
#include "bench.h"
#include "large.h"
#include <pthread.h>

static void *handle;
static pthread_barrier_t barrier;

static void find_all(void) {
    for (int i = 0; i < SAMPLE; i++)
        CHECK(dlsym(handle, names[i]) == addresses[i]);
}

static void *work(void *result) {
    pthread_barrier_wait(&barrier);
    *(double *)result = time_batches(find_all, SAMPLE);
    return NULL;
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    handle = open_large(argv[1]);
    int count = atoi(argv[2]);
    pthread_t threads[count];
    double times[count], calls_per_nanosecond = 0;
    pthread_barrier_init(&barrier, NULL, count);
    for (int i = 1; i < count; i++)
        CHECK(pthread_create(&threads[i], NULL, work, &times[i]) == 0);
    work(&times[0]);
    for (int i = 1; i < count; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    for (int i = 0; i < count; i++)
        calls_per_nanosecond += 1 / times[i];
    return report(count / calls_per_nanosecond);
}
