//! `mlockall`, which must not keep every thread's unused reserve in memory.

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use heddle_tls::arch::TLS;

use crate::host::libc::libc_function;

const MCL_FUTURE: c_int = 2;

static FUTURE_IS_LOCKED: AtomicBool = AtomicBool::new(false);

/// It may have been unlocked again, which only costs two needless calls for each new stack.
pub(crate) fn future_memory_is_locked() -> bool {
    FUTURE_IS_LOCKED.load(SeqCst)
}

pub(super) extern "C" fn lock_all(flags: c_int) -> c_int {
    FUTURE_IS_LOCKED.fetch_or(flags & MCL_FUTURE != 0, SeqCst);
    // SAFETY: the function's type.
    let result = unsafe { libc_function!(mlockall: fn(c_int) -> c_int)(flags) };
    if result == 0 {
        TLS.unlock_unused_reserve(None);
    }
    result
}
