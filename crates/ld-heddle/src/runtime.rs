//! What the language needs where there is no standard library.

use heddle_sys::heap::Heap;
use heddle_sys::memory::{self, page_ceil};
use heddle_sys::process::{self, STDERR};

#[global_allocator]
static HEAP: Heap = Heap;

/// Takes in two calls the faults of the pages that every start uses; see `layout.ld`.
pub fn prefault_own_pages() {
    unsafe extern "C" {
        safe static heddle_early_end: u8;
        safe static __bss_start: u8;
        safe static heddle_early_bss_end: u8;
    }
    memory::prefault_for_reading(crate::arch::own_address()..(&raw const heddle_early_end).addr());
    // The page size is not known yet, but a wrong guess only makes the hint fail.
    memory::prefault_for_writing(
        page_ceil((&raw const __bss_start).addr())..(&raw const heddle_early_bss_end).addr(),
    );
}

struct Stderr;

impl core::fmt::Write for Stderr {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        process::print(STDERR, text.as_bytes());
        Ok(())
    }
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    let _ = core::fmt::write(&mut Stderr, format_args!("ld-heddle: {info}\n"));
    process::exit(127)
}

/// The precompiled `core` and `alloc` name these two. Nothing here unwinds, and a foreign
/// exception passes through.
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() -> i32 {
    const URC_CONTINUE_UNWIND: i32 = 8;
    URC_CONTINUE_UNWIND
}

#[unsafe(no_mangle)]
extern "C" fn _Unwind_Resume() -> ! {
    process::exit(127)
}
