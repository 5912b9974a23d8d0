//! Opening, reading and identifying files.

use alloc::vec::Vec;
use core::ffi::CStr;
use core::mem::MaybeUninit;
use core::time::Duration;

use linux_raw_sys::general::PATH_MAX;
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::{self, Errno};

pub struct File(OwnedFd);

/// Which file this is, on this machine, for as long as it exists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

#[derive(Clone, Copy)]
pub struct Status {
    pub id: FileId,
    pub size: u64,
    pub mode: u32,
    pub owner: u32,
    pub modified: Duration,
    pub changed: Duration,
}

impl From<fs::Stat> for Status {
    fn from(stat: fs::Stat) -> Self {
        Self {
            id: FileId { device: stat.st_dev, inode: stat.st_ino },
            size: stat.st_size as u64,
            mode: stat.st_mode,
            owner: stat.st_uid,
            modified: Duration::new(stat.st_mtime as u64, stat.st_mtime_nsec as u32),
            changed: Duration::new(stat.st_ctime as u64, stat.st_ctime_nsec as u32),
        }
    }
}

impl Status {
    pub fn of(path: &CStr) -> io::Result<Self> {
        fs::stat(path).map(Self::from)
    }

    pub fn is_directory(&self) -> bool {
        FileType::from_raw_mode(self.mode) == FileType::Directory
    }

    pub fn is_regular(&self) -> bool {
        FileType::from_raw_mode(self.mode) == FileType::RegularFile
    }

    pub fn is_set_user_id(&self) -> bool {
        self.mode & Mode::SUID.bits() != 0
    }
}

impl File {
    /// Opens `path` for reading, without waiting if it is a FIFO.
    pub fn open(path: &CStr) -> io::Result<Self> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        Self::open_with(path, flags, Mode::empty())
    }

    pub fn open_with(path: &CStr, flags: OFlags, mode: Mode) -> io::Result<Self> {
        // `openat`, as the stock loader uses: seccomp filters are written to allow that one.
        io::retry_on_intr(|| fs::openat(fs::CWD, path, flags, mode)).map(Self)
    }

    /// A descriptor of the loader's own for the same open file.
    pub fn duplicate(descriptor: i32) -> io::Result<Self> {
        if descriptor < 0 {
            return Err(Errno::BADF);
        }
        // SAFETY: duplicating a closed descriptor only fails.
        io::fcntl_dupfd_cloexec(unsafe { BorrowedFd::borrow_raw(descriptor) }, 0).map(Self)
    }

    pub fn status(&self) -> io::Result<Status> {
        fs::fstat(&self.0).map(Status::from)
    }

    /// One read, which for a regular file is short only at its end.
    pub fn read_at<'a>(&self, buffer: &'a mut [u8], offset: u64) -> io::Result<&'a [u8]> {
        let length = io::retry_on_intr(|| io::pread(&self.0, &mut *buffer, offset))?;
        Ok(&buffer[..length])
    }

    /// The descriptor, which then stays open for good.
    pub fn leak(self) -> i32 {
        rustix::fd::IntoRawFd::into_raw_fd(self.0)
    }
}

impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The whole of a small file, which may be one of `/proc`'s.
pub fn read(path: &CStr) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let (mut contents, mut buffer) = (Vec::new(), [0; 2048]);
    loop {
        match file.read_at(&mut buffer, contents.len() as u64)? {
            [] => return Ok(contents),
            chunk => contents.extend_from_slice(chunk),
        }
    }
}

pub fn read_link(path: &CStr) -> io::Result<Vec<u8>> {
    let mut buffer = [MaybeUninit::uninit(); PATH_MAX as usize];
    Ok(fs::readlinkat_raw(fs::CWD, path, &mut buffer)?.0.to_vec())
}

pub fn write_all(descriptor: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[io::retry_on_intr(|| io::write(&descriptor, bytes))?..];
    }
    Ok(())
}
