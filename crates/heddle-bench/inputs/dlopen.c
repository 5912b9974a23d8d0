/* dlopen FOLDER COUNT: opens COUNT plugins. */
#include "bench.h"

int main(int argc, char **argv) {
    CHECK(argc == 3);
    int count = atoi(argv[2]);
    double start = now();
    void *last = open_plugins(argv[1], count, RTLD_LOCAL);
    double elapsed = now() - start;

    char name[32];
    snprintf(name, sizeof name, "plugin%05d_5", count - 1);
    long (*function)(const char *) = dlsym(last, name);
    CHECK(function && function("39") == 42);
    return report(elapsed / count);
}
