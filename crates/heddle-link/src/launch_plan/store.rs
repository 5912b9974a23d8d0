//! The folder of plans. Whatever goes wrong here costs time and nothing else.

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::mem::MaybeUninit;
use core::time::Duration;

use heddle_sys::file::{self, File, Status};
use heddle_sys::memory::Mapping;
use heddle_sys::process::{self, Resource};
use heddle_sys::text;
use heddle_sys::text::{Hex, c_string};
use rustix::fs::{self, AtFlags, Mode, OFlags, RawDir};
use rustix::io::Errno;

use super::key::Key;

/// Every file that the loader leaves in the folder has this in its name.
pub const SUFFIX: &str = ".plan";

pub(super) const MAX_PLAN_SIZE: usize = 32 << 20;
const MAX_TOTAL_SIZE: u64 = 128 << 20;
const MAX_PLANS: usize = 256;

/// Where plans live, given the values of `XDG_CACHE_HOME` and `HOME`.
pub fn folder([cache_home, home]: [Option<&[u8]>; 2]) -> Option<Vec<u8>> {
    let is_absolute = |path: &&[u8]| path.starts_with(b"/");
    cache_home
        .filter(is_absolute)
        .map(|path| text![path, "/heddle"])
        .or_else(|| Some(text![home.filter(is_absolute)?, "/.cache/heddle"]))
}

fn name_of(key: &Key) -> Vec<u8> {
    text![Hex(key.name as usize, 16), SUFFIX]
}

/// A plan decides what code runs, so only the user may have been able to write it.
fn is_private(status: &Status) -> bool {
    status.owner == process::effective_user() && status.mode & 0o022 == 0
}

pub(super) fn read(folder: &[u8], key: &Key) -> Option<Mapping> {
    let file = File::open(&c_string(&text![folder, "/", name_of(key)])).ok()?;
    let status = file.status().ok().filter(|status| {
        status.is_regular() && is_private(status) && status.size <= MAX_PLAN_SIZE as u64 + 4096
    })?;
    Mapping::of_file(&file, status.size as usize, true).ok()
}

/// A seccomp filter may kill the process for calls that the stock loader never makes.
pub(super) fn may_write() -> bool {
    const UNFILTERED: &[u8] = b"Seccomp:\t0";
    file::read(c"/proc/self/status")
        .is_ok_and(|status| status.split(|&byte| byte == b'\n').any(|line| line == UNFILTERED))
}

fn parent_of(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|&byte| byte == b'/').unwrap_or(0)]
}

/// Makes `path`, and up to `levels` of its parents, but never in a folder of another user's:
/// `sudo` can keep `HOME`, and would leave its owner a cache that they cannot use.
fn create(path: &[u8], levels: usize) -> Option<()> {
    let parent = match Status::of(&c_string(parent_of(path))) {
        Err(Errno::NOENT) => create(parent_of(path), levels.checked_sub(1)?).map(|()| true)?,
        status => status.ok().map(|parent| {
            parent.owner == process::effective_user() || parent.mode & Mode::SVTX.bits() != 0
        })?,
    };
    (parent && matches!(fs::mkdir(&*c_string(path), Mode::RWXU), Ok(()) | Err(Errno::EXIST)))
        .then_some(())
}

fn open_folder(path: &[u8]) -> Option<File> {
    let open = || {
        File::open_with(
            &c_string(path),
            OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC,
            Mode::empty(),
        )
    };
    let folder = match open() {
        Err(Errno::NOENT) => create(path, 1).and_then(|()| open().ok())?,
        folder => folder.ok()?,
    };
    (folder.status().ok()?.owner == process::effective_user()).then_some(folder)
}

pub(super) fn write(folder: &[u8], key: &Key, parts: [&[u8]; 2]) -> Option<()> {
    let size = parts[0].len() + parts[1].len();
    // Passing the limit raises SIGXFSZ.
    if process::limit(Resource::Fsize).is_some_and(|limit| limit < size) {
        return None;
    }
    let folder = open_folder(folder)?;
    make_room(&folder, size as u64);
    let name = c_string(&name_of(key));
    let temporary = c_string(&text![
        &*name,
        ".",
        process::id(),
        ".",
        process::monotonic_time().subsec_nanos() as usize
    ]);
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = fs::openat(&folder, &*temporary, flags, Mode::RUSR | Mode::WUSR).ok()?;
    // No `fsync`: the checksum catches a file that a crash cuts short.
    let written = parts.iter().try_for_each(|part| file::write_all(&file, part));
    if written.and_then(|()| fs::renameat(&folder, &*temporary, &folder, &*name)).is_err() {
        let _ = fs::unlinkat(&folder, &*temporary, AtFlags::empty());
    }
    Some(())
}

/// Removes the files that were used longest ago, those of killed writers included.
fn make_room(folder: &File, wanted: u64) {
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut entries = RawDir::new(folder, &mut buffer);
    let mut plans: Vec<(Duration, u64, CString)> = Vec::new();
    while let Some(Ok(entry)) = entries.next() {
        let name = entry.file_name();
        if name.to_bytes().get(16..).is_some_and(|rest| rest.starts_with(SUFFIX.as_bytes()))
            && let Ok(stat) = fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
        {
            let used = Duration::new(stat.st_atime as u64, stat.st_atime_nsec as u32);
            plans.push((used, stat.st_size as u64, name.into()));
        }
    }
    let mut total = wanted + plans.iter().map(|(_, size, _)| size).sum::<u64>();
    while (total > MAX_TOTAL_SIZE || plans.len() >= MAX_PLANS)
        && let Some(oldest) = (0..plans.len()).min_by_key(|&index| plans[index].0)
    {
        let (_, size, name) = plans.swap_remove(oldest);
        let _ = fs::unlinkat(folder, &*name, AtFlags::empty());
        total -= size;
    }
}
