//! The modules that have thread-local storage, by number.

use alloc::vec::Vec;
use core::num::NonZeroU16;

use crate::Template;
use crate::placement::Place;

/// The number that `__tls_get_addr` takes. Kept small: the sanitizers index tables with it.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct ModuleId(NonZeroU16);

impl ModuleId {
    #[inline]
    pub fn get(self) -> usize {
        self.0.get().into()
    }

    fn from_index(index: usize) -> Option<Self> {
        u16::try_from(index + 1).ok().and_then(NonZeroU16::new).map(Self)
    }
}

pub(crate) struct Module {
    pub template: Template,
    pub place: Place,
    /// Whether every TCB has it, and new ones must get it.
    pub distributed: bool,
}

pub(crate) struct Modules {
    slots: Vec<Option<Module>>,
    /// No slot before this one is free.
    first_free: usize,
}

impl Modules {
    pub const fn new() -> Self {
        Self { slots: Vec::new(), first_free: 0 }
    }

    /// Gives the module back if no number is left.
    pub fn insert(&mut self, module: Module) -> Result<ModuleId, Module> {
        let index = self.first_free
            + self.slots[self.first_free..].iter().take_while(|slot| slot.is_some()).count();
        let Some(id) = ModuleId::from_index(index) else {
            return Err(module);
        };
        if index == self.slots.len() {
            self.slots.push(None);
        }
        self.slots[index] = Some(module);
        self.first_free = index + 1;
        Ok(id)
    }

    pub fn remove(&mut self, id: ModuleId) -> Module {
        self.first_free = self.first_free.min(id.get() - 1);
        self.slots[id.get() - 1].take().expect("a live module")
    }

    pub fn get_mut(&mut self, id: ModuleId) -> &mut Module {
        self.slots[id.get() - 1].as_mut().expect("a live module")
    }

    pub fn distributed(&self) -> impl Iterator<Item = (ModuleId, &Module)> {
        self.slots.iter().enumerate().filter_map(|(index, slot)| {
            Some((ModuleId::from_index(index)?, slot.as_ref().filter(|module| module.distributed)?))
        })
    }
}
