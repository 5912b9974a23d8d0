//! The C functions that compiled Rust calls. They are not exported.
//!
//! Short lengths take two overlapping moves. `black_box` keeps the compiler from turning each
//! loop back into a call to the function that it is in.

use core::hint::black_box;

type Block = u128;
const BLOCK: usize = size_of::<Block>();

/// Calls `$action::<T>` with the largest `T` that `$length`, which is below 33, has room for.
macro_rules! by_width {
    ($length:expr, $action:ident($($argument:expr),*)) => {
        match $length {
            BLOCK.. => $action::<Block>($($argument),*),
            8.. => $action::<u64>($($argument),*),
            4.. => $action::<u32>($($argument),*),
            2.. => $action::<u16>($($argument),*),
            1 => $action::<u8>($($argument),*),
            0 => {}
        }
    };
}

#[inline(always)]
unsafe fn move_ends<T>(to: *mut u8, from: *const u8, length: usize) {
    let last = length - size_of::<T>();
    // SAFETY: the caller passes ranges of that length.
    unsafe {
        let ends = (from.cast::<T>().read_unaligned(), from.add(last).cast::<T>().read_unaligned());
        to.cast::<T>().write_unaligned(ends.0);
        to.add(last).cast::<T>().write_unaligned(ends.1);
    }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn memmove(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    type Pair = [Block; 2];
    const PAIR: usize = size_of::<Pair>();
    // SAFETY: C's contract. The direction keeps each part from being overwritten before it is read.
    unsafe {
        if length <= PAIR {
            by_width!(length, move_ends(to, from, length));
            return to;
        }
        let read = |offset| from.add(offset).cast::<Pair>().read_unaligned();
        let write = |offset, pair| to.add(offset).cast::<Pair>().write_unaligned(pair);
        let (last, goes_forward) = (length - PAIR, to.addr().wrapping_sub(from.addr()) >= length);
        let (first_pair, last_pair) = (read(0), read(last));
        let mut done = PAIR;
        while done < last {
            let offset = if goes_forward { done } else { last - done };
            write(offset, read(offset));
            done += PAIR;
            black_box(());
        }
        write(0, first_pair);
        write(last, last_pair);
    }
    to
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    // SAFETY: C's contract, which is the stricter.
    unsafe { memmove(to, from, length) }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn memset(to: *mut u8, value: i32, length: usize) -> *mut u8 {
    let pattern = [value as u8; 2 * BLOCK];
    // SAFETY: C's contract.
    unsafe {
        if length <= pattern.len() {
            by_width!(length, move_ends(to, pattern.as_ptr(), length));
            return to;
        }
        let (mut offset, last) = (0, length - pattern.len());
        while offset < last {
            to.add(offset).cast::<[u8; 2 * BLOCK]>().write(pattern);
            offset += pattern.len();
            black_box(());
        }
        to.add(last).cast::<[u8; 2 * BLOCK]>().write(pattern);
    }
    to
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, length: usize) -> i32 {
    let mut offset = 0;
    // SAFETY: C's contract.
    unsafe {
        while offset + 8 <= length
            && left.add(offset).cast::<u64>().read_unaligned()
                == right.add(offset).cast::<u64>().read_unaligned()
        {
            offset += 8;
        }
        while offset < length && *left.add(offset) == *right.add(offset) {
            offset += 1;
            black_box(());
        }
        if offset == length {
            0
        } else {
            i32::from(*left.add(offset)) - i32::from(*right.add(offset))
        }
    }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn bcmp(left: *const u8, right: *const u8, length: usize) -> i32 {
    // SAFETY: the same contract. Seen by name, the call would be turned into one to this function.
    unsafe { black_box(memcmp as unsafe extern "C" fn(_, _, _) -> _)(left, right, length) }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn strlen(text: *const u8) -> usize {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let skipped = text.addr() % 8;
    let mut pointer = text.wrapping_sub(skipped).cast::<u64>();
    // SAFETY: an aligned word that holds part of the string lies in one of the string's pages.
    let mut word = unsafe { pointer.read_volatile() } | ((1 << (8 * skipped)) - 1);
    loop {
        let zeroes = word.wrapping_sub(ONES) & !word & ONES << 7;
        if zeroes != 0 {
            return pointer.addr() + zeroes.trailing_zeros() as usize / 8 - text.addr();
        }
        pointer = pointer.wrapping_add(1);
        // SAFETY: as above.
        word = unsafe { pointer.read_volatile() };
    }
}
