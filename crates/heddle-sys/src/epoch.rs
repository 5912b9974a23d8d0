//! Grace periods: when no lock-free reader can still see something that was unpublished.
//!
//! Readers count themselves on one of two sides. The writer flips the side for new readers
//! whenever the other has drained, so two flips prove that every earlier reader has left.
//! Nobody waits: a reader is one atomic step in and one out, safe in a signal handler.

use crate::const_unless_loom;
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::thread::ThreadId;

/// Threads are spread over cache lines, so that readers scale.
const STRIPES: usize = if cfg!(loom) { 1 } else { 32 };

/// A count's high half says how often a `fork` has cleared it. Sharing the word keeps a reader
/// from leaving a count that it is not in, wherever a signal handler that forks interrupts it.
const GENERATION: usize = 1 << 32;

#[repr(align(64))]
struct Stripe([AtomicUsize; 2]);

impl Stripe {
    const_unless_loom! {
        fn new() -> Self {
            Self([AtomicUsize::new(0), AtomicUsize::new(0)])
        }
    }
}

pub struct Readers {
    epoch: AtomicUsize,
    stripes: [Stripe; STRIPES],
}

/// The moment at which something was unpublished.
#[derive(Clone, Copy)]
pub struct Epoch(usize);

/// Keeps alive whatever is read while it exists.
pub struct Reading<'a> {
    count: &'a AtomicUsize,
    generation: usize,
}

impl Readers {
    const_unless_loom! {
        #[expect(clippy::new_without_default, reason = "built in a static")]
        pub fn new() -> Self {
            Self {
                epoch: AtomicUsize::new(0),
                #[cfg(not(loom))]
                stripes: [const { Stripe::new() }; STRIPES],
                #[cfg(loom)]
                stripes: [Stripe::new()],
            }
        }
    }

    #[inline]
    pub fn enter(&self) -> Reading<'_> {
        let stripe = (ThreadId::current().get() >> 12).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 59;
        let count = &self.stripes[stripe % STRIPES].0[self.epoch.load(Relaxed) % 2];
        let generation = count.fetch_add(1, Acquire) / GENERATION;
        Reading { count, generation }
    }

    /// For the one writer, after it has unpublished something.
    pub fn now(&self) -> Epoch {
        Epoch(self.epoch.load(Relaxed))
    }

    /// For the one writer: whether all who were reading at `since` have left.
    pub fn have_left(&self, since: Epoch) -> bool {
        loop {
            let epoch = self.epoch.load(Relaxed);
            if epoch >= since.0 + 2 {
                return true;
            }
            // Reading by an addition orders this against each reader's own: either it is counted
            // here, or it sees all that was unpublished before.
            let idle_side = (epoch + 1) % 2;
            if self
                .stripes
                .iter()
                .any(|stripe| stripe.0[idle_side].fetch_add(0, AcqRel) % GENERATION != 0)
            {
                return false;
            }
            self.epoch.store(epoch + 1, Relaxed);
        }
    }

    /// Forgets all readers, in the child of a `fork`.
    pub fn forget_all(&self) {
        for count in self.stripes.iter().flat_map(|stripe| &stripe.0) {
            let next = (count.load(Relaxed) | (GENERATION - 1)).wrapping_add(1);
            count.store(next, Relaxed);
        }
    }
}

impl Reading<'_> {
    /// Counts this reader again after [`Readers::forget_all`].
    pub fn renew(&mut self) {
        self.generation = self.count.fetch_add(1, Acquire) / GENERATION;
    }
}

impl Drop for Reading<'_> {
    #[inline]
    fn drop(&mut self) {
        let _ = self.count.fetch_update(Release, Relaxed, |count| {
            (count / GENERATION == self.generation).then(|| count - 1)
        });
    }
}
