/* libtally.so, version 2: the same soname and symbols as version 1, with other types. */
#define _GNU_SOURCE 1
#include <stdio.h>

__thread struct {
    const char *unit;
    int count;
    double samples[1000];
} tally __attribute__((tls_model("initial-exec"))) = {.unit = "nothing"};

void tally_add(const char *unit, double sample) {
    tally.unit = unit;
    tally.samples[tally.count++ % 1000] = sample;
}

/* The caller frees the result. */
char *tally_report(void) {
    char *text;
    double sum = 0;
    for (int i = 0; i < 1000; i++) sum += tally.samples[i];
    return asprintf(&text, "%.1f %s", sum, tally.unit) < 0 ? NULL : text;
}
