//! `heddle run`: the stock loader starts the program with this file in `LD_AUDIT`, and at its
//! first call into the supposed auditor, Heddle takes the process over.
//!
//! By then the stock loader has only rewritten the program's dynamic section and set up a main
//! thread. It has loaded and relocated nothing but this file.

use alloc::ffi::CString;
use core::ffi::{c_char, c_int};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use heddle_link::start::{Foreign, Resident};
use heddle_sys::initial_stack::{InitialStack, tags};
use heddle_sys::text::c_string;

use crate::boot::Boot;
use crate::handover;

static ARGUMENTS: AtomicPtr<*const c_char> = AtomicPtr::new(core::ptr::null_mut());

/// The file's `DT_INIT`, which only another loader runs. `la_version` gets no arguments of use.
#[unsafe(no_mangle)]
extern "C" fn heddle_note_arguments(_count: c_int, arguments: *mut *const c_char) {
    ARGUMENTS.store(arguments, Relaxed);
}

pub fn names_heddle(path: &[u8]) -> bool {
    path.rsplit(|&byte| byte == b'/').next() == Some(b"ld-heddle")
}

/// The area that the stock loader has registered for this thread, and its size.
fn rseq_of(stock: usize) -> Option<(usize, usize)> {
    // SAFETY: the kernel mapped it, and the two variables have these types.
    unsafe {
        let stock =
            Foreign::resident(&Resident::at(stock, CString::default())?.with_rebased(true))?;
        let offset = *(stock.symbol_address(b"__rseq_offset")? as *const isize);
        let size = *(stock.symbol_address(b"__rseq_size")? as *const u32);
        (size != 0).then(|| {
            (
                heddle_sys::arch::thread_pointer().wrapping_offset(offset) as usize,
                size as usize,
            )
        })
    }
}

/// Never returns, unless the program is better left with the stock loader. Returning 0 makes
/// that unload this file without a word.
#[unsafe(no_mangle)]
extern "C" fn la_version(_version: u32) -> u32 {
    let arguments = ARGUMENTS.load(Relaxed);
    if arguments.is_null() {
        return 0;
    }
    // SAFETY: an auditor's constructor gets the initial stack's own list, which `argc` precedes.
    let stack = unsafe { InitialStack::new(arguments.cast::<usize>().sub(1)) };
    // Someone who runs the stock loader by name means it, and its options are gone by now.
    let Some(stock) = stack.auxiliary(tags::AT_BASE).filter(|&base| base != 0) else {
        return 0;
    };
    let boot = Boot::new(stack);
    let own_path = boot
        .environment
        .audit
        .iter()
        .flat_map(|list| list.split(|&byte| byte == b':'))
        .find(|name| names_heddle(name));
    // Under another name, Heddle would go on to load itself as an auditor.
    let Some(own_path) = own_path.map(c_string) else {
        return 0;
    };
    let program = boot.kernel_program().with_rebased(true);
    handover::announce(&boot.run_resident(&program, own_path, rseq_of(stock)));
    0
}
