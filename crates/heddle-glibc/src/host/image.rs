//! A mapped libc, as the layout probes see it.

use core::ffi::CStr;

use heddle_elf::relocations::{Kind, Relocation, Tables};
use heddle_elf::symbols::{Symbol, Wanted};
use heddle_link::Object;

use crate::LibcImage;

pub(super) struct Mapped<'a>(pub &'a Object);

impl Mapped<'_> {
    /// The numbers of the undefined symbols, which linkers put first.
    fn undefined(&self) -> impl Iterator<Item = usize> {
        (1..).take_while(|&index| {
            self.0
                .symbols
                .get(index)
                .is_some_and(|symbol| symbol.is_undefined() || symbol.is_local())
        })
    }

    fn import(&self, name: &CStr) -> Option<usize> {
        let symbols = &self.0.symbols;
        self.undefined().find(|&index| {
            symbols
                .get(index)
                .is_some_and(|symbol| symbols.strings.holds(symbol.name_offset(), name.to_bytes()))
        })
    }
}

impl LibcImage for Mapped<'_> {
    fn symbol(&self, name: &CStr) -> Option<usize> {
        self.0.symbol_address(name.to_bytes())
    }

    fn import_slot(&self, name: &CStr) -> Option<*mut usize> {
        let (Object { dynamic, image, .. }, index) = (self.0, self.import(name)?);
        let mut relocations = Tables::locate(dynamic, image)
            .ok()?
            .general
            .get(dynamic.relative_count..)?
            .iter();
        let place = relocations
            .find(|relocation| {
                relocation.symbol() == index && relocation.kind() == Some(Kind::DataSlot)
            })?
            .place();
        image
            .segments
            .load_at(place)
            .filter(|load| load.writable)
            .map(|_| image.at(place) as *mut usize)
    }

    fn imports(&self, name: &CStr) -> bool {
        self.import(name).is_some()
    }

    fn private_imports(&self, visit: &mut dyn FnMut(&[u8])) {
        for query in self
            .undefined()
            .filter_map(|index| self.0.symbols.query(index))
        {
            if matches!(
                query.version,
                Wanted::Named {
                    name: b"GLIBC_PRIVATE",
                    ..
                }
            ) {
                visit(query.name);
            }
        }
    }
}
