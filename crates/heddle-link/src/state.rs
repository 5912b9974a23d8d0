//! The linker's one lock, and what it guards.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use heddle_sys::sync::{Mutex, MutexGuard, RawMutex};
use heddle_sys::{heap, thread};
use heddle_tls::arch::TLS;

use crate::namespace::Namespaces;
use crate::published::Garbage;
use crate::search::Paths;
use crate::settings::host;
use crate::start::Resident;
use crate::turns::Turns;
use crate::{Error, Object, Ref, Result, walk};

/// How often a `dlclose` gives way to lookups in flight before it leaves the unmapping for later.
const YIELDS_FOR_READERS: usize = 200;

pub(crate) struct State {
    pub namespaces: Namespaces,
    pub paths: Paths,
    pub turns: Turns,
    pub garbage: Garbage,
    /// The loader's own file, of which each namespace gets an object.
    pub loader: Option<Resident>,
    /// Objects that may have lost their last user.
    pub suspects: Vec<Ref<Object>>,
    /// Unloads whose destructors have run, and whose objects libc still needs.
    pub finalised: Vec<Vec<Ref<Object>>>,
    /// Every object, so that `dlclose` can tell a stale handle.
    pub handles: hashbrown::HashTable<Ref<Object>>,
    counter: usize,
}

// SAFETY: the reference counts inside are only touched under the lock.
unsafe impl Send for State {}

pub(crate) type Guard = MutexGuard<'static, State>;

pub(crate) static STATE: Mutex<State> = Mutex::new(State {
    namespaces: Namespaces::new(),
    paths: Paths::new(),
    turns: Turns::new(),
    garbage: Garbage::new(),
    loader: None,
    suspects: Vec::new(),
    finalised: Vec::new(),
    handles: hashbrown::HashTable::new(),
    counter: 0,
});

static HAS_GARBAGE: AtomicBool = AtomicBool::new(false);

/// All of the loader's data locks, in the order in which they nest.
pub(crate) fn locks() -> [&'static RawMutex; 3] {
    [STATE.raw(), TLS.lock(), heap::lock()]
}

/// Whether a signal handler has interrupted this thread inside the loader.
pub(crate) fn is_interrupted() -> bool {
    locks().iter().any(|lock| lock.is_mine())
}

/// Takes the lock for a call by the program.
pub(crate) fn enter() -> Result<Guard> {
    if is_interrupted() {
        return Err(Error::new(
            "",
            "the loader cannot be called from a signal handler that interrupted it",
        ));
    }
    Ok(STATE.lock())
}

/// Takes the lock for work that can as well be left undone.
pub(crate) fn try_enter() -> Option<Guard> {
    if is_interrupted() { None } else { STATE.try_lock() }
}

/// Finishes unloads that met a reader.
pub(crate) fn reclaim_leftovers() {
    if HAS_GARBAGE.load(Relaxed)
        && let Some(mut state) = try_enter()
    {
        state.reclaim();
    }
}

pub(crate) fn hash_of_handle(handle: *mut Object) -> u64 {
    crate::index::spread(handle as u64 >> 4)
}

impl State {
    /// A number that has not been used before, and is larger than those that have.
    pub fn next_number(&mut self) -> usize {
        self.counter += 1;
        self.counter
    }

    pub fn reclaim(&mut self) {
        self.garbage.free_what_is_safe(|| !host().is_reading_objects());
        HAS_GARBAGE.store(!self.garbage.is_empty(), Relaxed);
    }

    /// Lookups are short, so they are worth a moment. A walk is not waited for.
    pub fn reclaim_patiently(&mut self) {
        for _ in 0..YIELDS_FOR_READERS {
            self.reclaim();
            if self.garbage.is_empty() || walk::is_under_way() {
                break;
            }
            thread::yield_now();
        }
    }
}
