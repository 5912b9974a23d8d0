//! `mlockall`, which must neither pin every thread's unused reserve nor be refused because of it.
//!
//! A program that imports it at start-up has a small reserve from the first. This is for the rest.

use alloc::vec::Vec;
use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use heddle_sys::memory::{self, page_ceil, page_floor};
use heddle_sys::{Errno, process};
use heddle_tls::arch::TLS;

use super::attributes;
use crate::host::libc::{self, libc_function};
use crate::host::static_tls::{self, SHAPE};
use crate::host::thread_state::ThreadState;

const MCL_CURRENT: c_int = 1;
const MCL_FUTURE: c_int = 2;
const MCL_ONFAULT: c_int = 4;

/// Each new stack is charged in full until its reserve is unlocked. That only matters under a
/// limit of fewer reserves than this.
const AMPLE_RESERVES: usize = 64;

static FUTURE_IS_LOCKED: AtomicBool = AtomicBool::new(false);

/// It may have been unlocked again, which only costs two needless calls for each new stack.
pub(crate) fn future_memory_is_locked() -> bool {
    FUTURE_IS_LOCKED.load(SeqCst)
}

fn libc_lock_all(flags: c_int) -> c_int {
    // SAFETY: the function's type.
    unsafe { libc_function!(mlockall: fn(c_int) -> c_int)(flags) }
}

/// Every mapping, less the pages of static TLS that no module has. `None` without `/proc`.
fn ranges_to_lock() -> Option<Vec<Range<usize>>> {
    let (mappings, mut unused) = (process::mappings()?, Vec::new());
    TLS.for_each_unused_reserve(
        // SAFETY: a listed TCB, whose size is an atomic.
        |tcb| unsafe { ThreadState::of(tcb) }.shape().capacity,
        |bytes| unused.push(page_ceil(bytes.start)..page_floor(bytes.end)),
    );
    unused.sort_unstable_by_key(|pages| pages.start);
    let mut ranges = Vec::new();
    for mut mapping in mappings {
        let first = unused.partition_point(|pages| pages.end <= mapping.start);
        for pages in unused[first..]
            .iter()
            .take_while(|pages| pages.start < mapping.end)
            .filter(|pages| !pages.is_empty())
        {
            ranges.push(mapping.start..pages.start);
            mapping.start = pages.end;
        }
        ranges.push(mapping);
    }
    ranges.retain(|range| !range.is_empty());
    Some(ranges)
}

pub(super) extern "C" fn lock_all(flags: c_int) -> c_int {
    let allowance = process::lockable_bytes();
    let is_valid = flags & !(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) == 0 && allowance > 0;
    let future_was_locked = FUTURE_IS_LOCKED.fetch_or(is_valid && flags & MCL_FUTURE != 0, SeqCst);
    if is_valid
        && flags & MCL_FUTURE != 0
        && allowance / AMPLE_RESERVES < SHAPE.size()
        && static_tls::shrink()
    {
        attributes::renew_default_stack();
    }
    let ranges =
        (is_valid && flags & MCL_CURRENT != 0 && SHAPE.began_large).then(ranges_to_lock).flatten();
    let Some(ranges) = ranges else {
        let result = libc_lock_all(flags);
        if result == 0 {
            TLS.unlock_unused_reserve(None);
        }
        return result;
    };
    if ranges.iter().map(Range::len).sum::<usize>() > allowance {
        libc::set_errno(Errno::NOMEM);
        return -1;
    }
    if flags & MCL_FUTURE != 0 {
        if libc_lock_all(flags & !MCL_CURRENT) != 0 {
            return -1;
        }
    } else if future_was_locked {
        // Nothing else ends an earlier `MCL_FUTURE`, as this call must.
        // SAFETY: the function's type.
        unsafe { libc_function!(munlockall: fn() -> c_int)() };
    }
    ranges.into_iter().for_each(|range| memory::lock(range, flags & MCL_ONFAULT != 0));
    0
}
