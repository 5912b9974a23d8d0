//! Giving the child of a `fork` a consistent loader. The host has libc call these around it.
//!
//! No data lock is held while foreign code runs, so waiting for all of them here always ends.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use heddle_sys::thread::ThreadId;

use crate::object::Phase;
use crate::published::READERS;
use crate::state::{self, STATE};
use crate::turns::{self, Claim};
use crate::walk;

/// The thread that holds the locks for a `fork`. One that forks in a signal handler, having
/// interrupted the loader, cannot take them.
static FORKING: AtomicUsize = AtomicUsize::new(0);

/// Runs `fork` between other threads' constructors and destructors, as far as they let it. Those
/// take libc's lock on the exit handlers, which the child would inherit and `fork` does not reset.
pub fn in_turn<R>(fork: impl FnOnce() -> R) -> R {
    if state::is_interrupted() {
        return fork();
    }
    let state = &mut STATE.lock();
    state.turns.claim(Claim::Call);
    turns::take_turn(state);
    let result = state.unlocked(fork);
    turns::end_call(state);
    result
}

pub fn prepare() {
    if !state::is_interrupted() {
        state::locks().iter().for_each(|lock| lock.lock());
        FORKING.store(ThreadId::current().get(), Relaxed);
    }
}

/// Whether `prepare` had taken the locks.
fn unlock() -> bool {
    let is_holder =
        FORKING.compare_exchange(ThreadId::current().get(), 0, Relaxed, Relaxed).is_ok();
    if is_holder {
        // SAFETY: `prepare` took them on this thread.
        state::locks().iter().rev().for_each(|lock| unsafe { lock.unlock() });
    }
    is_holder
}

pub fn resume_parent() {
    unlock();
}

pub fn resume_child() {
    READERS.forget_all();
    walk::after_fork();
    if !unlock() {
        return;
    }
    let state = &mut *STATE.lock();
    turns::forget_other_threads(state);
    if crate::audit::is_active() {
        // A thread that vanished in an audit hook will never finish its batch.
        for object in state.namespaces.iter().flat_map(|namespace| namespace.objects()) {
            if object.phase() == Phase::Mapped
                && object.books(state).worker != Some(ThreadId::current())
            {
                object.namespace.unlist(state, object);
            }
        }
    }
}
