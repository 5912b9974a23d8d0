//! Thread-local storage: every model, late loading, reuse, and access that cannot fail.

use heddle_tests::common::Model::{self, Descriptor, GlobalDynamic, InitialExec};
use heddle_tests::common::{KIB, MIB, OK, block, block_with, blocks};
use heddle_tests::{Scratch, needs};

/// More than the whole reserve.
const HUGE: usize = 8 * MIB;

#[test]
fn every_model_at_start_up() {
    let dir = Scratch::new("tls");
    for model in Model::EXPORTED {
        block(&dir, "block", model, 100);
        for position in ["-pie -fPIE", "-no-pie -fno-PIE"] {
            let main = dir.program("main", &format!("startup.c -DOWN_ALIGN=8 -lblock {position}"));
            main.passes_like_stock().assert_prints(OK);
        }
    }
}

#[test]
fn any_alignment_at_start_up() {
    let dir = Scratch::new("tls");
    for (own, library) in [(16, 4096), (128, 32), (4096, 256), (8, 65536), (65536, 8)] {
        block_with(&dir, "block", InitialExec, &format!("-DALIGN={library}"));
        dir.program("main", &format!("startup.c -DOWN_ALIGN={own} -lblock")).prints(OK);
    }
}

#[test]
fn start_up_tls_may_exceed_the_reserve() {
    let dir = Scratch::new("tls");
    block(&dir, "block", InitialExec, HUGE);
    dir.program("main", "startup.c -DOWN_ALIGN=8 -lblock").prints(OK);
}

#[test]
fn every_model_in_late_libraries() {
    let dir = Scratch::new("tls");
    let libraries = blocks(&dir, Model::all(), 20 * KIB);
    let main = dir.program("main", "late.c");
    for binding in ["lazy", "now"] {
        main.args(["load", binding]).args(&libraries).prints(OK);
    }
}

#[test]
fn a_large_image_reaches_every_thread() {
    let dir = Scratch::new("tls");
    let in_reserve = block_with(&dir, "static", InitialExec, "-DDATA=1000000 -DZEROS=70000");
    let outside = block_with(&dir, "dynamic", Descriptor, "-DDATA=1000000 -DZEROS=5000000");
    dir.program("main", "late.c").args(["load", "now", &in_reserve, &outside]).prints(OK);
}

#[test]
fn libraries_too_large_for_the_reserve_get_blocks() {
    let dir = Scratch::new("tls");
    let libraries = blocks(&dir, Model::DYNAMIC, HUGE);
    let main = dir.program("main", "late.c");
    for binding in ["lazy", "now"] {
        main.args(["load", binding]).args(&libraries).prints(OK);
    }
}

#[test]
fn late_libraries_are_aligned_up_to_a_page() {
    let dir = Scratch::new("tls");
    let aligned =
        |align| block_with(&dir, &format!("a{align}"), InitialExec, &format!("-DALIGN={align}"));
    let libraries = [8, 4096, 16, 2048, 64, 128, 1024].map(aligned);
    dir.program("main", "late.c").args(["load", "now"]).args(libraries).prints(OK);
}

#[test]
fn dynamic_models_are_aligned_beyond_a_page() {
    let dir = Scratch::new("tls");
    let libraries = [
        block_with(&dir, "a", GlobalDynamic, "-DALIGN=8192"),
        block_with(&dir, "b", Descriptor, "-DALIGN=65536"),
        block_with(&dir, "large", GlobalDynamic, &format!("-DALIGN=4096 -DZEROS={HUGE}")),
    ];
    dir.program("main", "late.c").args(["load", "now"]).args(libraries).prints(OK);
}

#[test]
fn dlsym_dlinfo_and_phdr_walks_give_this_threads_copy() {
    let dir = Scratch::new("tls");
    let main = dir.program("main", "late.c").arg("look_up");
    for (model, zeros) in
        [(GlobalDynamic, 64), (InitialExec, 64), (Descriptor, 64), (GlobalDynamic, HUGE)]
    {
        block(&dir, "block", model, zeros);
        main.prints(OK);
    }
}

#[test]
fn any_model_reaches_another_librarys_variables() {
    let dir = Scratch::new("tls");
    let main = dir.program("main", "late.c").arg("across_libraries");
    for owner in Model::EXPORTED {
        block(&dir, "block", owner, 10 * KIB);
        for user in Model::EXPORTED {
            dir.library("libuser.so", &format!("user.c {}", user.flags()));
            main.prints(OK);
        }
    }
}

#[test]
fn dynamic_models_reach_another_librarys_block() {
    let dir = Scratch::new("tls");
    let main = dir.program("main", "late.c").arg("across_libraries");
    block(&dir, "block", GlobalDynamic, HUGE);
    for user in [GlobalDynamic, Descriptor] {
        dir.library("libuser.so", &format!("user.c {}", user.flags()));
        main.prints(OK);
    }
}

#[test]
fn weak_undefined_variables() {
    let dir = Scratch::new("tls");
    let main = dir.program("main", "late.c").arg("weak_undefined");
    for model in Model::EXPORTED {
        dir.library("libweak.so", &format!("weak.c {}", model.flags()));
        // Only descriptors define the address of an undefined variable.
        main.args((model == Descriptor).then_some("null")).passes_like_stock();
    }
}

