// Throws through four frames, and catches.
#undef _GNU_SOURCE
#include "bench.h"

enum { THROWS = 100 };
static volatile int returns;

__attribute__((noipa)) static void descend(int depth) {
    if (depth == 1)
        throw 42;
    if (depth > 1)
        descend(depth - 1);
    returns = 1;
}

static void throw_and_catch() {
    int sum = 0;
    for (int i = 0; i < THROWS; i++) {
        try {
            descend(4);
        } catch (int value) {
            sum += value;
        }
    }
    CHECK(sum == 42 * THROWS);
}

int main() { return report(time_batches(throw_and_catch, THROWS)); }
