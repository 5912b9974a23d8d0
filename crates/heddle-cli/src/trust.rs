//! Who could put other code in the loader's place.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Finds a file or folder, on the way to `path`, that someone other than root and `user` can
/// change. `writers` holds the mode bits that count as such.
pub fn weak_point(path: &Path, user: u32, writers: u32) -> io::Result<Option<PathBuf>> {
    let real = path.canonicalize()?;
    for part in path.ancestors().chain(real.ancestors()) {
        let status = part.metadata()?;
        let is_sticky = status.is_dir() && status.mode() & libc::S_ISVTX != 0;
        if ![0, user].contains(&status.uid()) || status.mode() & writers != 0 && !is_sticky {
            return Ok(Some(part.into()));
        }
    }
    Ok(None)
}
