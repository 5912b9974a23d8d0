//! Debuggers, profilers, checkers and allocators, which all reach into the loader's business.

mod gdb;
mod sanitizers;
mod static_programs;

use heddle_tests::common::MIB;
use heddle_tests::{Run, Scratch, Way, loader, needs};

use crate::linking::Compare;

/// Each library of modules.h with its recipe.
fn module_recipes() -> [(String, String); 3] {
    [("early", 8), ("late", 8), ("huge", 5 * MIB)].map(|(name, padding)| {
        let flags = format!("-g -DNAME={name} -DPADDING={padding}");
        (format!("lib{name}.so"), flags)
    })
}

/// Builds `main`, which uses modules.h, and its libraries. `adopted` has Heddle as its interpreter.
fn build(recipe: &str) -> Scratch {
    let dir = Scratch::new("tools");
    for (name, flags) in module_recipes() {
        dir.library(&name, &format!("module.c {flags}"));
    }
    let _ = dir.program("adopted", &format!("-g -O0 {recipe} -learly"));
    dir.copy("adopted", "main");
    dir.set_interpreter("adopted", loader());
    dir
}

/// Starts the program from a tool: under the stock loader, with Heddle as its interpreter, and
/// with Heddle as the loader of both.
fn from_tool<'a>(tool: &Run<'a>) -> [(Run<'a>, &'static str, Way); 3] {
    let witnessed = tool.env("EXPECT_HEDDLE", "1");
    [
        (tool.clone(), "./main", Way::Stock),
        (witnessed.clone(), "./adopted", Way::Stock),
        (witnessed, "./main", Way::Mounted),
    ]
}

#[test]
fn perf_names_the_functions() {
    needs!(SystemLibc);
    let dir = build("profiled.c");
    let perf = dir.command("/usr/bin/perf");
    let record = perf.steps("record -q --no-buildid-cache -e cpu-clock:u -o samples");
    for (record, program, way) in from_tool(&record) {
        record.arg(program).run(way).assert_success();
        let report = perf.steps("report -i samples --stdio -F dso,sym -t ,").stock();
        let rows = report.assert_success().stdout.replace(' ', "");
        let main = format!("{},[.]main", &program[2..]);
        for row in ["libearly.so,[.]early_spin", "liblate.so,[.]late_spin", &main] {
            assert!(rows.contains(row), "no {row}\n{report}");
        }
    }
}

#[test]
fn valgrind_finds_a_fault_and_nothing_else() {
    needs!(SystemLibc);
    let dir = build("clean.c");
    dir.library("libfaults.so", "-g faults.c");
    let valgrind = dir.command("/usr/bin/valgrind.bin").timeout(120);
    let valgrind =
        valgrind.steps("-q --error-exitcode=9 --leak-check=full --show-leak-kinds=definite");
    let valgrind = valgrind.arg("--errors-for-leak-kinds=definite");
    for (valgrind, program, way) in from_tool(&valgrind) {
        let clean = valgrind.args([program, "stay"]).run(way);
        clean.assert_prints("done\n");
        assert!(clean.stderr.is_empty(), "{clean}");
        let faulty = valgrind.args([program, "overflow"]).run(way);
        faulty.assert_fails(9, &["Invalid write of size 1", "overflow (faults.c:"]);
    }
}

#[test]
fn preloaded_allocators_serve_threads_and_libraries() {
    needs!(SystemLibc);
    let dir = build("clean.c");
    let main = dir.program("main", "clean.c allocator.c -learly").arg("stay");
    for allocator in ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"] {
        let run = main.env("LD_PRELOAD", allocator);
        run.both_print(&format!("{allocator}|done"));
        let threads = "from concurrent.futures import *; import ctypes, sqlite3, ssl\n\
            print(sum(ThreadPoolExecutor(8).map(lambda n: len(bytes(n << 10)), range(100))))";
        let python = dir.command("/usr/bin/python3").args(["-c", threads]);
        python.env("LD_PRELOAD", allocator).both_print("5068800");
    }
}
