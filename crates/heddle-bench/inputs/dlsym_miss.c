/* dlsym_miss FOLDER COUNT: looks for absent names among COUNT global libraries. */
#include "bench.h"

enum { NAMES = 256 };
static char names[NAMES][16];

static void miss_all(void) {
    for (int i = 0; i < NAMES; i++)
        CHECK(!dlsym(RTLD_DEFAULT, names[i]));
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    open_plugins(argv[1], atoi(argv[2]), RTLD_GLOBAL);
    CHECK(dlsym(RTLD_DEFAULT, "plugin00001_1"));
    for (int i = 0; i < NAMES; i++)
        snprintf(names[i], sizeof names[i], "absent_%d", i * 7919);
    return report(time_batches(miss_all, NAMES));
}
