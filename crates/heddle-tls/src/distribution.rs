//! Keeping every TCB in step with the loaded modules, under one leaf lock.

use alloc::vec::Vec;
use core::marker::PhantomData;
use core::ops::Range;

use heddle_sys::const_unless_loom;
use heddle_sys::memory::{self, page_ceil, page_floor};
use heddle_sys::sync::Mutex;

use crate::dynamic::{Blocks, Spare};
use crate::module::{Module, Modules};
use crate::placement::Placement;
use crate::tcb_list::TcbList;
use crate::template::for_written_parts;
use crate::{Abi, Memory, ModuleId, Need, Offsets, Refusal, Side, Space, Tcb, Template, Usage};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct OutOfMemory;

/// The shape that every TCB will have.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    /// The bytes of static space, counted from the thread pointer.
    pub capacity: usize,
    /// Every thread pointer is `phase` past a multiple of `alignment`.
    pub alignment: usize,
    pub phase: usize,
}

struct State {
    placement: Placement,
    modules: Modules,
    tcbs: TcbList,
    dynamic_modules: usize,
}

/// All thread-local storage of a process. No method drops the lock midway or runs foreign code.
pub struct Tls<A> {
    state: Mutex<State>,
    offsets: &'static Offsets,
    abi: PhantomData<fn() -> A>,
}

impl<A: Abi> Tls<A> {
    const_unless_loom! {
        pub fn new(offsets: &'static Offsets) -> Self {
            const { assert!(matches!(A::SIDE, Side::Below) || A::HEADER_SIZE > 0) };
            let placement = Placement::new(A::SIDE, A::HEADER_SIZE);
            let state = State { placement, modules: Modules::new(), tcbs: TcbList::new(), dynamic_modules: 0 };
            Self { state: Mutex::new(state), offsets, abi: PhantomData }
        }
    }

    /// For holding across a `fork`.
    #[cfg(not(loom))]
    pub fn lock(&self) -> &heddle_sys::sync::RawMutex {
        self.state.raw()
    }

    /// Numbers a module and places it. The first one gets the place that the ABI gives the
    /// executable. No TCB has its data until [`Self::distribute`].
    ///
    /// # Safety
    /// The template's image must stay readable until the module is removed.
    pub unsafe fn add_module(&self, template: Template, need: Need) -> Result<ModuleId, Refusal> {
        assert!(template.size > 0 && template.image_size <= template.size);
        let state = &mut *self.state.lock();
        let place = state.placement.place(&template, need)?;
        let offset = place.span.as_ref().map(|span| state.placement.space.offset(span));
        let module = Module { template, place, distributed: false };
        let id = state.modules.insert(module).map_err(|module| {
            state.placement.release(module.place);
            Refusal::TooManyModules
        })?;
        self.offsets.set(id, offset);
        Ok(id)
    }

    /// Static space for the loader's own use, which is zero in a new TCB and never touched again.
    /// Only before the layout is frozen.
    pub fn reserve(&self, size: usize, alignment: usize) -> Result<isize, Refusal> {
        let placement = &mut self.state.lock().placement;
        assert!(placement.reserve.is_none());
        let place = placement.place(&Template::zeroed(size, alignment), Need::Static)?;
        Ok(placement.space.offset(&place.span.expect("static")))
    }

    /// Ends the start-up layout. `shape` turns what is used into the shape of every TCB; the
    /// capacity left over is the reserve.
    pub fn freeze(&self, shape: impl FnOnce(Usage) -> Geometry) -> Result<Geometry, Refusal> {
        let entry_offset = self.reserve(TcbList::ENTRY.size, TcbList::ENTRY.alignment)?;
        let State { placement, tcbs, .. } = &mut *self.state.lock();
        tcbs.set_entry_offset(entry_offset);
        let extent = placement.space.tail().start;
        let geometry = shape(Usage { extent, alignment: placement.alignment });
        if geometry.capacity > Space::MAX_CAPACITY {
            return Err(Refusal::NoRoom {
                needed: geometry.capacity,
                free: Space::MAX_CAPACITY,
                sufficient: 0,
            });
        }
        placement.freeze(geometry);
        Ok(geometry)
    }

    /// The module's offset from the thread pointer, if it is static.
    #[inline]
    pub fn offset(&self, module: ModuleId) -> Option<isize> {
        self.offsets.get(module)
    }

    /// The module's offset from the thread pointer, moving it to static space if it is not too late.
    pub fn require_static(&self, id: ModuleId) -> Result<isize, Refusal> {
        if let Some(offset) = self.offset(id) {
            return Ok(offset);
        }
        let State { placement, modules, .. } = &mut *self.state.lock();
        let module = modules.get_mut(id);
        if module.distributed {
            return Err(placement.already_dynamic(&module.place, &module.template));
        }
        placement.settle(&mut module.place, &module.template, Need::Static)?;
        let offset = placement.space.offset(module.place.span.as_ref().expect("static"));
        self.offsets.set(id, Some(offset));
        Ok(offset)
    }

