//! TLS variant I. No access routine calls anything or touches a vector register.

use core::arch::naked_asm;

use super::{MODULE_SHIFT, OFFSETS};
use crate::{Abi, Side};

pub struct Native;

impl Abi for Native {
    const SIDE: Side = Side::Above;
    const HEADER_SIZE: usize = 16;
    const TABLE_OFFSET: isize = 0;
}

/// The body of `__tls_get_addr`, which the loader binary exports.
#[macro_export]
macro_rules! tls_get_addr {
    () => {
        core::arch::naked_asm!(
            ".p2align 6",
            ".cfi_startproc",
            "bti c",
            "ldp x1, x2, [x0]",
            "adrp x3, {offsets}",
            "add x3, x3, :lo12:{offsets}",
            "ldrsw x3, [x3, x1, lsl 2]",
            "mrs x0, tpidr_el0",
            "cbz x3, 2f",
            "add x0, x0, x2",
            "add x0, x0, x3",
            "ret",
            "2:",
            "ldr x0, [x0]",
            "add x0, x0, x1, lsl 4",
            "ldr x0, [x0]",
            "add x0, x0, x2",
            "ret",
            ".cfi_endproc",
            offsets = sym $crate::arch::OFFSETS,
        )
    };
}

// Each descriptor routine takes the descriptor in x0, returns an offset from the thread pointer
// in x0, and must keep every other register.

#[unsafe(naked)]
pub(super) unsafe extern "C" fn static_descriptor() {
    naked_asm!(".p2align 4", ".cfi_startproc", "bti c", "ldr x0, [x0, 8]", "ret", ".cfi_endproc")
}

#[unsafe(naked)]
pub(super) unsafe extern "C" fn undefined_descriptor() {
    naked_asm!(
        ".cfi_startproc",
        "bti c",
        "str x1, [sp, -16]!",
        ".cfi_adjust_cfa_offset 16",
        "ldr x0, [x0, 8]",
        "mrs x1, tpidr_el0",
        "sub x0, x0, x1",
        "ldr x1, [sp], 16",
        ".cfi_adjust_cfa_offset -16",
        "ret",
        ".cfi_endproc"
    )
}

/// Checks the offsets too, since a module can become static after its descriptors are written.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn dynamic_descriptor() {
    naked_asm!(
        ".cfi_startproc",
        "bti c",
        "stp x1, x2, [sp, -16]!",
        ".cfi_adjust_cfa_offset 16",
        "ldr x0, [x0, 8]",
        "lsr x1, x0, {shift}",
        "sbfx x0, x0, 0, {shift}",
        "adrp x2, {offsets}",
        "add x2, x2, :lo12:{offsets}",
        "ldrsw x2, [x2, x1, lsl 2]",
        "cbnz x2, 2f",
        "mrs x2, tpidr_el0",
        "sub x0, x0, x2",
        "ldr x2, [x2]",
        "add x2, x2, x1, lsl 4",
        "ldr x2, [x2]",
        "2:",
        "add x0, x0, x2",
        "ldp x1, x2, [sp], 16",
        ".cfi_adjust_cfa_offset -16",
        "ret",
        ".cfi_endproc",
        shift = const MODULE_SHIFT,
        offsets = sym OFFSETS,
    )
}
