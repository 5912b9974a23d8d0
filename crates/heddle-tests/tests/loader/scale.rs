//! Many threads, many libraries, and the memory that an idle thread costs.

use heddle_tests::common::Model::{Descriptor, GlobalDynamic, InitialExec};
use heddle_tests::common::{KIB, MIB, OK, block};
use heddle_tests::{Run, Scratch, needs};

/// The most that an idle thread may cost above the stock loader's, page tables included.
const EXTRA_BYTES: i64 = 8 << 10;

#[test]
fn ten_thousand_live_threads() {
    needs!(Native);
    let dir = Scratch::new("tls");
    block(&dir, "block", InitialExec, 4 * KIB);
    dir.program("main", "scale.c")
        .args(["threads", "10000"])
        .timeout(120)
        .prints(OK);
}

#[test]
fn a_thousand_tls_libraries() {
    let dir = Scratch::new("tls");
    let main = dir.program("main", "scale.c").args(["libraries", "1000"]);
    // The last two overflow into per-thread blocks half-way.
    for (model, zeros) in [
        (InitialExec, 2 * KIB),
        (GlobalDynamic, 4 * KIB),
        (Descriptor, 4 * KIB),
    ] {
        block(&dir, "block", model, zeros);
        dir.multiply("libblock", 1000);
        main.prints(OK);
    }
}

#[track_caller]
fn assert_costs_little_more(heddle: &Run, stock: &Run) {
    let stock = stock.stock().numbers()[0];
    for outcome in heddle.heddle() {
        let extra = outcome.numbers()[0] - stock;
        assert!(
            extra <= EXTRA_BYTES,
            "{extra} bytes above stock's {stock}\n{outcome}"
        );
    }
}

#[test]
fn an_idle_thread_costs_little() {
    needs!(Native);
    let dir = Scratch::new("tls");
    let main = dir.program("main", "scale.c").arg("idle_cost");
    for stack in [0, 64 * KIB, 256 * KIB] {
        let run = main.arg(stack.to_string());
        assert_costs_little_more(&run, &run);
    }
}

#[test]
fn untouched_tbss_costs_little() {
    needs!(Native);
    let dir = Scratch::new("tls");
    let main = dir.program("main", "scale.c").arg("idle_cost");
    let ordinary = block(&dir, "ordinary", GlobalDynamic, MIB);
    let initial_exec = block(&dir, "static", InitialExec, MIB);
    for stack in [0, 256 * KIB] {
        for when in ["before", "after", "reloaded"] {
            let run = main.args([&stack.to_string(), when]);
            // The stock loader cannot load the second, and gives the first no memory until used.
            assert_costs_little_more(&run.arg(&ordinary), &run.arg(&ordinary));
            assert_costs_little_more(&run.arg(&initial_exec), &run.arg(&ordinary));
        }
    }
}

#[test]
fn untouched_tbss_from_start_up_costs_little() {
    needs!(Native);
    let dir = Scratch::new("tls");
    let run = dir.program("main", "scale.c").args(["idle_cost", "0"]);
    let library = block(&dir, "block", InitialExec, MIB);
    assert_costs_little_more(&run.env("LD_PRELOAD", library), &run);
}

/// Where huge pages are always on, one touch would otherwise cost 2 MiB.
#[test]
fn stacks_and_tls_refuse_huge_pages() {
    needs!(Native);
    let dir = Scratch::new("tls");
    let main = dir.program("main", "scale.c").arg("no_huge_pages");
    for zeros in [MIB, 8 * MIB] {
        block(&dir, "block", GlobalDynamic, zeros);
        main.prints(OK);
    }
}
