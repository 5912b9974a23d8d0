//! A module's initial data, and writing it without making untouched pages resident.

use heddle_sys::memory::{self, page_ceil, page_floor, page_size};

/// Below this, checking pages costs less than a system call and the faults that follow it.
const WORTH_DISCARDING: usize = 128 << 10;

/// A `PT_TLS` segment.
#[derive(Clone, Copy, Debug)]
pub struct Template {
    pub image: *const u8,
    pub image_size: usize,
    pub size: usize,
    /// A power of two.
    pub alignment: usize,
    /// Where the block starts within that alignment; nearly always 0.
    pub first_byte: usize,
}

// SAFETY: the image is only read.
unsafe impl Send for Template {}

/// What a block holds before it is initialised.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Memory {
    /// Zeroes that must not be written.
    Fresh,
    Used,
}

impl Template {
    pub const fn zeroed(size: usize, alignment: usize) -> Self {
        Self { image: core::ptr::dangling(), image_size: 0, size, alignment, first_byte: 0 }
    }

    /// # Safety
    /// `block` must be `size` bytes of private anonymous memory, and the image still mapped.
    pub unsafe fn instantiate(&self, block: *mut u8, memory: Memory) {
        // SAFETY: the caller's promise.
        unsafe {
            block.copy_from_nonoverlapping(self.image, self.image_size);
            if memory == Memory::Used {
                clear(block.add(self.image_size), self.size - self.image_size);
            }
        }
    }
}

/// # Safety
/// The range must be private anonymous memory that nothing else is using.
unsafe fn clear(start: *mut u8, length: usize) {
    let (first, end) = (start as usize, start as usize + length);
    let whole = page_ceil(first)..page_floor(end);
    // SAFETY: all three parts lie in the caller's range.
    unsafe {
        if whole.len() >= WORTH_DISCARDING && memory::discard(whole.clone()).is_ok() {
            clear_where_written(start, whole.start - first);
            clear_where_written(start.add(whole.end - first), end - whole.end);
        } else {
            clear_where_written(start, length);
        }
    }
}

/// Calls `visit(offset, length)` for each page's share of the range that is not all zeroes.
///
/// # Safety
/// The range must be readable.
pub(crate) unsafe fn for_written_parts(
    start: *const u8,
    length: usize,
    mut visit: impl FnMut(usize, usize),
) {
    let mut offset = 0;
    while offset < length {
        let part = (page_size() - (start as usize + offset) % page_size()).min(length - offset);
        // SAFETY: the caller's promise.
        let bytes = unsafe { core::slice::from_raw_parts(start.add(offset), part) };
        if bytes.chunks(256).any(|chunk| chunk.iter().fold(0, |any, byte| any | byte) != 0) {
            visit(offset, part);
        }
        offset += part;
    }
}

/// # Safety
/// The range must be the caller's to write.
unsafe fn clear_where_written(start: *mut u8, length: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        for_written_parts(start, length, |offset, part| start.add(offset).write_bytes(0, part))
    };
}
