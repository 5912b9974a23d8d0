/* dlclose FOLDER COUNT: opens and closes the last of COUNT plugins, with the others loaded. */
#include "bench.h"

static const char *folder;
static int last;

static void cycle(void) { CHECK(dlclose(open_plugin(folder, last, RTLD_LOCAL)) == 0); }

int main(int argc, char **argv) {
    CHECK(argc == 3);
    folder = argv[1];
    last = atoi(argv[2]) - 1;
    open_plugins(folder, last, RTLD_LOCAL);
    return report(time_batches(cycle, 1));
}
