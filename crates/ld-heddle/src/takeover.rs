//! `heddle run`: the stock loader starts the program with this file in `LD_AUDIT`, and at its
//! first call into the supposed auditor, Heddle takes the process over.
//!
//! By then the stock loader has only rewritten the program's dynamic section and set up a main
//! thread. It has loaded and relocated nothing but this file.

use alloc::boxed::Box;
use alloc::ffi::CString;
use core::ffi::{c_char, c_int};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use heddle_glibc::own_name::names_heddle;
use heddle_link::Error;
use heddle_link::start::{Foreign, Resident};
use heddle_sys::initial_stack::{InitialStack, tags};
use heddle_sys::once::Once;
use heddle_sys::text::{c_string, entries};

use crate::boot::{Boot, own_file};
use crate::{arch, exports, handover};

static INITIAL_STACK: AtomicPtr<usize> = AtomicPtr::new(core::ptr::null_mut());
static STOCK_BREAKPOINT: Once<extern "C" fn()> = Once::new();

/// The file's `DT_INIT`, which only another loader runs. `la_version` gets no arguments of use.
#[unsafe(no_mangle)]
unsafe extern "C" fn heddle_note_arguments(count: c_int, arguments: *mut *const c_char) {
    let start = arguments.cast::<usize>().wrapping_sub(1);
    // Run by name, a loader older than 2.36 points into the middle of the list.
    // SAFETY: the list lies on the initial stack, after `argc`.
    if !arguments.is_null() && unsafe { *start } == count as usize {
        INITIAL_STACK.store(start, Relaxed);
    }
}

/// The area that the stock loader has registered for this thread, and its size.
fn rseq_of(stock: &Foreign) -> Option<(usize, usize)> {
    // SAFETY: the two variables have these types.
    let (offset, size) = unsafe {
        (
            *(stock.symbol_address(b"__rseq_offset")? as *const isize),
            *(stock.symbol_address(b"__rseq_size")? as *const u32),
        )
    };
    let area = heddle_sys::arch::thread_pointer().wrapping_offset(offset);
    (size != 0).then_some((area as usize, size as usize))
}

/// A debugger that started the program is waiting in the stock loader's empty function.
extern "C" fn notify_debugger() {
    exports::_dl_debug_state();
    STOCK_BREAKPOINT.get().inspect(|breakpoint| breakpoint());
}

/// Returns only if the program is better left with the stock loader, with any reason worth telling.
fn take_over(stack: InitialStack) -> Option<Box<Error>> {
    if handover::has_happened(&stack) {
        return None;
    }
    // Someone who runs the stock loader by name means it, and its options are gone by now.
    let base = stack.auxiliary(tags::AT_BASE).filter(|&base| base != 0)?;
    // SAFETY: the kernel mapped it.
    let stock = unsafe { Resident::at(base, CString::default()) }?;
    let stock = Foreign::resident(&stock.with_rebased(true))?;
    let mut boot = Boot::new(stack);
    let program = boot.kernel_program().with_rebased(true);
    // Under another name, Heddle would go on to load itself as an auditor.
    let lists = boot.environment.audit.iter();
    let own_path = lists.flat_map(|list| entries(list, b":")).find(|name| names_heddle(name))?;
    if let Some(address) = stock.symbol_address(b"_dl_debug_state") {
        // SAFETY: it takes nothing and does nothing.
        STOCK_BREAKPOINT.set(unsafe { core::mem::transmute::<usize, extern "C" fn()>(address) });
    }
    // The stock loader has shown it already.
    boot.environment.show_auxv = false;

    let loader = own_file(c_string(own_path)).with_rebased(true);
    let name = boot.stack.arguments().next().unwrap_or_default();
    let mut start = boot.begin(name, loader, boot.environment.lists);
    exports::_r_debug.start(notify_debugger, arch::own_address());
    boot.introduce_process(rseq_of(&stock));
    start.adopt_program(&program).unwrap_or_else(|error| error.exit());
    Some(boot.run(start))
}

/// Returning 0 makes the stock loader unload this file without a word.
#[unsafe(no_mangle)]
extern "C" fn la_version(_version: u32) -> u32 {
    let start = INITIAL_STACK.load(Relaxed);
    if !start.is_null()
        // SAFETY: the initial stack, which the stock loader has finished changing.
        && let Some(refusal) = take_over(unsafe { InitialStack::new(start) })
    {
        handover::announce(&refusal);
    }
    0
}
