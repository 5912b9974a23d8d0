//! Thread attributes whose stack size includes static TLS.
//!
//! The addition is kept inside the attribute, so it also reaches the threads that libc starts by
//! itself from a copy of one.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use heddle_link::Object;
use heddle_sys::Errno;
use heddle_sys::memory::page_size;

use crate::arch::{ATTRIBUTES_SIZE, PTHREAD_STACK_MIN};
use crate::host::libc::{self, function_in, libc_function};
use crate::host::static_tls::SHAPE;

const EINVAL: c_int = Errno::INVAL.raw_os_error();

/// Tells libc to put the thread, TCB and all, on the stack at `stack_top`.
const USES_STACK_ADDRESS: c_int = 8;

/// How much of the default stack size is not the program's.
static DEFAULT_ADDITION: AtomicUsize = AtomicUsize::new(0);

/// `pthread_attr_t`, as every supported release lays it out.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Attributes {
    scheduling: [c_int; 2],
    flags: c_int,
    guard_size: usize,
    /// A caller's stack, which libc ignores without its flag.
    pub stack_top: usize,
    /// 0 for the default.
    stack_size: usize,
    extension: *mut c_void,
    /// libc does not use this word. It holds how much of the size is not the program's.
    addition: usize,
    rest: [u8; ATTRIBUTES_SIZE - 56],
}

impl Attributes {
    /// # Safety
    /// `libc` must have been started.
    unsafe fn defaults_of(libc: &Object) -> Option<Self> {
        let mut attributes = core::mem::MaybeUninit::uninit();
        // SAFETY: the function's type; it fills the structure if it succeeds.
        unsafe {
            let get: unsafe extern "C" fn(*mut Self) -> c_int =
                function_in(libc, "pthread_getattr_default_np");
            (get(attributes.as_mut_ptr()) == 0).then(|| attributes.assume_init())
        }
    }

    /// The size that the program set, or the default.
    pub fn requested_size(&self) -> usize {
        if self.stack_size != 0 {
            return self.stack_size - self.addition;
        }
        let mut default = 0;
        // SAFETY: the function's type; it supplies the default.
        unsafe {
            libc_function!(pthread_attr_getstacksize: fn(&Self, &mut usize) -> c_int)(
                self,
                &mut default,
            )
        };
        default.saturating_sub(DEFAULT_ADDITION.load(Relaxed))
    }

    /// Whether it comes from `pthread_getattr_np`, and so describes libc's whole block.
    fn describes_thread(&self) -> bool {
        self.flags & USES_STACK_ADDRESS != 0
    }

    /// False if the size is too large for any stack.
    fn request(&mut self, size: usize) -> bool {
        let rounded = size.checked_next_multiple_of(page_size());
        let Some(total) =
            rounded.and_then(|rounded| rounded.checked_add(SHAPE.sizes().stack_addition))
        else {
            return false;
        };
        (self.stack_size, self.addition) = (total, total - size);
        self.flags &= !USES_STACK_ADDRESS;
        true
    }

    /// The same size, explicitly, on a stack of libc's.
    pub fn without_stack_address(mut self) -> Self {
        self.request(self.requested_size().max(PTHREAD_STACK_MIN));
        self
    }

    /// Whether its size was set before the reserve shrank.
    pub fn is_outdated(&self) -> bool {
        self.addition >= SHAPE.sizes().stack_addition + page_size()
    }

    /// Notes that the top of a thread's block is its static TLS.
    pub fn report_addition(&mut self, addition: usize) {
        self.addition = addition.min(self.stack_size);
    }

    /// Describes the stack on which a thread really runs.
    pub fn report_stack(&mut self, top: usize, size: usize) {
        (self.stack_top, self.stack_size, self.guard_size) = (top, size, 0);
    }
}

