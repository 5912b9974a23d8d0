mod branch_targets;
mod lazy;
mod traced_plt;

use core::ffi::CStr;

pub use self::branch_targets::enable_branch_targets;
pub(crate) use self::branch_targets::{check_processor, protect_code};
pub(crate) use self::lazy::{can_bind_lazily, keeping_vectors, lazy_stub};
pub(crate) use self::traced_plt::{OLDEST_AUDIT_VERSION, PLT_ENTER, PLT_EXIT, traced_stub};

/// Larger than on x86-64, because the machine has dynamic tags of its own.
pub(crate) const LINK_MAP_SIZE: usize = 1232;

pub(crate) const MULTIARCH_PROBE: &CStr = c"/usr/lib/aarch64-linux-gnu";
pub(crate) const MULTIARCH_DIRECTORIES: [&str; 4] =
    ["/lib/aarch64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/lib", "/usr/lib"];
