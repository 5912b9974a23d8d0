//! The programs of examples/ do what they say.

use heddle_tests::{Scratch, needs, workspace};

fn examples(folder: &str) -> Scratch {
    Scratch::with_sources(workspace().join("examples").join(folder))
}

#[test]
fn python_loads_jemalloc_while_threads_run() {
    needs!(SystemLibc);
    let dir = examples("");
    let python = dir.command("/usr/bin/python3").arg(dir.source("jemalloc_threads.py"));
    python.stock().assert_fails(1, &["cannot allocate memory in static TLS block"]);
    python.prints(
        "32 threads are running on 256 KiB stacks\n\
         loaded libjemalloc.so.2\n\
         32 threads used jemalloc, each with its own thread-local state\n",
    );
}

#[test]
fn fibres_see_a_library_loaded_after_they_began() {
    let dir = examples("");
    dir.library("libfibres_plugin.so", "-O2 fibres_plugin.c");
    let fibres = dir.program("fibres", "-O2 -fstack-protector-all fibres.c");
    fibres.stock().assert_fails(1, &["needs Heddle"]);
    fibres.prints(
        "fibre 1: 1 step, no plugin yet\n\
         fibre 2: 1 step, no plugin yet\n\
         fibre 3: 1 step, no plugin yet\n\
         loaded the plugin\n\
         fibre 1: 2 steps, plugin total 101\n\
         fibre 2: 2 steps, plugin total 102\n\
         fibre 3: 2 steps, plugin total 103\n\
         fibre 1: 3 steps, plugin total 102\n\
         fibre 2: 3 steps, plugin total 104\n\
         fibre 3: 3 steps, plugin total 106\n\
         the thread: 0 steps, plugin total 100\n",
    );
}

#[test]
fn two_versions_of_a_library_work_side_by_side() {
    let dir = examples("compartments");
    for version in ["v1", "v2"] {
        let recipe = format!("-O2 -Wl,-soname,libtally.so tally_{version}.c");
        dir.bare_library(&format!("{version}/libtally.so"), &recipe);
    }
    let main = dir.bare_program("main", "-O2 main.c");
    main.stock().assert_fails(1, &["needs Heddle"]);
    main.prints("16 threads used both versions of libtally.so side by side\n");
}