/// Adds static TLS to the default that libc has just taken from `RLIMIT_STACK`.
///
/// # Safety
/// `libc` must have run its early initialisation and nothing more.
pub(crate) unsafe fn enlarge_default_stack(libc: &Object) {
    use heddle_sys::process::{Resource, limit};
    const IF_UNLIMITED: usize = 2 << 20;
    // SAFETY: the caller's promise, and the function's type. The defaults own no memory yet.
    unsafe {
        let Some(mut defaults) = Attributes::defaults_of(libc) else {
            return;
        };
        // libc raises a default that its TLS would not fit in, which hides the limit.
        let was_raised = defaults.stack_size <= SHAPE.size() + 2 * page_size();
        let size = if was_raised {
            limit(Resource::Stack).unwrap_or(IF_UNLIMITED)
        } else {
            defaults.stack_size
        };
        if defaults.request(size.max(PTHREAD_STACK_MIN).next_multiple_of(page_size())) {
            function_in::<unsafe extern "C" fn(&Attributes) -> c_int>(
                libc,
                "pthread_setattr_default_np",
            )(&defaults);
            if !libc.is_start_up && DEFAULT_ADDITION.load(Relaxed) != 0 {
                return;
            }
            DEFAULT_ADDITION.store(defaults.addition, Relaxed);
        }
    }
}

/// Sets the default size again, after the reserve has shrunk.
pub(super) fn renew_default_stack() {
    // SAFETY: the primary libc has started, and the function's type.
    unsafe {
        if let Some(mut defaults) = libc::primary().and_then(|libc| Attributes::defaults_of(&libc))
        {
            set_default(&defaults);
            libc_function!(pthread_attr_destroy: fn(&mut Attributes) -> c_int)(&mut defaults);
        }
    }
}

pub(super) extern "C" fn set_stack_size(attributes: &mut Attributes, size: usize) -> c_int {
    if size >= PTHREAD_STACK_MIN && attributes.request(size) { 0 } else { EINVAL }
}

pub(super) extern "C" fn get_stack_size(attributes: &Attributes, size: &mut usize) -> c_int {
    *size = attributes.requested_size();
    0
}

pub(super) extern "C" fn set_stack(
    attributes: &mut Attributes,
    start: usize,
    size: usize,
) -> c_int {
    let result = set_stack_size(attributes, size);
    if result == 0 {
        attributes.stack_top = start.wrapping_add(size);
    }
    result
}

pub(super) extern "C" fn get_stack(
    attributes: &Attributes,
    start: &mut usize,
    size: &mut usize,
) -> c_int {
    // TSan checks that a thread's range takes in its TLS.
    *size =
        attributes.stack_size - if attributes.describes_thread() { 0 } else { attributes.addition };
    *start = attributes.stack_top.wrapping_sub(*size);
    0
}

/// With `pthread_attr_getstacksize`, it gives the part of a thread's block that is really stack.
pub(super) extern "C" fn get_stack_top(attributes: &Attributes, top: &mut usize) -> c_int {
    *top =
        attributes.stack_top - if attributes.describes_thread() { attributes.addition } else { 0 };
    0
}

pub(super) extern "C" fn set_stack_top(attributes: &mut Attributes, top: usize) -> c_int {
    if attributes.describes_thread() {
        *attributes = attributes.without_stack_address();
    }
    attributes.stack_top = top;
    0
}

pub(super) extern "C" fn set_default(attributes: &Attributes) -> c_int {
    if attributes.stack_top != 0 {
        return EINVAL;
    }
    // libc would keep the old size with the new attribute's note of the addition.
    let attributes = attributes.without_stack_address();
    // SAFETY: the function's type.
    let result = unsafe {
        libc_function!(pthread_setattr_default_np: fn(&Attributes) -> c_int)(&attributes)
    };
    if result == 0 {
        DEFAULT_ADDITION.store(attributes.addition, Relaxed);
    }
    result
}

/// Its callers pass the result to `pthread_attr_setstacksize`, which adds static TLS itself.
pub(super) extern "C" fn minimum_stack() -> usize {
    page_size() + PTHREAD_STACK_MIN
}
