//! Program headers, checked so that mapping and reading what they describe cannot fault.

use alloc::vec::Vec;
use core::ops::Range;

use crate::format::{self, PF_R, PF_W, PF_X};
use crate::{Contents, Damage, NATIVE, ProgramHeader, arch};

/// No address space is larger, and sums of such values cannot overflow.
const LIMIT: u64 = 1 << 56;

#[derive(Clone, Debug)]
pub struct Load {
    pub start: usize,
    /// Where the file's bytes end and zeroes begin.
    pub file_end: usize,
    pub end: usize,
    pub offset: usize,
    pub readable: bool,
    pub writable: bool,
    pub executable: bool,
}

#[derive(Clone, Debug)]
pub struct TlsSegment {
    pub image: Range<usize>,
    pub size: usize,
    pub alignment: usize,
}

/// All ranges are link-time addresses.
#[derive(Clone, Debug, Default)]
pub struct Segments {
    /// Ascending, and not empty.
    pub loads: Vec<Load>,
    pub alignment: usize,
    pub dynamic: Option<Range<usize>>,
    pub dynamic_is_writable: bool,
    pub relro: Option<Range<usize>>,
    pub tls: Option<TlsSegment>,
    pub eh_frame: Option<usize>,
    pub sframe: Option<usize>,
    pub executable_stack: bool,
}

/// The file's bytes for a segment that is only read once, such as `PT_INTERP`.
pub fn contents_of<'a>(
    kind: format::ProgramType,
    headers: &[ProgramHeader],
    contents: &impl Contents<'a>,
) -> Option<&'a [u8]> {
    let header = headers.iter().find(|header| header.p_type.get(NATIVE) == kind)?;
    contents.bytes(header.p_vaddr.get(NATIVE) as usize, header.p_filesz.get(NATIVE) as usize)
}

impl Segments {
    /// `file_size` is `None` for an object that is mapped already.
    pub fn parse(
        headers: &[ProgramHeader],
        file_size: Option<usize>,
        page_size: usize,
    ) -> Result<Self, Damage> {
        let mut segments = Self {
            loads: Vec::with_capacity(4),
            alignment: page_size,
            executable_stack: arch::STACK_IS_EXECUTABLE_BY_DEFAULT,
            ..Self::default()
        };
        for header in headers {
            segments.add(header, file_size, page_size)?;
        }
        if segments.loads.is_empty() {
            return Err("object file has no loadable segments");
        }
        Ok(segments)
    }

    fn add(
        &mut self,
        header: &ProgramHeader,
        file_size: Option<usize>,
        page_size: usize,
    ) -> Result<(), Damage> {
        let bounded = |value: u64| {
            (value < LIMIT)
                .then_some(value as usize)
                .ok_or("ELF program header has a size or address out of range")
        };
        let start = || bounded(header.p_vaddr.get(NATIVE));
        let in_file =
            || Ok::<_, Damage>(start()?..start()? + bounded(header.p_filesz.get(NATIVE))?);
        let in_memory =
            || Ok::<_, Damage>(start()?..start()? + bounded(header.p_memsz.get(NATIVE))?);
        let has = |flag: format::ProgramFlags| header.p_flags.get(NATIVE).0 & flag.0 != 0;
        let alignment = header.p_align.get(NATIVE);
        match header.p_type.get(NATIVE) {
            format::PT_LOAD => {
                if alignment.is_power_of_two() {
                    self.alignment = self.alignment.max(bounded(alignment)?);
                }
                let load = Load {
                    start: start()?,
                    file_end: in_file()?.end,
                    end: in_memory()?.end,
                    offset: bounded(header.p_offset.get(NATIVE))?,
                    readable: has(PF_R),
                    writable: has(PF_W),
                    executable: has(PF_X),
                };
                self.add_load(load, file_size, page_size)?;
            }
            // A file of debugging symbols keeps the header but not the contents.
            format::PT_DYNAMIC if !in_file()?.is_empty() => {
                (self.dynamic, self.dynamic_is_writable) = (Some(in_file()?), has(PF_W));
            }
            format::PT_TLS if !in_memory()?.is_empty() => {
                let tls = TlsSegment {
                    image: in_file()?,
                    size: in_memory()?.len(),
                    alignment: bounded(alignment.max(1))?,
                };
                if tls.image.len() > tls.size || !tls.alignment.is_power_of_two() {
                    return Err("TLS segment has an invalid size or alignment");
                }
                self.tls = Some(tls);
            }
            format::PT_GNU_RELRO => self.relro = Some(in_memory()?),
            format::PT_GNU_EH_FRAME => self.eh_frame = Some(start()?),
            format::PT_GNU_SFRAME => self.sframe = Some(start()?),
            format::PT_GNU_STACK => self.executable_stack = has(PF_X),
            _ => {}
        }
        Ok(())
    }

    fn add_load(
        &mut self,
        load: Load,
        file_size: Option<usize>,
        page_size: usize,
    ) -> Result<(), Damage> {
        if load.start % page_size != load.offset % page_size {
            return Err("ELF load command address/offset not page-aligned");
        }
        if load.file_end > load.end {
            return Err("ELF load command is larger in the file than in memory");
        }
        let stored = load.file_end - load.start;
        if stored > 0 && file_size.is_some_and(|size| load.offset + stored > size) {
            return Err("file is truncated: a segment extends past its end");
        }
        if load.start == load.end {
            return Ok(());
        }
        if let Some(previous) = self.loads.last_mut() {
            if load.start < previous.end {
                return Err("ELF load commands overlap or are out of order");
            }
            // A shared page gets the later segment's protection, which the earlier may not outrun.
            let shared_from = (load.start - load.start % page_size).max(previous.start);
            if previous.writable && !load.writable || previous.readable && !load.readable {
                previous.end = previous.end.min(shared_from);
                previous.file_end = previous.file_end.min(shared_from);
            }
        }
        self.loads.push(load);
        Ok(())
    }

    /// From the first loaded byte to the last.
    pub fn extent(&self) -> Range<usize> {
        self.loads[0].start..self.loads[self.loads.len() - 1].end
    }

    #[inline]
    pub fn load_at(&self, address: usize) -> Option<&Load> {
        self.loads.iter().find(|load| address < load.end).filter(|load| load.start <= address)
    }

    /// Where the file's bytes at `offset` are loaded.
    pub fn address_of_offset(&self, offset: usize, length: usize) -> Option<usize> {
        self.loads.iter().find_map(|load| {
            let address = load.start.checked_add(offset.checked_sub(load.offset)?)?;
            (address.checked_add(length)? <= load.file_end).then_some(address)
        })
    }
}
