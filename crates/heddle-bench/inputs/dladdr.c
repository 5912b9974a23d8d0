/* dladdr LARGE: names addresses in a large library. */
#include "bench.h"
#include "large.h"

static void name_all(void) {
    for (int i = 0; i < SAMPLE; i++) {
        Dl_info info;
        CHECK(dladdr((char *)addresses[i] + 1, &info) && info.dli_saddr == addresses[i]);
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    open_large(argv[1]);
    return report(time_batches(name_all, SAMPLE));
}
