//! The rendezvous through which debuggers follow loading (`struct r_debug_extended`).

use alloc::boxed::Box;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI32, AtomicPtr, AtomicUsize};

use crate::published::AtomicRef;
use crate::{Object, Ref};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activity {
    Consistent = 0,
    Adding = 1,
    Deleting = 2,
}

/// One for each namespace id. They are never freed, since a debugger may be following the chain.
#[repr(C)]
#[derive(Default)]
pub struct Rendezvous {
    version: AtomicI32,
    first: AtomicRef<Object>,
    breakpoint: AtomicUsize,
    activity: AtomicI32,
    loader_base: AtomicUsize,
    next: AtomicPtr<Rendezvous>,
}

impl Rendezvous {
    pub const fn new() -> Self {
        Self {
            version: AtomicI32::new(0),
            first: AtomicRef::new(),
            breakpoint: AtomicUsize::new(0),
            activity: AtomicI32::new(0),
            loader_base: AtomicUsize::new(0),
            next: AtomicPtr::new(core::ptr::null_mut()),
        }
    }

    /// Makes this the base namespace's. Debuggers stop at `breakpoint`.
    pub fn start(&self, breakpoint: extern "C" fn(), loader_base: usize) {
        self.breakpoint.store(breakpoint as usize, Relaxed);
        self.loader_base.store(loader_base, Relaxed);
        self.version.store(1, Release);
    }

    /// Adds one after this, the last. `base` learns that there is now a chain.
    pub(crate) fn append(&self, base: &Self) -> &'static Self {
        let new: &'static Self = Box::leak(Box::default());
        new.breakpoint.store(self.breakpoint.load(Relaxed), Relaxed);
        new.loader_base.store(self.loader_base.load(Relaxed), Relaxed);
        new.version.store(2, Relaxed);
        self.next.store(core::ptr::from_ref(new).cast_mut(), Release);
        base.version.store(2, Release);
        new
    }

    /// This one and those after it.
    pub(crate) fn onwards(&'static self) -> impl Iterator<Item = &'static Self> {
        // SAFETY: null, or one that `append` has leaked.
        core::iter::successors(Some(self), |this| unsafe { this.next.load(Acquire).as_ref() })
    }

    /// The namespace's chain, in the order of loading.
    pub(crate) fn objects(&self) -> impl Iterator<Item = Ref<Object>> + use<> {
        core::iter::successors(self.first(), |object| object.next())
    }

    /// The head of the namespace's chain.
    pub(crate) fn first(&self) -> Option<Ref<Object>> {
        self.first.get()
    }

    pub(crate) fn set_first(&self, object: Option<Ref<Object>>) {
        self.first.set(object);
    }

    pub(crate) fn announce(&self, activity: Activity) {
        self.activity.store(activity as i32, Release);
        // SAFETY: zero, or the function given to `start`.
        if let Some(breakpoint) = unsafe {
            core::mem::transmute::<usize, Option<extern "C" fn()>>(self.breakpoint.load(Relaxed))
        } {
            breakpoint();
        }
    }
}
