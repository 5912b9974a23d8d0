//! Namespaces: each has its own chain of objects, names, global scope and unique symbols.

use alloc::boxed::Box;
use alloc::rc::Rc;
use alloc::vec::Vec;
use core::cell::{RefCell, RefMut};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use hashbrown::HashTable;
use heddle_elf::hash::gnu_hash;
use heddle_sys::file::FileId;
use heddle_sys::text;

use crate::debugger::Rendezvous;
use crate::object::Phase;
use crate::published::AtomicRef;
use crate::scope::Scope;
use crate::search::SearchPath;
use crate::settings::host;
use crate::state::{self, State};
use crate::unique::UniqueSymbols;
use crate::{Error, Object, Ref, Result, close};

/// How many objects have ever joined a chain, and left one. Unwinders key caches on these.
pub(crate) static ADDS: AtomicUsize = AtomicUsize::new(0);
pub(crate) static REMOVALS: AtomicUsize = AtomicUsize::new(0);

pub(crate) static BASE: AtomicRef<Namespace> = AtomicRef::new();

/// Spreads a weak hash over all the bits that a hash table uses.
pub(crate) fn spread(hash: u64) -> u64 {
    let mixed = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ mixed >> 32
}

fn hash_of_name(name: &[u8]) -> u64 {
    spread(gnu_hash(name).into())
}

fn hash_of_file(file: Option<FileId>) -> u64 {
    spread(file.map_or(0, |file| file.inode ^ file.device << 32))
}

pub struct Namespace {
    pub id: usize,
    pub holds_auditor: bool,
    pub(crate) global: Scope,
    pub(crate) rendezvous: &'static Rendezvous,
    members: RefCell<Members>,
}

// SAFETY: `members` is only reached with the lock's `State` in hand.
unsafe impl Sync for Namespace {}

/// The objects that answer to a name, in the order of loading.
struct Named {
    name: Rc<[u8]>,
    first: Ref<Object>,
    others: Vec<Ref<Object>>,
}

/// What only the holder of the linker's lock may touch.
#[derive(Default)]
pub(crate) struct Members {
    last: Option<Ref<Object>>,
    length: usize,
    by_name: HashTable<Named>,
    by_file: HashTable<Ref<Object>>,
    pub unique: UniqueSymbols,
    /// The handles that the program holds; those that a libc opened for itself do not count.
    pub handles: usize,
    /// The calls under way, and the compartment's owner, that need it even while it is empty.
    pub users: usize,
    /// A compartment's name, its stand-in for `LD_LIBRARY_PATH`, and what it has from the host.
    pub label: Option<Vec<u8>>,
    pub library_path: Option<SearchPath>,
    shared: Vec<Ref<Object>>,
}

impl Members {
    pub fn by_name(&self, name: &[u8]) -> Option<Ref<Object>> {
        self.by_name
            .find(hash_of_name(name), |named| *named.name == *name)
            .map(|named| named.first)
    }

    pub fn by_file(&self, file: FileId) -> Option<Ref<Object>> {
        self.by_file
            .find(hash_of_file(Some(file)), |object| object.file == Some(file))
            .copied()
    }

    fn list_name(&mut self, name: &Rc<[u8]>, object: Ref<Object>) {
        match self
            .by_name
            .find_mut(hash_of_name(name), |named| named.name == *name)
        {
            Some(named) => named.others.push(object),
            None => {
                let named = Named {
                    name: name.clone(),
                    first: object,
                    others: Vec::new(),
                };
                self.by_name
                    .insert_unique(hash_of_name(name), named, |named| hash_of_name(&named.name));
            }
        }
    }

    pub fn list_file(&mut self, object: Ref<Object>) {
        if object.file.is_some() {
            self.by_file
                .insert_unique(hash_of_file(object.file), object, |object| {
                    hash_of_file(object.file)
                });
        }
    }
}

impl Namespace {
    pub fn is_base(&self) -> bool {
        self.id == 0
    }

    /// The chain, in the order of loading.
    pub fn objects(&self) -> impl Iterator<Item = Ref<Object>> + use<> {
        core::iter::successors(self.rendezvous.first(), |object| object.next())
    }

