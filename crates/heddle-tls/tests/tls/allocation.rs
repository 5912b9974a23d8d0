//! What allocates, and what a failed allocation leaves.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use heddle_tls::{Need, OutOfMemory, Template};

use crate::support::{Below, Library, Process, Thread};

thread_local! {
    static CALLS: Cell<usize> = const { Cell::new(0) };
    static LIVE_BYTES: Cell<isize> = const { Cell::new(0) };
    static ALLOWANCE: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Counts for each thread, so that tests do not disturb one another.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: passes each call on, or fails it.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        if ALLOWANCE.replace(ALLOWANCE.get().saturating_sub(1)) == 0 {
            return std::ptr::null_mut();
        }
        LIVE_BYTES.set(live_bytes() + layout.size() as isize);
        // SAFETY: the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        CALLS.set(CALLS.get() + 1);
        LIVE_BYTES.set(live_bytes() - layout.size() as isize);
        // SAFETY: the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

pub fn live_bytes() -> isize {
    LIVE_BYTES.get()
}

/// Fails the first allocation of `work`, then the second, and so on until it succeeds.
/// Gives the number of failures.
fn fail_each_allocation(
    work: impl Fn() -> Result<(), OutOfMemory>,
    mut check: impl FnMut(),
) -> usize {
    let succeeds = |&allowance: &usize| {
        let before = live_bytes();
        ALLOWANCE.set(allowance);
        let result = work();
        ALLOWANCE.set(usize::MAX);
        if result.is_err() {
            assert_eq!(live_bytes(), before, "after {allowance} allocations");
            check();
        }
        result.is_ok()
    };
    (0..100).find(succeeds).expect("it succeeds in the end")
}

fn assert_initial(process: &Process<Below>, thread: &mut Thread, library: &Library) {
    assert_eq!(process.variables(thread, library), library.initial_values());
}

#[test]
fn linking_unlinking_and_static_distribution_allocate_nothing() {
    let process = Process::<Below>::new(4096);
    let early = process.load(b"early", 64, Need::Any);
    let late = process.add(b"late", Template::zeroed(64, 8), Need::Static).unwrap();
    let mut threads: Vec<_> = (0..50).map(|_| process.map_tcb()).collect();
    let before = CALLS.get();
    // SAFETY: each TCB is new when added, and listed afterwards.
    unsafe {
        threads.iter().for_each(|thread| process.tls.add_tcb(thread.tcb).unwrap());
        process.tls.distribute(late.id).unwrap();
        process.tls.reset_tcb(threads[7].tcb);
    }
    while threads.len() > 1 {
        process.end_thread(threads.swap_remove(threads.len() / 2));
    }
    assert_eq!(CALLS.get(), before);
    assert_eq!(process.listed(), [threads[0].tcb]);
    assert_initial(&process, &mut threads[0], &early);
    assert_initial(&process, &mut threads[0], &late);
}

#[test]
fn recycling_a_tcb_with_dynamic_blocks_allocates_nothing() {
    let process = Process::<Below>::new(0);
    let (library, mut thread) = (process.load(b"dynamic", 64, Need::Any), process.start_thread());
    process.variables(&mut thread, &library).fill(9);
    let before = CALLS.get();
    // SAFETY: it is listed.
    unsafe { process.tls.reset_tcb(thread.tcb) };
    assert_eq!(CALLS.get(), before);
    assert_initial(&process, &mut thread, &library);
}

#[test]
fn a_failed_distribution_leaves_nothing() {
    let process = Process::<Below>::new(0);
    let mut threads: Vec<_> = (0..5).map(|_| process.start_thread()).collect();
    let mut loaded = Vec::new();
    // Some of these need larger tables, and some do not.
    for _ in 0..4 {
        let library = process.add(b"new", Template::zeroed(100, 8), Need::Any).unwrap();
        // SAFETY: nothing uses it yet.
        let distribute = || unsafe { process.tls.distribute(library.id) };
        let failures = fail_each_allocation(distribute, || {
            let newcomer = process.start_thread();
            for thread in threads.iter().chain([&newcomer]) {
                // SAFETY: it is listed.
                assert!(unsafe { process.tls.block(thread.tcb, library.id) }.is_null());
            }
            process.end_thread(newcomer);
        });
        assert!(failures >= threads.len());
        loaded.push(library);
        for thread in &mut threads {
            loaded.iter().for_each(|library| assert_initial(&process, thread, library));
        }
    }
}

#[test]
fn a_failed_tcb_leaves_nothing() {
    let process = Process::<Below>::new(0);
    let libraries: Vec<_> = (1..6).map(|byte| process.load(&[byte], 100, Need::Any)).collect();
    let source = process.start_thread();
    for is_copy in [false, true] {
        let mut thread = process.map_tcb();
        // SAFETY: a failure leaves the TCB as good as new.
        let add = || unsafe {
            match is_copy {
                true => process.tls.add_tcb_as_copy(thread.tcb, source.tcb),
                false => process.tls.add_tcb(thread.tcb),
            }
        };
        let failures = fail_each_allocation(add, || assert_eq!(process.listed(), [source.tcb]));
        assert!(failures > libraries.len());
        libraries.iter().for_each(|library| assert_initial(&process, &mut thread, library));
        process.end_thread(thread);
    }
}
