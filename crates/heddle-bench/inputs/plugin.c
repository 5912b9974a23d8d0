/* A small library. Its copies get their own number in place of 00000, and the exported functions
 * may trade names in them, so all must do the same. */
#include <stdlib.h>
#include <string.h>

#define EACH(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)

static int ready;

#define DEFINE(n) \
    long plugin00000_##n(const char *text) { return ready + strlen(text) + strtol(text, NULL, 10); }
EACH(DEFINE)

#define ENTRY(n) {"entry " #n, plugin00000_##n},
__attribute__((used)) static const struct {
    const char *name;
    long (*function)(const char *);
} table[] = {EACH(ENTRY)};

__attribute__((constructor)) static void start(void) { ready = 1; }
