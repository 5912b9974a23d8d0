//! The job that Heddle exists for, in miniature. It runs in a process of its own.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::{Barrier, OnceLock};
use std::{io, slice, thread};

use anyhow::{Context, Result, bail, ensure};

use super::library::{self, INITIAL_VALUE, OFFSET_SLOT, TLS_SIZE};
use crate::Verdict;

pub const THREADS: usize = 8;
const STACK_SIZE: usize = 256 << 10;

/// Opens the library, and returns its block's offset from the thread pointer.
fn load_library() -> Result<isize> {
    // SAFETY: a C string.
    let descriptor = unsafe { libc::memfd_create(c"heddle-self-test".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error()).context("cannot make the test library");
    }
    // SAFETY: a new descriptor.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(&library::bytes())?;
    let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    // SAFETY: the library has no code. A handle is a `link_map`, which starts with the base.
    unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        if handle.is_null() {
            bail!("{}", CStr::from_ptr(libc::dlerror()).to_string_lossy());
        }
        Ok(*((*handle.cast::<usize>() + OFFSET_SLOT) as *const isize))
    }
}

/// Whether the calling thread's block starts out right and is its own. `wait` lets the other
/// threads write theirs.
fn block_is_sound(offset: isize, mark: u64, wait: impl FnOnce()) -> bool {
    let block = heddle_sys::arch::thread_pointer().wrapping_offset(offset).cast::<u64>();
    let words = TLS_SIZE / size_of::<u64>();
    // SAFETY: where initial-exec code would find the block. Volatile, in case it is shared.
    unsafe {
        let initial = slice::from_raw_parts(block, words);
        let is_fresh = initial[0] == INITIAL_VALUE && initial[1..].iter().all(|&word| word == 0);
        (0..words).for_each(|index| block.add(index).write_volatile(mark));
        wait();
        is_fresh && (0..words).all(|index| block.add(index).read_volatile() == mark)
    }
}

pub fn run() -> Result<Verdict> {
    // SAFETY: a C string.
    let version = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"heddle_version".as_ptr()) };
    ensure!(!version.is_null(), "the system's loader ran the test");

    static OFFSET: OnceLock<isize> = OnceLock::new();
    static ALL: Barrier = Barrier::new(THREADS + 1);
    let meet = || _ = ALL.wait();
    let spawn = |mark| {
        thread::Builder::new().stack_size(STACK_SIZE).spawn(move || {
            meet();
            block_is_sound(*OFFSET.wait(), mark, meet)
        })
    };
    let threads: io::Result<Vec<_>> = (1..=THREADS as u64).map(spawn).collect();
    let threads = threads.context("cannot start a thread")?;
    meet();
    let offset = load_library()?;
    OFFSET.get_or_init(|| offset);
    ensure!(block_is_sound(offset, u64::MAX, meet), "the main thread's variables are wrong");
    for thread in threads {
        ensure!(
            thread.join().is_ok_and(|is_sound| is_sound),
            "a live thread's variables are wrong"
        );
    }
    // This one gets a stack that another has used.
    let later = thread::Builder::new().stack_size(STACK_SIZE);
    let later = later.spawn(move || block_is_sound(offset, 0, || {}))?;
    ensure!(later.join().is_ok_and(|is_sound| is_sound), "a later thread's variables are wrong");
    Ok(Verdict::Fine)
}
