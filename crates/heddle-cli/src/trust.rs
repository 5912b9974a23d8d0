//! Who could put other code in the loader's place, and who can run it.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Finds a file or folder, on the way to `path`, that someone other than root and `user` can
/// change. `writers` holds the mode bits that count as such. The folders that lead to `exempt`
/// are passed over.
pub fn weak_point(
    path: &Path,
    user: u32,
    writers: u32,
    exempt: Option<&Path>,
) -> io::Result<Option<PathBuf>> {
    let real = path.canonicalize()?;
    let is_exempt = |part: &&Path| exempt.is_some_and(|exempt| exempt.starts_with(part));
    for part in path.ancestors().chain(real.ancestors()).filter(|part| !is_exempt(part)) {
        let status = part.metadata()?;
        let is_sticky = status.is_dir() && status.mode() & libc::S_ISVTX != 0;
        if ![0, user].contains(&status.uid()) || status.mode() & writers != 0 && !is_sticky {
            return Ok(Some(part.into()));
        }
    }
    Ok(None)
}

/// Finds a file or folder that keeps other users from executing `path`.
pub fn closed_to_others(path: &Path) -> io::Result<Option<PathBuf>> {
    let real = path.canonicalize()?;
    for part in path.ancestors().chain(real.ancestors()) {
        if part.metadata()?.mode() & libc::S_IXOTH == 0 {
            return Ok(Some(part.into()));
        }
    }
    Ok(None)
}
