/* A sample of the large library's symbols. */
enum { SAMPLE = 256 };
static char names[SAMPLE][16];
static void *addresses[SAMPLE];

static void *open_large(const char *path) {
    void *handle = open_library(path, RTLD_LOCAL);
    for (int i = 0; i < SAMPLE; i++) {
        snprintf(names[i], sizeof names[i], "symbol_%05o", i * 127);
        CHECK(addresses[i] = dlsym(handle, names[i]));
    }
    return handle;
}