#[test]
fn constructors_find_tls_ready() {
    let dir = Scratch::new("tls");
    let main = dir.program("main", "late.c").arg("in_constructor");
    for model in Model::EXPORTED {
        dir.library("libearly.so", &format!("early.c {}", model.flags()));
        main.prints(OK);
    }
}

#[test]
fn threads_that_start_during_dlopen_miss_nothing() {
    let dir = Scratch::new("tls");
    let main = dir.program("main", "late.c").args(["while_threads_start", "150"]);
    block(&dir, "block", InitialExec, KIB);
    dir.multiply("libblock", 150);
    main.prints(OK);
    // Most of these do not fit, and get per-thread blocks.
    block(&dir, "block", GlobalDynamic, KIB);
    dir.multiply("libblock", 150);
    main.env("HEDDLE_STATIC_TLS", "64K").prints(OK);
}

#[test]
fn loading_goes_on_after_the_main_thread_exits() {
    needs!(Unwinder);
    let dir = Scratch::new("tls");
    block(&dir, "block", InitialExec, 20 * KIB);
    dir.program("main", "late.c").arg("after_main_thread_exits").prints(OK);
}

#[test]
fn space_is_reused_in_any_order() {
    let dir = Scratch::new("tls");
    let libraries = [
        block_with(&dir, "a", InitialExec, "-DZEROS=24"),
        block_with(&dir, "b", InitialExec, "-DZEROS=5000 -DALIGN=4096"),
        block_with(&dir, "large", InitialExec, "-DZEROS=300000"),
        block_with(&dir, "d", InitialExec, "-DDATA=70000 -DALIGN=64"),
        block_with(&dir, "e", InitialExec, "-DDATA=9000 -DZEROS=131072 -DALIGN=512"),
        block_with(&dir, "f", GlobalDynamic, "-DZEROS=40000"),
        block_with(&dir, "g", Descriptor, "-DDATA=4096 -DZEROS=4096"),
        block_with(&dir, "h", Descriptor, "-DZEROS=8 -DALIGN=16384"),
    ];
    dir.program("main", "reuse.c").arg("any_order").args(libraries).prints(OK);
}

#[test]
fn freed_neighbours_merge() {
    let dir = Scratch::new("tls");
    block(&dir, "part", InitialExec, 64 * KIB);
    dir.multiply("libpart", 56);
    block(&dir, "whole", InitialExec, 3800 * KIB);
    dir.program("main", "reuse.c").arg("holes_merge").prints(OK);
}

#[test]
fn cached_stacks_are_initialised_again() {
    let dir = Scratch::new("tls");
    let main = dir.program("main", "reuse.c").arg("cached_stacks");
    for (model, zeros) in [(InitialExec, 100_000), (GlobalDynamic, 5 * MIB)] {
        let mostly_zeros = block(&dir, "zeros", model, zeros);
        let mostly_data = block_with(&dir, "data", model, "-DDATA=50000 -DZEROS=30000");
        main.args([mostly_zeros, mostly_data]).prints(OK);
    }
}

#[test]
fn a_failed_dlopen_gives_its_space_back() {
    let dir = Scratch::new("tls");
    block_with(&dir, "broken", InitialExec, &format!("-DZEROS={MIB} broken.c"));
    block(&dir, "whole", InitialExec, 3800 * KIB);
    dir.program("main", "reuse.c").arg("failed_dlopen").prints(OK);
}

#[test]
fn per_thread_blocks_are_freed() {
    needs!(Native);
    let dir = Scratch::new("tls");
    block(&dir, "block", GlobalDynamic, HUGE);
    // Each of malloc's further arenas would take 64 MiB of address space.
    dir.program("main", "reuse.c").arg("blocks_are_freed").env("MALLOC_ARENA_MAX", "1").prints(OK);
}

/// Libraries inside the reserve and outside it.
fn every_kind_of_access(dir: &Scratch) -> Vec<String> {
    [
        blocks(dir, [GlobalDynamic, Descriptor], HUGE),
        blocks(dir, Model::DYNAMIC, 4 * KIB),
        blocks(dir, [InitialExec], 64),
    ]
    .concat()
}

#[test]
fn first_access_with_memory_exhausted() {
    needs!(Native);
    let dir = Scratch::new("tls");
    dir.program("main", "access.c")
        .arg("without_memory")
        .args(every_kind_of_access(&dir))
        .prints(OK);
}

#[test]
fn lack_of_memory_fails_dlopen_or_pthread_create() {
    needs!(Native);
    let dir = Scratch::new("tls");
    block(&dir, "block", GlobalDynamic, HUGE);
    dir.program("main", "access.c").arg("failure_comes_early").prints(OK);
}

#[test]
fn first_access_in_a_signal_handler() {
    let dir = Scratch::new("tls");
    dir.program("main", "access.c")
        .arg("first_in_handler")
        .args(every_kind_of_access(&dir))
        .prints(OK);
}

#[test]
fn access_in_a_handler_that_interrupts_the_loader() {
    let dir = Scratch::new("tls");
    let main = dir
        .program("main", "access.c")
        .arg("interrupting_the_loader")
        .args(every_kind_of_access(&dir));
    for flags in ["-DZEROS=9000", "-DALIGN=16384"] {
        block_with(&dir, "churn", GlobalDynamic, flags);
        main.prints(OK);
    }
}
