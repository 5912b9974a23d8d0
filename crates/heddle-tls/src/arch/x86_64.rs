//! TLS variant II. No access routine calls anything or touches a vector register.

use core::arch::naked_asm;

use super::{MODULE_SHIFT, OFFSETS};
use crate::{Abi, Side};

pub struct Native;

impl Abi for Native {
    const SIDE: Side = Side::Below;
    const HEADER_SIZE: usize = 0;
    const TABLE_OFFSET: isize = 8;
}

/// The body of `__tls_get_addr`, which the loader binary exports. It is assembly because some
/// compilers call it with a misaligned stack.
#[macro_export]
macro_rules! tls_get_addr {
    () => {
        core::arch::naked_asm!(
            ".p2align 6",
            ".cfi_startproc",
            "mov rcx, [rdi]",
            "lea rax, [rip + {offsets}]",
            "movsxd rax, dword ptr [rax + rcx * 4]",
            "test eax, eax",
            "jz 2f",
            "add rax, [rdi + 8]",
            "add rax, fs:0",
            "ret",
            "2:",
            "shl rcx, 4",
            "add rcx, fs:8",
            "mov rax, [rcx]",
            "add rax, [rdi + 8]",
            "ret",
            ".cfi_endproc",
            offsets = sym $crate::arch::OFFSETS,
        )
    };
}

// Each descriptor routine takes the descriptor in rax, returns an offset from the thread pointer
// in rax, and must keep every other register.

#[unsafe(naked)]
pub(super) unsafe extern "C" fn static_descriptor() {
    naked_asm!(".p2align 4", ".cfi_startproc", "mov rax, [rax + 8]", "ret", ".cfi_endproc")
}

#[unsafe(naked)]
pub(super) unsafe extern "C" fn undefined_descriptor() {
    naked_asm!(".cfi_startproc", "mov rax, [rax + 8]", "sub rax, fs:0", "ret", ".cfi_endproc")
}

/// Checks the offsets too, since a module can become static after its descriptors are written.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn dynamic_descriptor() {
    naked_asm!(
        ".cfi_startproc",
        "push rcx",
        ".cfi_adjust_cfa_offset 8",
        "push rdx",
        ".cfi_adjust_cfa_offset 8",
        "mov rax, [rax + 8]",
        "mov rcx, rax",
        "shr rcx, {shift}",
        "shl rax, 64 - {shift}",
        "sar rax, 64 - {shift}",
        "lea rdx, [rip + {offsets}]",
        "movsxd rdx, dword ptr [rdx + rcx * 4]",
        "test edx, edx",
        "jnz 2f",
        "shl rcx, 4",
        "add rcx, fs:8",
        "mov rdx, [rcx]",
        "sub rdx, fs:0",
        "2:",
        "add rax, rdx",
        "pop rdx",
        ".cfi_adjust_cfa_offset -8",
        "pop rcx",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_endproc",
        shift = const MODULE_SHIFT,
        offsets = sym OFFSETS,
    )
}
