//! `LD_DEBUG` output.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use heddle_elf::symbols::Query;
use heddle_sys::text::{Padded, Text};
use heddle_sys::{process, text};

use crate::{Object, settings};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Libs,
    Files,
    Relocation,
    Symbols,
    Bindings,
    Versions,
    Scopes,
    /// Constructors and destructors, which every other topic includes.
    Calls,
    Statistics,
}

#[derive(Default)]
pub struct Tracing {
    topics: u32,
    pub descriptor: i32,
}

impl Tracing {
    pub fn enable(&mut self, topic: Topic) {
        self.topics |= 1 << topic as u32;
    }

    pub fn is_on(&self) -> bool {
        self.topics != 0
    }
}

#[inline]
pub fn wants(topic: Topic) -> bool {
    settings().tracing.topics & 1 << topic as u32 != 0
}

/// Prints each line of the message after the process id, if the topic is on.
#[inline]
pub fn say(topic: Topic, message: impl Fn() -> Vec<u8>) {
    if wants(topic) {
        print(&message);
    }
}

#[cold]
fn print(message: &dyn Fn() -> Vec<u8>) {
    let (id, mut out) = (process::id(), Vec::new());
    for line in message().split(|&byte| byte == b'\n') {
        out.extend(text![Padded(id, 10), ":\t", line, "\n"]);
    }
    process::print(settings().tracing.descriptor, &out);
}

/// An object's name and namespace.
pub(crate) struct Named<'a>(pub &'a Object);

impl Text for Named<'_> {
    fn append_to(&self, out: &mut Vec<u8>) {
        out.extend(text![self.0.name(), " [", self.0.namespace.id, "]"]);
    }
}

#[inline]
pub(crate) fn binding(from: &Object, to: Option<&Object>, query: &Query) {
    if settings().tracing.is_on() && !heddle_sys::heap::lock().is_mine() {
        print_binding(from, to, query);
    }
}

#[cold]
fn print_binding(from: &Object, to: Option<&Object>, query: &Query) {
    say(Topic::Symbols, || text!["symbol=", query.name, ";  lookup for file=", Named(from)]);
    let version = query.version.name().map(|name| text![" [", name, "]"]).unwrap_or_default();
    if let Some(to) = to {
        say(Topic::Bindings, || {
            text![
                "binding file ",
                Named(from),
                " to ",
                Named(to),
                ": normal symbol `",
                query.name,
                "'",
                version
            ]
        });
    }
}

/// What `LD_DEBUG=statistics` reports.
pub struct Counter(AtomicUsize);

pub static LOOKUPS: Counter = Counter(AtomicUsize::new(0));
pub static REUSED_LOOKUPS: Counter = Counter(AtomicUsize::new(0));
pub static RELATIVE_RELOCATIONS: Counter = Counter(AtomicUsize::new(0));
pub static PLANNED_OBJECTS: Counter = Counter(AtomicUsize::new(0));

impl Counter {
    #[inline]
    pub(crate) fn add(&self, count: usize) {
        if wants(Topic::Statistics) {
            self.0.fetch_add(count, Relaxed);
        }
    }

    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }
}
