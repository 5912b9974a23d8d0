//! `dl_iterate_phdr`.
//!
//! Callbacks are serialised, because older unwinders keep an unlocked cache in theirs. Nothing
//! else takes that lock: a walk is one more reader, and an unload that meets it is finished later.

use core::cell::UnsafeCell;
use core::ffi::{c_char, c_void};
use core::sync::atomic::Ordering::Acquire;

use heddle_elf::ProgramHeader;
use heddle_sys::sync::RawMutex;

use crate::namespace::{ADDS, BASE, REMOVALS, UNWINDER_SONAME};
use crate::published::{READERS, Reading};
use crate::{address_map, state};

/// `struct dl_phdr_info`.
#[repr(C)]
pub struct PhdrInfo {
    base: usize,
    name: *const c_char,
    headers: *const ProgramHeader,
    header_count: u16,
    adds: usize,
    removals: usize,
    tls_module: usize,
    tls_block: *mut u8,
}

pub type PhdrCallback = unsafe extern "C" fn(*mut PhdrInfo, usize, *mut c_void) -> i32;

/// The lock is recursive. Its state is kept here, not on the stack, because a callback may throw.
struct Walker {
    lock: RawMutex,
    depth: UnsafeCell<usize>,
    reading: UnsafeCell<Option<Reading<'static>>>,
}

// SAFETY: the cells are only touched by the lock's holder.
unsafe impl Sync for Walker {}

static WALKER: Walker =
    Walker { lock: RawMutex::new(), depth: UnsafeCell::new(0), reading: UnsafeCell::new(None) };

/// A signal handler may walk between any two steps of `begin` and `end`, so each leaves the
/// state as such a nested walk can use it.
fn begin() {
    let reading = (!WALKER.lock.is_mine()).then(|| READERS.enter());
    if reading.is_some() {
        WALKER.lock.lock();
    }
    // SAFETY: this thread holds the lock.
    unsafe {
        if reading.is_some() {
            WALKER.reading.get().write(reading);
        } else {
            WALKER.depth.get().write_volatile(*WALKER.depth.get() + 1);
        }
    }
}

fn end() {
    // SAFETY: this thread holds the lock.
    unsafe {
        if let Some(depth) = (*WALKER.depth.get()).checked_sub(1) {
            return WALKER.depth.get().write_volatile(depth);
        }
        let reading = (*WALKER.reading.get()).take();
        WALKER.lock.unlock();
        drop(reading);
    }
    state::reclaim_leftovers();
}

heddle_sys::call_with_cleanup!(fn call_callback, end);

pub(crate) fn is_under_way() -> bool {
    WALKER.lock.is_locked()
}

/// Whether a thread asleep on the futex at `address` waits for this thread's walk to end.
pub(crate) fn is_held_up_by_me(address: usize) -> bool {
    WALKER.lock.is_mine() && WALKER.lock.sleeps_at(address)
}

/// In the child of a `fork`, once all readers are forgotten.
pub(crate) fn after_fork() {
    // SAFETY: this is the only thread.
    unsafe {
        if WALKER.lock.is_mine() {
            (*WALKER.reading.get()).iter_mut().for_each(Reading::renew);
        } else if WALKER.lock.is_locked() {
            WALKER.reading.get().write(None);
            WALKER.depth.get().write(0);
            WALKER.lock.unlock();
        }
    }
}

/// Shows `callback` each object in the namespace of the code at `caller`, until it returns non-zero.
///
/// # Safety
/// `callback` must be safe to call with `data`.
pub unsafe extern "C" fn walk_program_headers(
    callback: PhdrCallback,
    data: *mut c_void,
    caller: usize,
) -> i32 {
    begin();
    // Read first: a walk that reports an unload must not then meet the object.
    let (adds, removals) = (ADDS.load(Acquire), REMOVALS.load(Acquire));
    let caller = address_map::find(caller);
    let namespace = caller.map(|object| object.namespace).or(BASE.get());
    // An unwinder from before `_dl_find_object` must find the frames of every namespace this way.
    let unwinder = caller.filter(|object| object.dynamic.soname == Some(UNWINDER_SONAME));
    let own = namespace.into_iter().flat_map(|namespace| namespace.objects());
    let foreign = unwinder.into_iter().flat_map(|object| object.namespace.foreign_objects());
    let mut results = own.chain(foreign).map(|object| {
        let headers = object.image.program_headers();
        let mut info = PhdrInfo {
            base: object.image.base,
            name: object.map.name,
            headers: headers.as_ptr(),
            header_count: headers.len() as u16,
            adds,
            removals,
            tls_module: object.tls_module().map_or(0, |module| module.get()),
            tls_block: object.tls_block(),
        };
        // SAFETY: the caller's promise.
        unsafe {
            call_callback(
                (&raw mut info) as usize,
                size_of::<PhdrInfo>(),
                data as usize,
                callback as usize,
            ) as i32
        }
    });
    let result = results.find(|&result| result != 0).unwrap_or(0);
    end();
    result
}
