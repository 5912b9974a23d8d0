//! The harness can tell Heddle from the stock loader.

use heddle_tests::{Scratch, loader};
use std::os::unix::fs::MetadataExt;

#[test]
fn only_heddle_passes_for_heddle() {
    let dir = Scratch::new("harness");
    let inode = loader().metadata().unwrap().ino();
    let probe = dir.program("probe", "which_loader.c").arg(inode.to_string());
    probe.stock().assert_prints("another loader\n");
    probe.prints("heddle\n");
}

#[test]
fn the_witness_stops_a_program_under_another_loader() {
    let dir = Scratch::new("harness");
    let _ = dir.program("probe", "which_loader.c");
    dir.copy("probe", "copy");
    let run = dir.command("./copy").env("EXPECT_HEDDLE", "1");
    run.stock().assert_fails(99, &["not this program's loader"]);
}
