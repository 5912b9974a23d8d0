/* libtally.so, version 1: a count for each thread. */
#define _GNU_SOURCE 1
#include <stdio.h>

__thread int tally __attribute__((tls_model("initial-exec")));

void tally_add(int amount) { tally += amount; }

/* The caller frees the result. */
char *tally_report(void) {
    char *text;
    return asprintf(&text, "count %d", tally) < 0 ? NULL : text;
}
