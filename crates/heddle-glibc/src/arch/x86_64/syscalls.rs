//! The system calls that register a thread's data with the kernel. rustix has no stable form of them.

use core::arch::asm;

const SET_TID_ADDRESS: usize = 218;
const SET_ROBUST_LIST: usize = 273;
const RSEQ: usize = 334;
/// The word that precedes every abort handler in code built for glibc.
const RSEQ_SIGNATURE: usize = 0x5305_3053;

/// The kernel keeps `address` and writes through it later, so it must outlive the thread.
unsafe fn register(number: usize, address: *mut u8, size: usize, signature: usize) -> isize {
    let result;
    // SAFETY: the caller's promise; `syscall` changes only the registers named.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") address,
            in("rsi") size,
            in("rdx") 0usize,
            in("r10") signature,
            lateout("rcx") _,
            lateout("r11") _,
            options(nostack),
        );
    }
    result
}

/// Returns the thread's id.
pub(crate) unsafe fn set_tid_address(word: *mut u8) -> i32 {
    // SAFETY: the caller keeps the word alive.
    unsafe { register(SET_TID_ADDRESS, word, 0, 0) as i32 }
}

/// A failure is ignored, as libc ignores it for its own threads.
pub(crate) unsafe fn set_robust_list(head: *mut u8, size: usize) {
    // SAFETY: the caller keeps the list alive.
    unsafe { register(SET_ROBUST_LIST, head, size, 0) };
}

/// Returns whether the kernel accepted the area.
pub(crate) unsafe fn register_rseq(area: *mut u8, size: usize) -> bool {
    // SAFETY: the caller keeps the area alive.
    unsafe { register(RSEQ, area, size, RSEQ_SIGNATURE) == 0 }
}