    pub(crate) fn members(&self, _proof_of_lock: &State) -> RefMut<'_, Members> {
        self.members.borrow_mut()
    }

    pub(crate) fn add_name(&self, state: &State, object: Ref<Object>, name: &[u8]) {
        let mut books = object.books(state);
        if *object.namespace == *self
            && !name.is_empty()
            && !books.names.iter().any(|known| **known == *name)
        {
            let name = Rc::from(name);
            self.members(state).list_name(&name, object);
            books.names.reserve_exact(1);
            books.names.push(name);
        }
    }

    /// After this, no `dlopen` finds the object.
    pub(crate) fn unlist(&self, state: &State, object: Ref<Object>) {
        let mut members = self.members(state);
        for name in &object.books(state).names {
            let Ok(mut entry) = members
                .by_name
                .find_entry(hash_of_name(name), |named| named.name == *name)
            else {
                continue;
            };
            let named = entry.get_mut();
            if named.first != object {
                named.others.retain(|&other| other != object);
            } else if named.others.is_empty() {
                entry.remove();
            } else {
                named.first = named.others.remove(0);
            }
        }
        if let Ok(entry) = members
            .by_file
            .find_entry(hash_of_file(object.file), |&other| other == object)
        {
            entry.remove();
        }
    }

    /// Links `object` in before `successor`, or at the end.
    pub(crate) fn chain(&self, state: &State, object: Ref<Object>, successor: Option<Ref<Object>>) {
        let mut members = self.members(state);
        let previous = successor.map_or(members.last, |successor| successor.map.previous.get());
        object.map.previous.set(previous);
        object.map.next.set(successor);
        self.join(&mut members, Some(object), successor);
        self.join(&mut members, previous, Some(object));
        members.length += 1;
        ADDS.fetch_add(1, Release);
        self.report(&members);
    }

    /// The object keeps its own links, so a walk that stands on it can go on.
    pub(crate) fn unchain(&self, state: &State, object: Ref<Object>) {
        let mut members = self.members(state);
        self.join(&mut members, object.map.previous.get(), object.next());
        members.length -= 1;
        REMOVALS.fetch_add(1, Release);
        self.report(&members);
    }

    fn join(
        &self,
        members: &mut Members,
        previous: Option<Ref<Object>>,
        next: Option<Ref<Object>>,
    ) {
        match previous {
            Some(previous) => previous.map.next.set(next),
            None => self.rendezvous.set_first(next),
        }
        match next {
            Some(next) => next.map.previous.set(previous),
            None => members.last = previous,
        }
    }

    pub(crate) fn report(&self, members: &Members) {
        if let Some(first) = self.rendezvous.first().filter(|_| self.is_base()) {
            host().chain_changed(&first, members.length, ADDS.load(Relaxed));
        }
    }
}

impl PartialEq for Namespace {
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self, other)
    }
}

/// All namespaces, by id.
pub(crate) struct Namespaces(Vec<(&'static Rendezvous, Option<Ref<Namespace>>)>);

impl Namespaces {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn get(&self, id: usize) -> Option<Ref<Namespace>> {
        self.0.get(id)?.1
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Ref<Namespace>> {
        self.0.iter().filter_map(|(_, namespace)| *namespace)
    }

    pub fn create_base(&mut self, rendezvous: &'static Rendezvous) -> Ref<Namespace> {
        self.0 = alloc::vec![(rendezvous, None)];
        let base = self.create(false);
        BASE.set(Some(base));
        base
    }

    /// A new namespace with the lowest free id, and one user.
    pub fn create(&mut self, holds_auditor: bool) -> Ref<Namespace> {
        let id = self
            .0
            .iter()
            .position(|(_, namespace)| namespace.is_none())
            .unwrap_or_else(|| {
                self.0
                    .push((self.0[self.0.len() - 1].0.append(self.0[0].0), None));
                self.0.len() - 1
            });
        let members = RefCell::new(Members {
            users: 1,
            ..Members::default()
        });
        let namespace = Ref::leak(Box::new(Namespace {
            id,
            holds_auditor,
            global: Scope::new(),
            rendezvous: self.0[id].0,
            members,
        }));
        self.0[id].1 = Some(namespace);
        namespace
    }
}

impl State {
    /// Takes one user from `namespace`, and ends it if nothing is left.
    pub(crate) fn leave_namespace(&mut self, namespace: Ref<Namespace>) {
        let shared = {
            let mut members = namespace.members(self);
            members.users -= 1;
            if members.users > 0 || members.length > 0 {
                return;
            }
            core::mem::take(&mut members.shared)
        };
        shared
            .into_iter()
            .for_each(|object| self.release_hold(object));
        self.namespaces.0[namespace.id].1 = None;
        // SAFETY: it has no objects and no id, through which it could be reached.
        unsafe { self.garbage.retire(namespace) };
    }
}

pub struct Compartment<'a> {
    pub name: &'a [u8],
    pub search_path: Option<&'a [u8]>,
    /// The names of libraries in the base namespace.
    pub shared: &'a [&'a [u8]],
}

/// A namespace that lasts at least until [`release_compartment`].
pub fn create_compartment(compartment: &Compartment) -> Result<Ref<Namespace>> {
    let state = &mut *state::enter()?;
    let base = BASE.get().expect("the program has started");
    let mut shared = Vec::new();
    for name in compartment.shared {
        let object = base
            .members(state)
            .by_name(name)
            .filter(|object| object.phase() > Phase::Mapped);
        let missing = || {
            Error::new(
                name,
                text![
                    "not loaded in the host, so compartment ",
                    compartment.name,
                    " cannot share it"
                ],
            )
        };
        shared.push(object.ok_or_else(missing)?);
    }
    let shared = crate::order::breadth_first(state, &shared);
    let library_path = compartment
        .search_path
        .map(|path| state.library_path_from(path));
    let namespace = state.namespaces.create(false);
    let mut members = namespace.members(state);
    for &object in &shared {
        object.holders.fetch_add(1, SeqCst);
        object
            .books(state)
            .names
            .iter()
            .for_each(|name| members.list_name(name, object));
        members.list_file(object);
    }
    (members.label, members.library_path, members.shared) =
        (Some(compartment.name.into()), library_path, shared);
    Ok(namespace)
}

pub fn release_compartment(namespace: Ref<Namespace>) -> Result<()> {
    let mut state = state::enter()?;
    state.leave_namespace(namespace);
    close::unload_unused(&mut state);
    Ok(())
}
