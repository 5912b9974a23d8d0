/* Names the loader that runs it. */
#include "bench.h"

int main(void) {
    const char *(*version)(void) = dlsym(RTLD_DEFAULT, "heddle_version");
    if (version)
        printf("Heddle %s\n", version());
    else
        puts("not Heddle");
}
