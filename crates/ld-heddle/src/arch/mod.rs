//! The entry point, and what the processor means for loading.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

/// Where the loader's own file header is mapped.
pub fn own_address() -> usize {
    unsafe extern "C" {
        safe static __ehdr_start: u8;
    }
    (&raw const __ehdr_start).addr()
}
