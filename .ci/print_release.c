/* Prints the release of its libc, which may be older than the one that it was linked against. */
#include <gnu/libc-version.h>
#include <stdio.h>
#include <stdlib.h>

void _start(void) {
    puts(gnu_get_libc_version());
    exit(0);
}
