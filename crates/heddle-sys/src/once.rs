//! Values that are set once and then read without a lock.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU8, Ordering};

const EMPTY: u8 = 0;
const WRITING: u8 = 1;
const FULL: u8 = 2;

/// Like `OnceLock`, but nobody ever waits, so it is safe in signal handlers and after `fork`.
pub struct Once<T> {
    state: AtomicU8,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: the value is written by one thread before `FULL` is released, and only shared after.
unsafe impl<T: Send + Sync> Sync for Once<T> {}

impl<T> Once<T> {
    pub const fn new() -> Self {
        Self { state: AtomicU8::new(EMPTY), value: UnsafeCell::new(MaybeUninit::uninit()) }
    }

    #[inline]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: `FULL` means written, and it never changes again.
        (self.state.load(Ordering::Acquire) == FULL)
            .then(|| unsafe { (*self.value.get()).assume_init_ref() })
    }

    /// Stores `value`, unless another was or is being stored.
    pub fn set(&self, value: T) {
        let claim =
            self.state.compare_exchange(EMPTY, WRITING, Ordering::Acquire, Ordering::Relaxed);
        if claim.is_ok() {
            // SAFETY: the exchange made this the only writer, and readers wait for `FULL`.
            unsafe { (*self.value.get()).write(value) };
            self.state.store(FULL, Ordering::Release);
        }
    }
}

impl<T> Default for Once<T> {
    fn default() -> Self {
        Self::new()
    }
}

/// For values that start-up sets before anything reads them.
impl<T> core::ops::Deref for Once<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.get().expect("set during start-up")
    }
}

impl<T> Drop for Once<T> {
    fn drop(&mut self) {
        if *self.state.get_mut() == FULL {
            // SAFETY: `FULL` means written.
            unsafe { self.value.get_mut().assume_init_drop() };
        }
    }
}
