//! The GNU property note.

use crate::format::{GnuPropertyType, NT_GNU_PROPERTY_TYPE_0};
use crate::u32_at;

/// A 32-bit property from the contents of `PT_GNU_PROPERTY`.
pub fn property(note: &[u8], wanted: GnuPropertyType) -> Option<u32> {
    if u32_at(note, 0)? != 4
        || u32_at(note, 8)? != NT_GNU_PROPERTY_TYPE_0.0
        || note.get(12..16)? != b"GNU\0"
    {
        return None;
    }
    let mut rest = note.get(16..16 + u32_at(note, 4)? as usize)?;
    loop {
        let size = u32_at(rest, 4)? as usize;
        if u32_at(rest, 0)? == wanted.0 && size == 4 {
            return u32_at(rest, 8);
        }
        rest = rest.get(8 + size.next_multiple_of(8)..)?;
    }
}
