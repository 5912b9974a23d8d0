use std::alloc::{GlobalAlloc, Layout};

use heddle_sys::heap::Heap;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

/// A block that is full of one byte.
struct Block {
    start: *mut u8,
    layout: Layout,
    byte: u8,
}

impl Block {
    fn new(layout: Layout, byte: u8) -> Self {
        // SAFETY: no layout here is empty.
        let start = unsafe { Heap.alloc_zeroed(layout) };
        let mut block = Self { start, layout, byte: 0 };
        block.check(layout.size());
        block.fill(byte);
        block
    }

    fn resize(&mut self, size: usize) {
        let kept = size.min(self.layout.size());
        // SAFETY: the block has this layout.
        self.start = unsafe { Heap.realloc(self.start, self.layout, size) };
        self.layout = Layout::from_size_align(size, self.layout.align()).unwrap();
        self.check(kept);
        self.fill(self.byte);
    }

    fn fill(&mut self, byte: u8) {
        self.byte = byte;
        // SAFETY: the block has this size.
        unsafe { self.start.write_bytes(byte, self.layout.size()) };
    }

    fn check(&self, length: usize) {
        assert!(!self.start.is_null() && self.start.addr().is_multiple_of(self.layout.align()));
        // SAFETY: so much has been written.
        let bytes = unsafe { std::slice::from_raw_parts(self.start, length) };
        assert!(*bytes == *vec![self.byte; length]);
    }

    fn free(self) {
        self.check(self.layout.size());
        // SAFETY: the block has this layout.
        unsafe { Heap.dealloc(self.start, self.layout) };
    }
}

fn size() -> impl Strategy<Value = usize> {
    // From 64 KiB on, a block is a mapping.
    prop_oneof![3 => 1..300usize, 2 => 65_534..65_538usize, 1 => 1..200_000usize]
}

proptest! {
    #![proptest_config(crate::seeded(60))]

    #[test]
    fn blocks_are_aligned_and_keep_their_bytes(steps in vec((0..4, size(), 0..18u32, any::<Index>()), 0..60)) {
        let mut live = Vec::<Block>::new();
        for ((action, size, power, which), byte) in steps.into_iter().zip(1..) {
            match action {
                0 if !live.is_empty() => live.swap_remove(which.index(live.len())).free(),
                1 if !live.is_empty() => which.get_mut(&mut live).resize(size),
                _ => live.push(Block::new(Layout::from_size_align(size, 1 << power).unwrap(), byte)),
            }
        }
        live.into_iter().for_each(Block::free);
    }
}

#[test]
fn an_impossible_size_fails_and_loses_nothing() {
    const HUGE: usize = 1 << 62;
    for size in [100, 100_000] {
        let block = Block::new(Layout::from_size_align(size, 8).unwrap(), 7);
        // SAFETY: the layouts are valid, and the block has its own.
        unsafe {
            assert!(Heap.alloc(Layout::from_size_align(size, HUGE).unwrap()).is_null());
            assert!(Heap.realloc(block.start, block.layout, HUGE).is_null());
        }
        block.free();
    }
}
