//! An object's constructors and destructors.

use heddle_elf::dynamic::Table;

use crate::{Object, address_map};

impl Object {
    fn array(&self, table: Table) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let words = table.bytes(&self.image).unwrap_or_default().as_chunks::<8>().0;
        words.iter().map(|word| usize::from_ne_bytes(*word))
    }

    fn single(&self, address: usize) -> Option<usize> {
        (address != 0).then(|| self.image.at(address))
    }

    pub(crate) fn early_constructors(&self) -> impl Iterator<Item = usize> {
        self.array(self.dynamic.preinit_array)
    }

    pub(crate) fn constructors(&self) -> impl Iterator<Item = usize> {
        self.single(self.dynamic.init).into_iter().chain(self.array(self.dynamic.init_array))
    }

    pub(crate) fn destructors(&self) -> impl Iterator<Item = usize> {
        self.array(self.dynamic.fini_array).rev().chain(self.single(self.dynamic.fini))
    }

    /// Whether the word at a link-time address is an entry of one of the arrays.
    pub(crate) fn has_routine_at(&self, address: usize) -> bool {
        [self.dynamic.init_array, self.dynamic.fini_array]
            .iter()
            .any(|table| address.wrapping_sub(table.address) < table.size)
    }

    /// Whether each of them is code, once the object is relocated and its batch has addresses.
    pub(crate) fn routines_are_sound(&self) -> bool {
        let has_code = |object: &Object, address: usize| {
            object.image.has_code_at(address.wrapping_sub(object.image.base))
        };
        let is_code = |address| {
            has_code(self, address)
                || address_map::find(address).is_some_and(|other| has_code(&other, address))
        };
        [self.dynamic.init_array, self.dynamic.fini_array]
            .iter()
            .all(|table| table.bytes(&self.image).is_some())
            && self.constructors().chain(self.destructors()).all(is_code)
    }
}