    /// The module's block in `tcb`, or null if it has none yet. Takes no lock.
    ///
    /// # Safety
    /// `tcb` must be on the list.
    #[inline]
    pub unsafe fn block(&self, tcb: Tcb, module: ModuleId) -> *mut u8 {
        match self.offset(module) {
            Some(offset) => tcb.at(offset),
            // SAFETY: the caller's promise.
            None => unsafe { Blocks::of::<A>(tcb) }.get(module),
        }
    }

    /// # Safety
    /// `tcb` must be on the list, with a block for the module that no thread is using.
    unsafe fn initialise(&self, tcb: Tcb, id: ModuleId, module: &Module, memory: Memory) {
        // SAFETY: the caller's promise.
        unsafe { A::initialise(tcb, id, &module.template, self.block(tcb, id), memory) };
    }

    /// Gives every TCB, now and later, the module's initial data. On failure none has it.
    /// A second call starts the blocks afresh, for an image that has changed since.
    ///
    /// # Safety
    /// No thread may be using the module's variables.
    pub unsafe fn distribute(&self, id: ModuleId) -> Result<(), OutOfMemory> {
        let State { modules, tcbs, dynamic_modules, .. } = &mut *self.state.lock();
        let module = modules.get_mut(id);
        if module.place.span.is_none() && !module.distributed {
            // A table that a thread has seen cannot be taken back, so all memory is got first.
            let mut spares = Vec::new();
            for tcb in tcbs.iter() {
                spares.try_reserve(1).map_err(|_| OutOfMemory)?;
                // SAFETY: listed TCBs are valid.
                spares.push(unsafe { Blocks::of::<A>(tcb) }.prepare(id, &module.template)?);
            }
            spares.into_iter().for_each(Spare::install);
            *dynamic_modules += 1;
        }
        for tcb in tcbs.iter() {
            // SAFETY: listed, and the caller's promise.
            unsafe { self.initialise(tcb, id, module, module.place.memory) };
        }
        (module.distributed, module.place.memory) = (true, Memory::Used);
        Ok(())
    }

    /// Replaces the data that TCBs get from the next distribution on.
    ///
    /// # Safety
    /// `image` must stay readable until the module is removed.
    pub unsafe fn replace_image(&self, id: ModuleId, image: *const u8, image_size: usize) {
        let mut state = self.state.lock();
        let template = &mut state.modules.get_mut(id).template;
        assert!(image_size <= template.size);
        (template.image, template.image_size) = (image, image_size);
    }

    /// Gives back the module's number, space and blocks.
    ///
    /// # Safety
    /// No thread may use the module's variables again.
    pub unsafe fn remove_module(&self, id: ModuleId) {
        let State { placement, modules, tcbs, dynamic_modules } = &mut *self.state.lock();
        let module = modules.remove(id);
        self.offsets.set(id, None);
        if module.place.span.is_none() && module.distributed {
            *dynamic_modules -= 1;
            // SAFETY: listed TCBs are valid.
            tcbs.iter()
                .for_each(|tcb| unsafe { Blocks::of::<A>(tcb) }.destroy(id, &module.template));
        }
        placement.release(module.place);
    }

    /// # Safety
    /// `tcb` must be valid, and no thread may be using it.
    unsafe fn destroy_dynamic_blocks(state: &State, tcb: Tcb) {
        // SAFETY: the caller's promise.
        let blocks = unsafe { Blocks::of::<A>(tcb) };
        state.for_dynamic_modules().for_each(|(id, module)| blocks.destroy(id, &module.template));
        blocks.destroy_tables();
    }

    /// # Safety
    /// As for [`Self::add_tcb`].
    unsafe fn link(state: &mut State, tcb: Tcb) -> Result<(), OutOfMemory> {
        // SAFETY: the caller's promise.
        unsafe {
            let blocks = Blocks::of::<A>(tcb);
            blocks.start_empty();
            let created = state.for_dynamic_modules().try_for_each(|(id, module)| {
                blocks.prepare(id, &module.template).map(Spare::install)
            });
            if created.is_err() {
                Self::destroy_dynamic_blocks(state, tcb);
                return Err(OutOfMemory);
            }
            state.tcbs.link(tcb);
        }
        Ok(())
    }

