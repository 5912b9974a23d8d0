//! The text of `--list-tunables`.

use alloc::format;
use alloc::vec::Vec;

use super::catalogue::{Kind, Range};
use super::libc_build::Build;
use super::{Tunable, Tunables};
use crate::{Cpu, Layout};

impl Tunables {
    /// What the stock loader of this libc prints for `--list-tunables`. Call [`Self::bind`] first.
    pub fn listing(&self, layout: &Layout, cpu: &Cpu) -> Vec<u8> {
        let derived = cpu.derived_tunables(layout, self);
        let mut out = Vec::new();
        for tunable in Build::of(layout).tunables() {
            let (value, Range { min, max }) = match derived.iter().find(|entry| entry.0 == tunable)
            {
                Some(&(_, value, range)) => (value, range),
                // Older releases keep this default in libc alone.
                None if tunable == Tunable::TopPad && layout.release < 37 => {
                    (self.number(tunable).unwrap_or(0), tunable.range())
                }
                None => (self.value(tunable), tunable.range()),
            };
            out.extend(tunable.name().bytes().chain(*b":"));
            match tunable.kind() {
                Kind::Int => out.extend(format!(" {value} (min: {min}, max: {max})").bytes()),
                Kind::Size => {
                    out.extend(format!(" {value:#x} (min: {min:#x}, max: {max:#x})").bytes())
                }
                Kind::Text => out.extend(
                    self.text(tunable).into_iter().flat_map(|text| b" ".iter().chain(text)),
                ),
            }
            out.push(b'\n');
        }
        out
    }
}
