//! Which object an address belongs to.
//!
//! A sorted list in chunks. A change copies the list of chunks and the chunks that it touches,
//! so it stays cheap with many objects, and readers always see a whole snapshot.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::ops::Range;

use crate::published::{Garbage, Published};
use crate::{Object, Ref};

const CHUNK_SIZE: usize = 64;

type Entry = (Range<usize>, Ref<Object>);

/// Each chunk with its first address. Only the lock's holder touches the counts.
#[derive(Clone, Default)]
pub(crate) struct AddressMap(Vec<(usize, Rc<Vec<Entry>>)>);

static CURRENT: Published<AddressMap> = Published::new();

#[inline]
pub(crate) fn find(address: usize) -> Option<Ref<Object>> {
    let map = CURRENT.get()?;
    let (_, chunk) = map.0.get(map.chunk_for(address))?;
    let (range, object) = chunk.get(chunk.partition_point(|(range, _)| range.end <= address))?;
    range.contains(&address).then_some(*object)
}

pub(crate) fn update(garbage: &mut Garbage, change: impl FnOnce(&mut AddressMap)) {
    let mut map = CURRENT.get().map(|map| (*map).clone()).unwrap_or_default();
    change(&mut map);
    CURRENT.replace(Some(map), garbage);
}

impl AddressMap {
    #[inline]
    fn chunk_for(&self, address: usize) -> usize {
        self.0
            .partition_point(|(first, _)| *first <= address)
            .saturating_sub(1)
    }

    pub fn insert(&mut self, object: Ref<Object>) {
        object.image.for_each_range(|range| {
            if self.0.is_empty() {
                self.0.push(Default::default());
            }
            let index = self.chunk_for(range.start);
            let (first, chunk) = &mut self.0[index];
            let chunk = Rc::make_mut(chunk);
            chunk.insert(
                chunk.partition_point(|(other, _)| other.start < range.start),
                (range, object),
            );
            *first = chunk[0].0.start;
            if chunk.len() > CHUNK_SIZE {
                let upper = chunk.split_off(CHUNK_SIZE / 2);
                chunk.shrink_to_fit();
                self.0.insert(index + 1, (upper[0].0.start, Rc::new(upper)));
            }
        });
    }

    pub fn remove(&mut self, object: Ref<Object>) {
        object.image.for_each_range(|range| {
            let index = self.chunk_for(range.start);
            let Some((first, chunk)) = self.0.get_mut(index) else {
                return;
            };
            let chunk = Rc::make_mut(chunk);
            chunk.retain(|(_, other)| *other != object);
            match chunk.first() {
                Some((range, _)) => *first = range.start,
                None => drop(self.0.remove(index)),
            }
        });
    }
}