    /// Puts a TCB on the list and gives it every module's initial data.
    ///
    /// # Safety
    /// `tcb` must have the frozen geometry, in private anonymous memory that is all zeroes on the
    /// static side and stays until [`Self::remove_tcb`].
    pub unsafe fn add_tcb(&self, tcb: Tcb) -> Result<(), OutOfMemory> {
        let mut state = self.state.lock();
        // SAFETY: the caller's promise.
        unsafe {
            Self::link(&mut state, tcb)?;
            state
                .modules
                .distributed()
                .for_each(|(id, module)| self.initialise(tcb, id, module, Memory::Fresh));
        }
        Ok(())
    }

    /// Like [`Self::add_tcb`], but the variables get the values that they have in `source`.
    ///
    /// # Safety
    /// As for [`Self::add_tcb`]; `source` must be on the list.
    pub unsafe fn add_tcb_as_copy(&self, tcb: Tcb, source: Tcb) -> Result<(), OutOfMemory> {
        let mut state = self.state.lock();
        // SAFETY: the caller's promise; both blocks have the template's size.
        unsafe {
            Self::link(&mut state, tcb)?;
            for (id, module) in state.modules.distributed() {
                let (from, to) = (self.block(source, id), self.block(tcb, id));
                for_written_parts(from, module.template.size, |offset, length| {
                    to.add(offset).copy_from_nonoverlapping(from.add(offset), length);
                });
                A::moved(tcb, id, to);
            }
        }
        Ok(())
    }

    /// Starts a listed TCB afresh for a new thread. It has all its blocks, so this cannot fail.
    ///
    /// # Safety
    /// `tcb` must be on the list, and no thread may be using it.
    pub unsafe fn reset_tcb(&self, tcb: Tcb) {
        for (id, module) in self.state.lock().modules.distributed() {
            // SAFETY: the caller's promise.
            unsafe { self.initialise(tcb, id, module, Memory::Used) };
        }
    }

    /// # Safety
    /// `tcb` must be on the list, and its variables must not be used again.
    pub unsafe fn remove_tcb(&self, tcb: Tcb) {
        let mut state = self.state.lock();
        // SAFETY: the caller's promise.
        unsafe {
            state.tcbs.unlink(tcb);
            Self::destroy_dynamic_blocks(&state, tcb);
        }
    }

    /// Visits every TCB. `visit` runs under the lock, so it must not call foreign code.
    pub fn try_for_each_tcb<E>(&self, visit: impl FnMut(Tcb) -> Result<(), E>) -> Result<(), E> {
        self.state.lock().tcbs.iter().try_for_each(visit)
    }

    /// Lowers the capacity of TCBs still to come to what `capacity_for` makes of the extent in use.
    /// Returns the new capacity, if it is lower.
    pub fn shrink(&self, capacity_for: impl FnOnce(usize) -> usize) -> Option<usize> {
        let placement = &mut self.state.lock().placement;
        let tail = placement.space.tail();
        let capacity = Some(capacity_for(tail.start)).filter(|capacity| tail.contains(capacity))?;
        placement.shrink(capacity);
        Some(capacity)
    }

    /// Visits the addresses beyond the last block in each TCB, which has the given capacity.
    pub fn for_each_unused_reserve(
        &self,
        capacity_of: impl Fn(Tcb) -> usize,
        mut visit: impl FnMut(Range<usize>),
    ) {
        let state = self.state.lock();
        state.tcbs.iter().for_each(|tcb| visit(state.unused_reserve(tcb, capacity_of(tcb))));
    }

    /// Undoes `mlockall` for the free end of the reserve: in one listed TCB, or in all.
    pub fn unlock_unused_reserve(&self, only: Option<Tcb>) {
        let state = self.state.lock();
        let unlock = |tcb: Tcb| {
            let bytes = state.unused_reserve(tcb, state.placement.space.tail().end);
            let pages = page_ceil(bytes.start)..page_floor(bytes.end);
            if !pages.is_empty() {
                memory::unlock(pages.clone());
                // SAFETY: no module has this space, and none can get it while the lock is held.
                let _ = unsafe { memory::discard(pages) };
            }
        };
        match only {
            Some(tcb) => unlock(tcb),
            None => state.tcbs.iter().for_each(unlock),
        }
    }
}

impl State {
    fn unused_reserve(&self, tcb: Tcb, capacity: usize) -> Range<usize> {
        let space = &self.placement.space;
        let span = space.tail().start..capacity.max(space.tail().start);
        let start = tcb.at(space.offset(&span)) as usize;
        start..start + span.len()
    }

    fn for_dynamic_modules(&self) -> impl Iterator<Item = (ModuleId, &Module)> {
        self.modules
            .distributed()
            .filter(|(_, module)| module.place.span.is_none())
            .take(self.dynamic_modules)
    }
}
