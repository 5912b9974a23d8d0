/* Fibres on one thread, each with its own __thread variables, that see a library loaded after
 * they began. For x86-64 and AArch64.
 *
 *     cc -O2 -shared -fPIC examples/fibres_plugin.c -o libfibres_plugin.so
 *     cc -O2 -Iinclude examples/fibres.c -o fibres
 *     target/release/ld-heddle ./fibres
 *
 * libc did not start these fibres, so they leave printing and loading to the scheduler.
 */
#include <heddle.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#if defined __x86_64__
#include <asm/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static void set_thread_pointer(void *tcb) { syscall(SYS_arch_prctl, ARCH_SET_FS, tcb); }
#elif defined __aarch64__
static void set_thread_pointer(void *tcb) { __asm__ volatile("msr tpidr_el0, %0" : : "r"(tcb) : "memory"); }
#endif

enum { FIBRES = 3, STACK_SIZE = 64 * 1024 };

static struct fibre {
    ucontext_t context;
    void *tcb;
    long steps, total; /* what it last saw of its thread-local variables */
    _Alignas(16) char stack[STACK_SIZE];
} fibres[FIBRES];

static ucontext_t scheduler;
static long (*plugin_add)(long);
static __thread long steps;

/* A fibre always runs on its own TCB, so the compiler may keep its variables' addresses. */
static void fibre_main(int index) {
    struct fibre *self = &fibres[index];
    for (;;) {
        self->steps = ++steps;
        if (plugin_add) self->total = plugin_add(index + 1);
        swapcontext(&self->context, &scheduler);
    }
}

static void resume(struct fibre *fibre) {
    /* Volatile, or the compiler may read the thread pointer only after it has changed. */
    void *volatile own_tcb = __builtin_thread_pointer();
    set_thread_pointer(fibre->tcb);
    swapcontext(&scheduler, &fibre->context);
    set_thread_pointer(own_tcb);
}

static void run_each_once(void) {
    for (int i = 0; i < FIBRES; i++) {
        resume(&fibres[i]);
        if (plugin_add) printf("fibre %d: %ld steps, plugin total %ld\n", i + 1, fibres[i].steps, fibres[i].total);
        else printf("fibre %d: %ld step, no plugin yet\n", i + 1, fibres[i].steps);
    }
}

static void fail(const char *why) {
    fprintf(stderr, "fibres: %s\n", why);
    exit(1);
}

static void prepare(struct fibre *fibre, int index) {
    fibre->tcb = HEDDLE_FUNCTION(_rtld_allocate_tls)(NULL, 0, 0);
    if (!fibre->tcb) fail("no memory for a TCB");
    getcontext(&fibre->context);
    fibre->context.uc_stack = (stack_t){.ss_sp = fibre->stack, .ss_size = STACK_SIZE};
    makecontext(&fibre->context, (void (*)(void))fibre_main, 1, index);
}

int main(void) {
    if (!HEDDLE_FUNCTION(_rtld_allocate_tls)) fail("this program needs Heddle as its loader");
    for (int i = 0; i < FIBRES; i++) prepare(&fibres[i], i);
    run_each_once();

    void *plugin = dlopen("./libfibres_plugin.so", RTLD_NOW);
    if (!plugin || !(plugin_add = dlsym(plugin, "plugin_add"))) fail(dlerror());
    puts("loaded the plugin");
    run_each_once();
    run_each_once();

    printf("the thread: %ld steps, plugin total %ld\n", steps, plugin_add(0));
    for (int i = 0; i < FIBRES; i++) HEDDLE_FUNCTION(_rtld_free_tls)(fibres[i].tcb, 0, 0);
}
