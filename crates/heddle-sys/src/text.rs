//! Building messages and paths from bytes, since file and symbol names need not be UTF-8.

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::CStr;

/// Concatenates [`Text`] values into a `Vec<u8>`.
#[macro_export]
macro_rules! text {
    ($($part:expr),* $(,)?) => { $crate::text::join(&[$(&$part),*]) };
}

pub trait Text {
    fn append_to(&self, out: &mut Vec<u8>);
}

pub fn join(parts: &[&dyn Text]) -> Vec<u8> {
    let mut out = Vec::with_capacity(96);
    for part in parts {
        part.append_to(&mut out);
    }
    out
}

/// `bytes` up to any NUL, as a C string.
pub fn c_string(bytes: &[u8]) -> CString {
    let end = bytes.iter().position(|&byte| byte == 0);
    CString::new(&bytes[..end.unwrap_or(bytes.len())]).unwrap_or_default()
}

/// The entries of a list, without the empty ones.
pub fn entries<'a>(list: &'a [u8], separators: &'static [u8]) -> impl Iterator<Item = &'a [u8]> {
    list.split(|byte| separators.contains(byte)).filter(|entry| !entry.is_empty())
}

/// The two sides of `name=value`.
pub fn split_pair(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let equals = text.iter().position(|&byte| byte == b'=')?;
    Some((&text[..equals], &text[equals + 1..]))
}

/// The decimal number that `digits` spells, if it fits.
pub fn parse_decimal(digits: &[u8]) -> Option<usize> {
    core::str::from_utf8(digits).ok()?.parse().ok()
}

/// A size as people write it: `65536`, `512k`, `64 MiB`.
pub fn parse_size(text: &[u8]) -> Option<usize> {
    let text = text.trim_ascii();
    let (digits, unit) =
        text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let shift = match &*unit.trim_ascii().to_ascii_lowercase() {
        b"" | b"b" => 0,
        [prefix] | [prefix, b'b'] | [prefix, b'i'] | [prefix, b'i', b'b'] => {
            10 * (1 + b"kmg".iter().position(|known| known == prefix)?)
        }
        _ => return None,
    };
    parse_decimal(digits)?.checked_mul(1 << shift)
}

/// A number in hexadecimal, padded with zeroes to the given width.
pub struct Hex(pub usize, pub usize);

/// A decimal number, padded with spaces to the given width.
pub struct Padded(pub usize, pub usize);

fn append_number(out: &mut Vec<u8>, mut value: usize, base: usize, width: usize, pad: u8) {
    let start = out.len();
    while value != 0 || out.len() == start {
        out.push(b"0123456789abcdef"[value % base]);
        value /= base;
    }
    out.resize(out.len().max(start + width), pad);
    out[start..].reverse();
}

impl Text for Hex {
    fn append_to(&self, out: &mut Vec<u8>) {
        append_number(out, self.0, 16, self.1, b'0');
    }
}

impl Text for Padded {
    fn append_to(&self, out: &mut Vec<u8>) {
        append_number(out, self.0, 10, self.1, b' ');
    }
}

impl Text for usize {
    fn append_to(&self, out: &mut Vec<u8>) {
        Padded(*self, 0).append_to(out);
    }
}

impl Text for [u8] {
    fn append_to(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }
}

impl Text for Vec<u8> {
    fn append_to(&self, out: &mut Vec<u8>) {
        self[..].append_to(out);
    }
}

impl Text for str {
    fn append_to(&self, out: &mut Vec<u8>) {
        self.as_bytes().append_to(out);
    }
}

impl Text for CStr {
    fn append_to(&self, out: &mut Vec<u8>) {
        self.to_bytes().append_to(out);
    }
}

impl<T: Text + ?Sized> Text for &T {
    fn append_to(&self, out: &mut Vec<u8>) {
        (**self).append_to(out);
    }
}
