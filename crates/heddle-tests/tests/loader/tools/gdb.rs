//! gdb sees every thread's variables: the program's, and those of each kind of library.

use heddle_tests::{Outcome, Scratch, needs};

use super::{build, from_tool};
use crate::linking::Compare;

const SHOW: &str = r#"thread apply all -ascending -q printf "=%d %d %d %d\n", own_number, early_number, late_number, huge_number"#;
const VALUES: [&str; 3] = ["=1 11 21 31", "=2 12 22 32", "=3 13 23 33"];

fn debugged() -> Scratch {
    let dir = build("debugged.c");
    dir.write("show", SHOW);
    dir
}

#[track_caller]
fn assert_shows_values(outcome: &Outcome) {
    let lines = outcome.assert_success().stdout.lines();
    let mut values: Vec<_> = lines.filter(|line| line.starts_with('=')).collect();
    values.sort();
    assert!(values == VALUES, "{outcome}");
}

#[test]
fn at_a_pending_breakpoint_and_in_a_core_file() {
    needs!(SystemLibc);
    let dir = debugged();
    let commands = "set breakpoint pending on\nbreak huge_stop\nrun\nbacktrace\ngcore core";
    dir.write("stop", commands);
    let gdb = dir.command("/usr/bin/gdb").steps("-nx -batch").timeout(120);
    for (gdb, program, way) in from_tool(&gdb) {
        let live = gdb.steps("-x stop -x show").arg(program).run(way);
        assert_shows_values(&live);
        for frame in ["#0  huge_stop ()", " in main (count=1"] {
            assert!(live.stdout.contains(frame), "{live}");
        }
        assert_shows_values(&gdb.steps("-x show").args([program, "core"]).run(way));
    }
}

#[test]
fn after_attaching() {
    needs!(SystemLibc);
    let dir = debugged();
    let attach = "gdb -nx -batch -x show -p $PPID";
    for (env, program, way) in from_tool(&dir.command("/usr/bin/env").timeout(120)) {
        assert_shows_values(&env.args([program, attach]).run(way));
    }
}

#[test]
fn stepping_into_a_function_that_is_not_yet_bound() {
    needs!(SystemLibc);
    let dir = build("profiled.c -Wl,-z,lazy");
    dir.write("step", "break main\nrun\nnext\nstep\nbacktrace");
    let gdb = dir.command("/usr/bin/gdb").steps("-nx -batch -x step");
    for (gdb, program, way) in from_tool(&gdb.timeout(120)) {
        let outcome = gdb.arg(program).run(way);
        let frames = &outcome.assert_success().stdout;
        assert!(frames.contains("#0  early_spin ()"), "{outcome}");
    }
}
