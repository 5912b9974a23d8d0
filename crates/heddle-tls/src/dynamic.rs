//! Blocks outside static space, and each TCB's table of them.
//!
//! Blocks are made when a module or a TCB arrives, where failure can be reported, never on
//! access. The table has the form of the ELF TLS document's DTV, which debuggers read. It claims
//! a length of 0, so a thread library that clears the DTV of a recycled TCB touches nothing.

use core::alloc::Layout;
use core::mem::ManuallyDrop;
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use heddle_sys::memory::{forbid_huge_pages, page_size};

use crate::abi::table_pointer;
use crate::{Abi, ModuleId, OutOfMemory, Tcb, Template, block_memory};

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
    first: Slot { block: AtomicPtr::new(null_mut()), to_free: AtomicUsize::new(0) },
};

const HEADER: usize = core::mem::offset_of!(Table, first);

fn table_layout(capacity: usize) -> Layout {
    Layout::array::<Slot>(HEADER / size_of::<Slot>() + capacity).expect("module numbers are small")
}

/// Old sanitizer runtimes read a header before any block at page offset 16, so avoid that one.
fn block_layout(template: &Template) -> Result<Layout, OutOfMemory> {
    let size = template.size.checked_add(template.first_byte).ok_or(OutOfMemory)?;
    Layout::from_size_align(size, template.alignment.max(32)).map_err(|_| OutOfMemory)
}

/// Zeroes, freed on drop.
struct Zeroes(NonNull<u8>, Layout);

impl Zeroes {
    fn new(layout: Layout) -> Result<Self, OutOfMemory> {
        // SAFETY: neither tables nor templates are ever empty.
        let start = NonNull::new(unsafe { block_memory::allocate(layout) }).ok_or(OutOfMemory)?;
        Ok(Self(start, layout))
    }

    fn leak(self) -> *mut u8 {
        ManuallyDrop::new(self).0.as_ptr()
    }
}

impl Drop for Zeroes {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it.
        unsafe { block_memory::free(self.0.as_ptr(), self.1) };
    }
}

/// All the memory that one TCB needs for one more module.
pub(crate) struct Spare<'a> {
    blocks: Blocks<'a>,
    module: ModuleId,
    first_byte: usize,
    block: Zeroes,
    larger_table: Option<Zeroes>,
}

impl Spare<'_> {
    /// Gives the module its block of zeroes.
    pub fn install(self) {
        if let Some(table) = self.larger_table {
            self.blocks.grow_into(table, capacity_for(self.module));
        }
        let slot = self.blocks.slot(self.module).expect("just grown");
        slot.store(self.block.leak().wrapping_add(self.first_byte), Relaxed);
    }
}

fn capacity_for(module: ModuleId) -> usize {
    (module.get() + 1).next_power_of_two()
}

/// One TCB's dynamic blocks. All changes need the list's lock.
#[derive(Clone, Copy)]
pub(crate) struct Blocks<'a>(&'a AtomicPtr<Slot>);

impl<'a> Blocks<'a> {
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
        self.0.store(table.wrapping_byte_add(HEADER).cast(), Release);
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
        self.slot(module).map_or(null_mut(), |slot| slot.load(Relaxed))
    }

    fn grow_into(&self, memory: Zeroes, capacity: usize) {
        let (old, new) = (self.table(), memory.leak().cast::<Table>());
        // SAFETY: the new table is larger than the old, and zeroes are valid for all of it.
        unsafe {
            (*new).outgrown = AtomicPtr::new(old);
            (*new).capacity = capacity;
            // Not entry 0, which the thread library may be clearing.
            let [from, to] = [old, new].map(|table| table.byte_add(HEADER).cast::<Slot>().add(1));
            to.copy_from_nonoverlapping(from, (*old).capacity.saturating_sub(1));
            self.install(new);
        }
    }

    /// Changes nothing until the result is installed, which must come before any other change.
    pub fn prepare(self, module: ModuleId, template: &Template) -> Result<Spare<'a>, OutOfMemory> {
        let larger_table = match self.slot(module) {
            Some(_) => None,
            None => Some(Zeroes::new(table_layout(capacity_for(module)))?),
        };
        let block = Zeroes::new(block_layout(template)?)?;
        let (start, size) = (block.0.as_ptr() as usize, block.1.size());
        if size > 256 * page_size() {
            forbid_huge_pages(start..start + size);
        }
        Ok(Spare { blocks: self, module, first_byte: template.first_byte, block, larger_table })
    }

    pub fn destroy(&self, module: ModuleId, template: &Template) {
        let block = self.slot(module).map_or(null_mut(), |slot| slot.swap(null_mut(), Relaxed));
        if let (false, Ok(layout)) = (block.is_null(), block_layout(template)) {
            // SAFETY: `prepare` allocated it from the same template.
            unsafe { block_memory::free(block.sub(template.first_byte), layout) };
        }
    }

    /// Frees the tables, once their blocks are destroyed and no thread uses the TCB.
    pub fn destroy_tables(&self) {
        let mut table = self.table();
        self.start_empty();
        while !core::ptr::eq(table, &EMPTY_TABLE) {
            // SAFETY: `prepare` allocated it with this capacity.
            unsafe {
                let outgrown = (*table).outgrown.load(Relaxed);
                block_memory::free(table.cast(), table_layout((*table).capacity));
                table = outgrown;
            }
        }
    }
}
