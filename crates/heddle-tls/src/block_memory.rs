//! Where blocks outside static space and their tables come from: the heap, or else one range of
//! addresses that holds nothing else, for a tool that has to scan them.

use alloc::alloc::{Layout, alloc_zeroed, dealloc};
use core::ops::Range;
use core::ptr::null_mut;

use heddle_sys::memory::{Backing, Mapping, Protection, READ_WRITE, page_size};
use heddle_sys::once::Once;
use heddle_sys::sync::Mutex;

use crate::{Side, Space};

const REGION_SIZE: usize = 64 << 30;

/// Only the pages of live blocks are accessible.
struct Region {
    mapping: Mapping,
    /// Counts in pages.
    space: Space,
}

/// Only locked under the list's lock, so a `fork` never finds it held.
static REGION: Once<Mutex<Region>> = Once::new();

/// Puts all later blocks within the range returned. Call it once.
pub fn confine_blocks() -> Option<Range<usize>> {
    let mapping = Mapping::new(REGION_SIZE, Protection::empty(), Backing::Zeroes).ok()?;
    let (range, mut space) = (mapping.range(), Space::new(Side::Above, 0));
    space.freeze(REGION_SIZE / page_size(), range.start / page_size());
    REGION.set(Mutex::new(Region { mapping, space }));
    Some(range)
}

impl Region {
    fn clear(&mut self, pages: &Range<usize>, protection: Protection) -> Option<*mut u8> {
        let base = self.mapping.range().start;
        let [start, end] = [pages.start, pages.end].map(|page| base + page * page_size());
        self.mapping.replace(start..end, protection, Backing::Zeroes, false).ok()?;
        Some(start as *mut u8)
    }

    fn allocate(&mut self, layout: Layout) -> Option<*mut u8> {
        let [count, alignment] = [layout.size(), layout.align()].map(|n| n.div_ceil(page_size()));
        let pages = self.space.allocate(count, alignment, 0)?;
        let block = self.clear(&pages, READ_WRITE);
        if block.is_none() {
            self.space.release(pages);
        }
        block
    }

    /// `None` if the block lies elsewhere.
    fn free(&mut self, block: *mut u8, layout: Layout) -> Option<()> {
        let range = Some(self.mapping.range()).filter(|range| range.contains(&block.addr()))?;
        let first = (block.addr() - range.start) / page_size();
        let pages = first..first + layout.size().div_ceil(page_size());
        self.clear(&pages, Protection::empty());
        self.space.release(pages);
        Some(())
    }
}

/// Zeroes, or null.
///
/// # Safety
/// The layout's size must not be 0.
pub(crate) unsafe fn allocate(layout: Layout) -> *mut u8 {
    match REGION.get() {
        Some(region) => region.lock().allocate(layout).unwrap_or(null_mut()),
        // SAFETY: the caller's promise.
        None => unsafe { alloc_zeroed(layout) },
    }
}

/// # Safety
/// `block` must be from [`allocate`] with this layout, and must not be used again.
pub(crate) unsafe fn free(block: *mut u8, layout: Layout) {
    let in_region = |region: &Mutex<Region>| region.lock().free(block, layout);
    if REGION.get().and_then(in_region).is_none() {
        // SAFETY: the caller's promise.
        unsafe { dealloc(block, layout) };
    }
}
