//! String tables.

use core::ffi::CStr;

#[derive(Clone, Copy, Default)]
pub struct Strings<'a>(pub &'a [u8]);

impl<'a> Strings<'a> {
    #[inline]
    pub fn c_str(self, offset: usize) -> Option<&'a CStr> {
        CStr::from_bytes_until_nul(self.0.get(offset..)?).ok()
    }

    #[inline]
    pub fn get(self, offset: usize) -> Option<&'a [u8]> {
        let rest = self.0.get(offset..)?;
        let (words, tail) = rest.as_chunks::<8>();
        for (index, word) in words.iter().enumerate() {
            // Sets the top bit of the first zero byte, and of none before it.
            let word = u64::from_le_bytes(*word);
            let zeroes = word.wrapping_sub(0x0101_0101_0101_0101) & !word & 0x8080_8080_8080_8080;
            if zeroes != 0 {
                return Some(&rest[..index * 8 + zeroes.trailing_zeros() as usize / 8]);
            }
        }
        Some(&rest[..words.len() * 8 + tail.iter().position(|&byte| byte == 0)?])
    }

    /// Whether the string at `offset` is `name`, without measuring it first.
    #[inline]
    pub fn holds(self, offset: usize, name: &[u8]) -> bool {
        match self.0.get(offset..offset + name.len() + 1) {
            Some([text @ .., 0]) => core::ptr::eq(text, name) || same_bytes(text, name),
            _ => false,
        }
    }
}

/// Compares slices of one length. Names are short, so a call to `memcmp` would cost the most.
#[inline]
fn same_bytes(left: &[u8], right: &[u8]) -> bool {
    match (left.last_chunk::<8>(), right.last_chunk::<8>()) {
        (Some(left_end), Some(right_end)) => {
            left_end == right_end
                && left.as_chunks::<8>().0.iter().zip(right.as_chunks::<8>().0).all(|(a, b)| a == b)
        }
        _ => left.iter().zip(right).all(|(a, b)| a == b),
    }
}
