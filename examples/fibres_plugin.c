/* The library that fibres.c loads after its fibres have begun. */
static __thread long total __attribute__((tls_model("initial-exec"))) = 100;

long plugin_add(long amount) { return total += amount; }
