/* threads BURST: creates BURST threads, then joins them. */
#include "bench.h"
#include <pthread.h>

static int burst;

static void *work(void *argument) { return argument; }

static void create_and_join(void) {
    pthread_t threads[burst];
    for (int i = 0; i < burst; i++)
        CHECK(pthread_create(&threads[i], NULL, work, NULL) == 0);
    for (int i = 0; i < burst; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    burst = atoi(argv[1]);
    return report(time_batches(create_and_join, burst));
}
