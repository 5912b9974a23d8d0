//! A thread gets the stack that it asked for, whatever the size of TLS.

use heddle_tests::common::Model::{GlobalDynamic, InitialExec};
use heddle_tests::common::{KIB, MIB, OK, block};
use heddle_tests::{Run, Scratch, needs};

/// Asserts for each scenario of room.c that the thread has the stock loader's room or more, and
/// has it still with 600 KiB of start-up TLS. It must not be the reserve that gives the room.
#[track_caller]
fn assert_stock_room(scenarios: &[&str], adjust: impl Fn(Run) -> Run) {
    let dir = Scratch::new("stacks");
    let main = adjust(dir.program("main", "room.c -Wl,-z,now"));
    let big = block(&dir, "big", InitialExec, 600 * KIB);
    for scenario in scenarios {
        let run = main.args(scenario.split(' '));
        let stock = run.stock().numbers()[0];
        for outcome in run.heddle().into_iter().chain(run.env("LD_PRELOAD", &big).heddle()) {
            let range = stock..stock + MIB as i64;
            assert!(range.contains(&outcome.numbers()[0]), "stock gives {stock}\n{outcome}");
        }
    }
}

#[test]
fn explicit_sizes() {
    let sizes =
        ["pthread min", "pthread 131072", "pthread 200001", "pthread 1048576", "pthread 33554432"];
    assert_stock_room(&sizes, |run| run);
}

#[test]
fn guard_sizes() {
    assert_stock_room(&["guarded 0", "guarded 1048576"], |run| run);
}

const DEFAULT_SIZED: [&str; 5] =
    ["pthread default", "plain_attribute", "default_set_again", "c11 default", "timer default"];

#[test]
fn default_size() {
    assert_stock_room(&DEFAULT_SIZED, |run| run);
}

#[test]
fn default_size_with_an_unlimited_stack() {
    assert_stock_room(&DEFAULT_SIZED, |run| run.limit("stack", "unlimited"));
}

#[test]
fn default_size_with_a_small_stack_limit() {
    assert_stock_room(&DEFAULT_SIZED, |run| run.limit("stack", 256 * KIB));
}

#[test]
fn a_changed_default() {
    assert_stock_room(&["new_default min", "new_default 262144", "c11 262144"], |run| run);
}

#[test]
fn notification_threads() {
    let scenarios =
        ["timer min", "timer 262144", "timer given", "aio default", "aio 262144", "aio given"];
    assert_stock_room(&scenarios, |run| run);
}

#[test]
fn room_on_a_callers_stack() {
    assert_stock_room(&["pthread given"], |run| run);
}

#[test]
fn a_larger_reserve_takes_nothing_either() {
    let scenarios = ["pthread min", "pthread default", "pthread given", "timer 262144"];
    assert_stock_room(&scenarios, |run| run.env("HEDDLE_STATIC_TLS", "64M"));
}

#[test]
fn getters_report_what_was_set() {
    let dir = Scratch::new("stacks");
    let main = dir.program("main", "attributes.c").arg("getters");
    main.passes_like_stock();
    main.limit("stack", "unlimited").passes_like_stock();
}

#[test]
fn minstack_omits_the_reserve() {
    Scratch::new("stacks").program("main", "attributes.c").arg("minstack").prints(OK);
}

#[test]
fn getattr_np_covers_the_stack_and_tls() {
    Scratch::new("stacks").program("main", "attributes.c").arg("extent").prints(OK);
}

#[test]
fn the_stack_cache_holds_as_many_stacks() {
    Scratch::new("stacks")
        .program("main", "attributes.c")
        .arg("cache")
        .passes_like_stock()
        .assert_prints("32\nok\n");
}

#[test]
fn interposers_reach_the_stand_ins() {
    let dir = Scratch::new("stacks");
    let main = dir.program("main", "room.c").args(["pthread", "262144"]);
    let run = main.env("LD_PRELOAD", dir.library("libinterposer.so", "interposer.c"));
    let stock = run.stock().numbers()[0];
    for outcome in run.heddle() {
        assert!(outcome.stdout.starts_with("setstacksize\ncreate\n"), "{outcome}");
        assert_eq!(outcome.stdout.lines().count(), 4, "{outcome}");
        assert!(outcome.numbers()[0] >= stock, "stock gives {stock}\n{outcome}");
    }
}

