/* tls LIBRARY: accesses a thread-local variable of a dlopen'ed library. */
#include "bench.h"

enum { ACCESSES = 100000 };
static long (*bump_many)(long), expected;

static void bump(void) { CHECK(bump_many(ACCESSES) == (expected += ACCESSES)); }

int main(int argc, char **argv) {
    CHECK(argc == 2);
    CHECK(bump_many = dlsym(open_library(argv[1], RTLD_LOCAL), "bump_many"));
    return report(time_batches(bump, ACCESSES));
}
