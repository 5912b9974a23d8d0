//! Grace periods step by step. `loom.rs` has the races.

use heddle_sys::epoch::Readers;

#[test]
fn overlapping_readers_do_not_hold_garbage_for_ever() {
    let readers = Readers::new();
    let (earlier, since) = (readers.enter(), readers.now());
    assert!(!readers.have_left(since));
    let _later = readers.enter();
    drop(earlier);
    assert!(readers.have_left(since));
}

#[test]
fn a_reader_from_before_a_fork_neither_counts_nor_cancels_a_later_one() {
    let readers = Readers::new();
    let forgotten = readers.enter();
    readers.forget_all();
    assert!(readers.have_left(readers.now()));
    let (later, since) = (readers.enter(), readers.now());
    drop(forgotten);
    assert!(!readers.have_left(since));
    drop(later);
    assert!(readers.have_left(since));
}

#[test]
fn a_renewed_reader_counts_again() {
    let readers = Readers::new();
    let (mut reading, since) = (readers.enter(), readers.now());
    readers.forget_all();
    reading.renew();
    assert!(!readers.have_left(since));
    drop(reading);
    assert!(readers.have_left(since));
}
