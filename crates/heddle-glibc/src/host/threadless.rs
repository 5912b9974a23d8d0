//! TCBs that the loader maps itself: the main thread's, and those of `_rtld_allocate_tls`.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use heddle_sys::memory::{Mapping, READ_WRITE, forbid_huge_pages, page_ceil, page_floor};
use heddle_tls::arch::{Native, TLS};
use heddle_tls::{Abi, Side, Tcb};

use super::libc::libc_function;
use super::static_tls::SHAPE;
use super::thread_state::ThreadState;
use super::{CONTRACT, PROCESS, tcbs};
use crate::stand_ins;
use crate::thread::Thread;

/// A listed TCB of at least `size` bytes, with the variables of `source` or else initial ones.
pub(super) fn allocate(size: usize, source: Option<Tcb>) -> Option<Tcb> {
    let (geometry, capacity) = (SHAPE.geometry, SHAPE.sizes().capacity);
    let size = Some(size.max(SHAPE.descriptor_size)).filter(|&size| size < 1 << 40)?;
    let (below, above) = match Native::SIDE {
        Side::Below => (capacity, size),
        Side::Above => (size, capacity),
    };
    let start_phase = page_floor(geometry.phase.wrapping_sub(below));
    let offset = geometry.phase.wrapping_sub(start_phase);
    let mapping =
        Mapping::aligned(page_ceil(offset + above), geometry.alignment, start_phase, READ_WRITE)
            .ok()?;
    forbid_huge_pages(mapping.range());
    let tcb = Tcb(NonNull::new((mapping.range().start + offset) as *mut u8)?);
    // SAFETY: new zeroes in the frozen shape, which stay mapped until `free`.
    unsafe {
        source.map_or_else(|| TLS.add_tcb(tcb), |source| TLS.add_tcb_as_copy(tcb, source)).ok()?;
        ThreadState::of(tcb).note_shape();
        let range = mapping.leak();
        ThreadState::of(tcb).own_mapping.set([range.start, range.end]);
    }
    if stand_ins::future_memory_is_locked() {
        TLS.unlock_unused_reserve(Some(tcb));
    }
    Some(tcb)
}

/// libc points these at the locale's tables when it starts a thread, and nowhere else.
unsafe fn copy_ctype_tables(to: Tcb) {
    // SAFETY: the functions' types; each returns a variable in static TLS.
    unsafe {
        let locators = [
            libc_function!(__ctype_b_loc: fn() -> *mut usize),
            libc_function!(__ctype_tolower_loc: fn() -> *mut usize),
            libc_function!(__ctype_toupper_loc: fn() -> *mut usize),
        ];
        for variable in locators.map(|locate| locate()) {
            let offset = variable.addr().wrapping_sub(Tcb::current().at(0).addr());
            to.at(offset.cast_signed()).cast::<usize>().write(*variable);
        }
    }
}

/// `_rtld_allocate_tls`.
///
/// # Safety
/// `old` must be an earlier result that no other thread is using.
pub unsafe fn create(old: Option<Tcb>, size: usize, alignment: usize) -> Option<Tcb> {
    let geometry = SHAPE.geometry;
    if alignment != 0
        && !(alignment.is_power_of_two()
            && alignment <= geometry.alignment
            && geometry.phase.is_multiple_of(alignment))
    {
        return None;
    }
    let layout = &CONTRACT.get()?.layout;
    let tcb = allocate(size, old)?;
    // SAFETY: the new TCB is nobody's yet, and the caller's promise covers the old.
    unsafe {
        let host = Thread::at(layout, Tcb::current().at(0));
        Thread::at(layout, tcb.at(0))
            .set_up_threadless(&host, PROCESS.exports.rseq_offset.load(Relaxed));
        match old {
            Some(old) => free(old),
            None => copy_ctype_tables(tcb),
        }
    }
    Some(tcb)
}

/// `_rtld_free_tls`.
///
/// # Safety
/// `tcb` must be a result of [`create`] that will not be used again.
pub unsafe fn free(tcb: Tcb) {
    // SAFETY: the caller's promise; `allocate` noted the mapping.
    unsafe {
        let [start, end] = ThreadState::of(tcb).own_mapping.get();
        tcbs::release(tcb);
        drop(Mapping::adopt(start..end));
    }
}
