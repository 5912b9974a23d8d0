//! Blocks outside static space, and each TCB's table of them.
//!
//! Blocks are made when a module or a TCB arrives, where failure can be reported, never on
//! access. The table has the form of the ELF TLS document's DTV, which debuggers read. It claims
//! a length of 0, so a thread library that clears the DTV of a recycled TCB touches nothing.

use alloc::alloc::{Layout, alloc_zeroed, dealloc};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use heddle_sys::memory::{forbid_huge_pages, page_size};

use crate::abi::table_pointer;
use crate::{Abi, ModuleId, OutOfMemory, Tcb, Template};

/// Entry `n` is module `n`'s. Entry 0 is the DTV's generation, which stays 0.
#[repr(C)]
pub struct Slot {
    block: AtomicPtr<u8>,
    to_free: AtomicUsize,
}

#[repr(C)]
pub struct Table {
    /// The smaller table that this one replaced. Its thread may still be reading it.
    outgrown: AtomicPtr<Table>,
    capacity: usize,
    claimed_length: [usize; 2],
    first: Slot,
}

/// Shared by all TCBs without dynamic blocks.
pub static EMPTY_TABLE: Table = Table {
    outgrown: AtomicPtr::new(null_mut()),
    capacity: 0,
    claimed_length: [0; 2],
    first: Slot {
        block: AtomicPtr::new(null_mut()),
        to_free: AtomicUsize::new(0),
    },
};

const HEADER: usize = core::mem::offset_of!(Table, first);

fn table_layout(capacity: usize) -> Layout {
    Layout::array::<Slot>(HEADER / size_of::<Slot>() + capacity).expect("module numbers are small")
}

/// Old sanitizer runtimes read a header before any block at page offset 16, so avoid that one.
fn block_layout(template: &Template) -> Result<Layout, OutOfMemory> {
    let size = template
        .size
        .checked_add(template.first_byte)
        .ok_or(OutOfMemory)?;
    Layout::from_size_align(size, template.alignment.max(32)).map_err(|_| OutOfMemory)
}

/// One TCB's dynamic blocks. All changes need the list's lock.
pub(crate) struct Blocks<'a>(&'a AtomicPtr<Slot>);

impl Blocks<'_> {
    /// # Safety
    /// `tcb` must stay valid meanwhile, and have been given a table by [`Self::start_empty`].
    pub unsafe fn of<A: Abi>(tcb: Tcb) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { AtomicPtr::from_ptr(table_pointer::<A>(tcb)) })
    }

    pub fn start_empty(&self) {
        self.install((&raw const EMPTY_TABLE).cast_mut());
    }

    fn install(&self, table: *mut Table) {
        self.0
            .store(table.wrapping_byte_add(HEADER).cast(), Release);
    }

    fn table(&self) -> *mut Table {
        self.0.load(Acquire).wrapping_byte_sub(HEADER).cast()
    }

    fn slot(&self, module: ModuleId) -> Option<&AtomicPtr<u8>> {
        let table = self.table();
        // SAFETY: a table has `capacity` slots, and lasts as long as its TCB.
        unsafe {
            (module.get() < (*table).capacity)
                .then(|| &(*table.byte_add(HEADER).cast::<Slot>().add(module.get())).block)
        }
    }

    /// Null if the module has no block here.
    pub fn get(&self, module: ModuleId) -> *mut u8 {
        self.slot(module)
            .map_or(null_mut(), |slot| slot.load(Relaxed))
    }

    fn grow_for(&self, module: ModuleId) -> Result<(), OutOfMemory> {
        let (old, capacity) = (self.table(), (module.get() + 1).next_power_of_two());
        // SAFETY: the new table is larger than the old, and zeroes are valid for all of it.
        unsafe {
            let new = alloc_zeroed(table_layout(capacity)).cast::<Table>();
            if new.is_null() {
                return Err(OutOfMemory);
            }
            (*new).outgrown = AtomicPtr::new(old);
            (*new).capacity = capacity;
            // Not entry 0, which the thread library may be clearing.
            let [from, to] = [old, new].map(|table| table.byte_add(HEADER).cast::<Slot>().add(1));
            to.copy_from_nonoverlapping(from, (*old).capacity.saturating_sub(1));
            self.install(new);
        }
        Ok(())
    }

    /// Gives the module a block of zeroes.
    pub fn create(&self, module: ModuleId, template: &Template) -> Result<(), OutOfMemory> {
        if self.slot(module).is_none() {
            self.grow_for(module)?;
        }
        let layout = block_layout(template)?;
        // SAFETY: templates are never empty.
        let block = unsafe { alloc_zeroed(layout) };
        if block.is_null() {
            return Err(OutOfMemory);
        }
        if layout.size() > 256 * page_size() {
            forbid_huge_pages(block as usize..block as usize + layout.size());
        }
        self.slot(module)
            .expect("just grown")
            .store(block.wrapping_add(template.first_byte), Relaxed);
        Ok(())
    }

    pub fn destroy(&self, module: ModuleId, template: &Template) {
        let block = self
            .slot(module)
            .map_or(null_mut(), |slot| slot.swap(null_mut(), Relaxed));
        if let (false, Ok(layout)) = (block.is_null(), block_layout(template)) {
            // SAFETY: `create` allocated it from the same template.
            unsafe { dealloc(block.sub(template.first_byte), layout) };
        }
    }

    /// Frees the tables, once their blocks are destroyed and no thread uses the TCB.
    pub fn destroy_tables(&self) {
        let mut table = self.table();
        self.start_empty();
        while !core::ptr::eq(table, &EMPTY_TABLE) {
            // SAFETY: `grow_for` allocated it with this capacity.
            unsafe {
                let outgrown = (*table).outgrown.load(Relaxed);
                dealloc(table.cast(), table_layout((*table).capacity));
                table = outgrown;
            }
        }
    }
}
