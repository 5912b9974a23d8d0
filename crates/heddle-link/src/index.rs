//! Finding a namespace's objects by name and by file.

use alloc::boxed::Box;
use alloc::vec::Vec;

use hashbrown::HashTable;
use heddle_elf::hash::gnu_hash;
use heddle_sys::file::FileId;

use crate::{Object, Ref, Role};

/// Spreads a weak hash over all the bits that a hash table uses.
pub(crate) fn spread(hash: u64) -> u64 {
    let mixed = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ mixed >> 32
}

pub(crate) fn hash_of_name(name: &[u8]) -> u64 {
    spread(gnu_hash(name).into())
}

fn hash_of_file(file: Option<FileId>) -> u64 {
    spread(file.map_or(0, |file| file.inode ^ file.device << 32))
}

/// All that an object answers to. Opening the program's file is an error, not a way to its handle.
pub(crate) fn names_of<'a>(
    object: &'a Object,
    aliases: &'a [Box<[u8]>],
) -> impl Iterator<Item = &'a [u8]> {
    // Empty names rather than options: the compiler tests a `None`'s length, and Valgrind objects.
    let soname = object.dynamic.soname.unwrap_or_default();
    let path = object.path.to_bytes();
    let has_own_path = object.role != Role::Program && path != soname;
    [soname, if has_own_path { path } else { b"" }]
        .into_iter()
        .chain(aliases.iter().map(|alias| &**alias))
        .filter(|name| !name.is_empty())
}

/// The name belongs to the object, which is unlisted before it is freed.
#[derive(Clone, Copy)]
struct Named(*const [u8], Ref<Object>);

impl Named {
    fn name(&self) -> &[u8] {
        // SAFETY: see the type.
        unsafe { &*self.0 }
    }
}

#[derive(Default)]
pub(crate) struct Index {
    by_name: HashTable<Named>,
    /// Those whose name an earlier object has, with its hash, in the order of loading.
    shadowed: Vec<(u64, Named)>,
    by_file: HashTable<Ref<Object>>,
}

impl Index {
    pub fn by_name(&self, name: &[u8]) -> Option<Ref<Object>> {
        self.by_name.find(hash_of_name(name), |named| named.name() == name).map(|named| named.1)
    }

    pub fn by_file(&self, file: FileId) -> Option<Ref<Object>> {
        self.by_file.find(hash_of_file(Some(file)), |object| object.file == Some(file)).copied()
    }

    /// `name` must be one of [`names_of`] the object.
    pub fn list_name(&mut self, name: &[u8], object: Ref<Object>) {
        let (hash, named) = (hash_of_name(name), Named(name, object));
        if self.by_name.find(hash, |other| other.name() == name).is_some() {
            self.shadowed.push((hash, named));
        } else {
            self.by_name.insert_unique(hash, named, |other| hash_of_name(other.name()));
        }
    }

    pub fn list(&mut self, object: Ref<Object>, aliases: &[Box<[u8]>]) {
        names_of(&object, aliases).for_each(|name| self.list_name(name, object));
        if object.file.is_some() && object.role != Role::Program {
            self.by_file
                .insert_unique(hash_of_file(object.file), object, |other| hash_of_file(other.file));
        }
    }

    pub fn unlist(&mut self, object: Ref<Object>, aliases: &[Box<[u8]>]) {
        self.shadowed.retain(|(_, named)| named.1 != object);
        for name in names_of(&object, aliases) {
            let hash = hash_of_name(name);
            let Ok(mut entry) =
                self.by_name.find_entry(hash, |named| named.1 == object && named.name() == name)
            else {
                continue;
            };
            match self
                .shadowed
                .iter()
                .position(|(other, named)| *other == hash && named.name() == name)
            {
                Some(heir) => *entry.get_mut() = self.shadowed.remove(heir).1,
                None => drop(entry.remove()),
            }
        }
        if let Ok(entry) =
            self.by_file.find_entry(hash_of_file(object.file), |&other| other == object)
        {
            entry.remove();
        }
    }
}
