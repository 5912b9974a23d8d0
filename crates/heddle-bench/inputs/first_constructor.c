/* Preloaded and linked with -z initfirst: prints the time of day in nanoseconds, and exits. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

__attribute__((constructor)) static void stop(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    char text[32];
    int length = snprintf(text, sizeof text, "%ld%09ld\n", time.tv_sec, time.tv_nsec);
    _exit(write(1, text, length) != length);
}
