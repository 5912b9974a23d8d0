//! The calls that describe loaded objects, and `dlerror`.

use heddle_tests::{Scratch, needs};

/// Runs a scenario of dlfcn/queries.c, which also checks much itself, under both loaders.
#[track_caller]
fn scenario(name: &str, phrase: &str) {
    let dir = Scratch::new("dlfcn");
    dir.bare_library("libplugin.so", "plugin.c -Wl,-rpath,/first:/second");
    let run = dir.program("main", "queries.c -rdynamic").arg(name);
    let stock = run.env("LD_LIBRARY_PATH", "/variable").passes_like_stock();
    assert!(stock.stdout.contains(phrase), "{stock}");
}

#[test]
fn dladdr_and_dladdr1() {
    scenario("addresses", "inside: libplugin.so function+3\n");
}

#[test]
fn dladdr_picks_the_same_alias_all_over_libc() {
    scenario("aliases", "libc: libc.so.6 _");
}

#[test]
fn dlinfo_requests() {
    scenario("info", "unsupported dlinfo request");
}

#[test]
fn dlinfo_search_path() {
    needs!(SystemLibc);
    scenario("search_path", "/second");
}

#[test]
fn dlerror_is_per_thread_and_read_once() {
    scenario("errors", "./libplugin.so: undefined symbol: second\n");
}

#[test]
fn dl_iterate_phdr() {
    scenario("headers", "ok\n");
}

#[test]
fn dl_find_object() {
    needs!(SystemLibc);
    scenario("find_object", "\n");
}

#[test]
fn the_list_that_debuggers_read() {
    scenario("debugger", "libc.so.6\nthe loader\nlibplugin.so\n");
}

#[test]
fn backtrace_symbols() {
    needs!(Unwinder);
    scenario("frames", "libplugin.so(call_back+");
}
