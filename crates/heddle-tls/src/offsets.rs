//! The table that every TLS access by module number reads, without a lock.

use core::sync::atomic::{AtomicI32, Ordering::Relaxed};

use crate::ModuleId;

/// Module numbers start at 1 and stay below this.
pub const MAX_MODULES: usize = 1 << 16;

/// Each module's offset from the thread pointer, or 0 if its blocks are dynamic. The table never
/// moves, and only the pages in use cost memory.
#[repr(transparent)]
pub struct Offsets([AtomicI32; MAX_MODULES]);

impl Offsets {
    #[expect(clippy::new_without_default, reason = "built in a static")]
    pub const fn new() -> Self {
        Self([const { AtomicI32::new(0) }; MAX_MODULES])
    }

    #[inline]
    pub fn get(&self, module: ModuleId) -> Option<isize> {
        Some(self.0[module.get()].load(Relaxed) as isize).filter(|&offset| offset != 0)
    }

    pub(crate) fn set(&self, module: ModuleId, offset: Option<isize>) {
        self.0[module.get()].store(offset.unwrap_or(0) as i32, Relaxed);
    }
}
