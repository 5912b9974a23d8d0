mod lazy;
mod traced_plt;
mod vectors;

use core::ffi::CStr;

use heddle_elf::format::GNU_PROPERTY_X86_ISA_1_NEEDED;

pub(crate) use self::lazy::{can_bind_lazily, lazy_stub};
pub(crate) use self::traced_plt::{PLT_ENTER, PLT_EXIT, traced_stub};
pub(crate) use self::vectors::keeping_vectors;
pub use self::vectors::{VectorState, set_vector_state};
use crate::search::Candidate;
use crate::{Error, Image, Object, Result, settings};

pub(crate) const LINK_MAP_SIZE: usize = 1216;

pub(crate) const MULTIARCH_PROBE: &CStr = c"/usr/lib/x86_64-linux-gnu";
pub(crate) const MULTIARCH_DIRECTORIES: [&str; 4] =
    ["/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib", "/usr/lib"];

pub(crate) const OLDEST_AUDIT_VERSION: u32 = 1;

/// No page attribute guards branches on this machine.
pub(crate) fn protect_code(_image: &Image, _candidate: &Candidate) -> Result<()> {
    Ok(())
}

/// Refuses an object that was built for a later processor.
pub(crate) fn check_processor(object: &Object) -> Result<()> {
    let levels = object.image.property(GNU_PROPERTY_X86_ISA_1_NEEDED).unwrap_or(0);
    if levels >> settings().isa_level == 0 {
        Ok(())
    } else {
        Err(Error::new(object.name(), "CPU ISA level is lower than required"))
    }
}
