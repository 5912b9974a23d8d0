__thread long counter;
#ifdef PADDING
__thread char padding[PADDING];
#endif

/* Out of line and opaque, or the compiler finds the address once for the whole loop. */
__attribute__((noipa)) static long bump(void) { return ++counter; }

long bump_many(long times) {
    long last = 0;
    while (times--)
        last = bump();
    return last;
}
