/* Preloaded, so initialised after the program's libraries: prints private dirty KiB, and exits. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

__attribute__((constructor)) static void stop(void) {
    char text[2048] = "";
    long kib;
    if (read(open("/proc/self/smaps_rollup", O_RDONLY), text, sizeof text - 1) <= 0)
        _exit(1);
    const char *line = strstr(text, "Private_Dirty:");
    _exit(!line || sscanf(line, "Private_Dirty: %ld", &kib) != 1 || dprintf(1, "%ld\n", kib) < 0);
}