fn given<'a>(dir: &'a Scratch, scenario: &str) -> Run<'a> {
    block(dir, "block", InitialExec, MIB);
    dir.program("main", "given.cc -Wl,-z,now").arg(scenario)
}

#[test]
fn a_thread_runs_on_its_callers_stack() {
    needs!(Unwinder);
    let dir = Scratch::new("stacks");
    let main = given(&dir, "runs_there");
    for size in ["0", "262144", "200008"] {
        main.arg(size).prints(OK);
    }
}

#[test]
fn return_exit_and_cancellation_on_a_callers_stack() {
    needs!(Unwinder);
    given(&Scratch::new("stacks"), "endings").passes_like_stock();
}

#[test]
fn a_callers_stack_is_left_alone_after_join() {
    needs!(Unwinder);
    given(&Scratch::new("stacks"), "forgotten_afterwards").prints(OK);
}

#[test]
fn a_callers_stack_may_vanish_in_the_child_of_fork() {
    needs!(Native, Unwinder);
    given(&Scratch::new("stacks"), "vanishes_in_fork").prints(OK);
}

#[test]
fn threads_on_callers_stacks_leak_nothing() {
    needs!(Native, Unwinder);
    given(&Scratch::new("stacks"), "no_leak").env("MALLOC_ARENA_MAX", "1").prints(OK);
}

/// Asserts that what works under the stock loader still does, with room for initial-exec TLS too.
#[track_caller]
fn assert_keeps_working(dir: &Scratch, runs: &[Run]) {
    block(dir, "block", GlobalDynamic, 24 * KIB);
    for run in runs {
        run.env("MALLOC_ARENA_MAX", "1").stock().assert_prints(OK);
    }
    block(dir, "block", InitialExec, 24 * KIB);
    for run in runs {
        run.env("MALLOC_ARENA_MAX", "1").prints(OK);
    }
}

#[test]
fn address_space_and_data_limits() {
    needs!(Native);
    let dir = Scratch::new("stacks");
    let main = dir.program("main", "limits.c").arg("threads");
    for resource in ["as", "data"] {
        let runs = [(24, 32, 256 * KIB), (256, 400, 256 * KIB), (512, 48, 0), (4096, 2000, MIB)]
            .map(|(mib, threads, stack)| {
                main.args([threads, stack].map(|n| n.to_string())).limit(resource, mib * MIB)
            });
        assert_keeps_working(&dir, &runs);
    }
}

#[test]
fn an_explicit_reserve_does_not_shrink() {
    needs!(Native);
    let dir = Scratch::new("stacks");
    block(&dir, "block", InitialExec, 3 * MIB);
    let main = dir.program("main", "limits.c").args(["threads", "4", "262144"]);
    main.limit("as", 128 * MIB).env("HEDDLE_STATIC_TLS", "4M").prints(OK);
}

/// Runs `scenario` with each set of flags, for a user who may lock 8 MiB, as is usual.
#[track_caller]
fn assert_locking_works(dir: &Scratch, recipe: &str, scenario: &str) {
    let main = dir.program("main", recipe).unprivileged().limit("memlock", 8 * MIB).arg(scenario);
    assert_keeps_working(
        dir,
        &["future", "current", "current,future"].map(|flags| main.arg(flags)),
    );
}

#[test]
fn mlockall_imported_at_start_up() {
    needs!(Native);
    for scenario in ["lock_then_threads", "threads_then_lock", "reload_while_locked"] {
        assert_locking_works(&Scratch::new("stacks"), "limits.c -DIMPORTED", scenario);
    }
}

#[test]
fn mlockall_found_by_dlsym_before_threads_start() {
    needs!(Native);
    assert_locking_works(&Scratch::new("stacks"), "limits.c", "lock_then_threads");
}

#[test]
fn mlockall_found_by_dlsym_while_threads_run() {
    needs!(Native);
    assert_locking_works(&Scratch::new("stacks"), "limits.c", "threads_then_lock");
}

#[test]
fn mlockall_found_by_dlsym_and_reloading() {
    needs!(Native);
    assert_locking_works(&Scratch::new("stacks"), "limits.c", "reload_while_locked");
}

#[test]
fn mlockall_imported_by_a_late_library() {
    needs!(Native);
    let dir = Scratch::new("stacks");
    dir.library("liblocker.so", "locker.c");
    assert_locking_works(&dir, "limits.c", "lock_then_threads");
}
