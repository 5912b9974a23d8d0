//! A library with initial-exec TLS and no code, so that the self-test needs no compiler.

use std::mem::offset_of;

use heddle_elf::format::{self, DynamicTag, ProgramType};
use heddle_elf::{Dyn, FileHeader, NATIVE, ProgramHeader, Rela, Sym};
use object::pod::{Pod, bytes_of};

use crate::arch::INITIAL_EXEC_RELOCATION;

/// Many times what the stock loader keeps spare, and within Heddle's smallest default reserve.
pub const TLS_SIZE: usize = 16 << 10;

/// The first word of the block. The rest is zero.
pub const INITIAL_VALUE: u64 = 0x4865_6464_6c65_2121;

/// Where the loader puts the block's offset from the thread pointer.
pub const OFFSET_SLOT: usize = offset_of!(Library, slot);

/// The whole file, which is one segment.
#[derive(Clone, Copy)]
#[repr(C)]
struct Library {
    header: FileHeader,
    segments: [ProgramHeader; 4],
    dynamic: [Dyn; 10],
    relocation: Rela,
    null_symbol: Sym,
    /// The counts of buckets and of symbols, and one empty entry for each.
    hash: [u32; 4],
    strings: [u8; 8],
    slot: u64,
    tls_image: u64,
}

// SAFETY: it is made of integers, and has no padding.
unsafe impl Pod for Library {}

fn describe(entry: &mut ProgramHeader, kind: ProgramType, start: usize, sizes: [usize; 2]) {
    entry.p_type.set(NATIVE, kind);
    entry.p_flags.set(NATIVE, format::PF_R | format::PF_W);
    entry.p_offset.set(NATIVE, start as u64);
    entry.p_vaddr.set(NATIVE, start as u64);
    entry.p_filesz.set(NATIVE, sizes[0] as u64);
    entry.p_memsz.set(NATIVE, sizes[1] as u64);
    entry.p_align.set(NATIVE, 8);
}

pub fn bytes() -> Vec<u8> {
    // SAFETY: any bytes make a `Pod`.
    let mut library: Library = unsafe { std::mem::zeroed() };
    let header = &mut library.header;
    header.e_ident.magic = format::ELFMAG;
    header.e_ident.class = format::ELFCLASS64;
    header.e_ident.data = format::ELFDATA2LSB;
    header.e_ident.version = format::EV_CURRENT;
    header.e_type.set(NATIVE, format::ET_DYN);
    header.e_machine.set(NATIVE, heddle_elf::arch::MACHINE);
    header.e_version.set(NATIVE, 1);
    header.e_ehsize.set(NATIVE, size_of::<FileHeader>() as u16);
    header.e_phoff.set(NATIVE, offset_of!(Library, segments) as u64);
    header.e_phentsize.set(NATIVE, size_of::<ProgramHeader>() as u16);
    header.e_phnum.set(NATIVE, library.segments.len() as u16);

    let [load, dynamic, tls, stack] = &mut library.segments;
    let (dynamic_start, dynamic_size) =
        (offset_of!(Library, dynamic), size_of_val(&library.dynamic));
    describe(load, format::PT_LOAD, 0, [size_of::<Library>(); 2]);
    load.p_align.set(NATIVE, heddle_sys::memory::page_size() as u64);
    describe(dynamic, format::PT_DYNAMIC, dynamic_start, [dynamic_size; 2]);
    describe(tls, format::PT_TLS, offset_of!(Library, tls_image), [8, TLS_SIZE]);
    describe(stack, format::PT_GNU_STACK, 0, [0; 2]);

    let entries: [(DynamicTag, usize); _] = [
        (format::DT_HASH, offset_of!(Library, hash)),
        (format::DT_STRTAB, offset_of!(Library, strings)),
        (format::DT_STRSZ, library.strings.len()),
        (format::DT_SYMTAB, offset_of!(Library, null_symbol)),
        (format::DT_SYMENT, size_of::<Sym>()),
        (format::DT_RELA, offset_of!(Library, relocation)),
        (format::DT_RELASZ, size_of::<Rela>()),
        (format::DT_RELAENT, size_of::<Rela>()),
        (format::DT_FLAGS, format::DF_STATIC_TLS.0 as usize),
    ];
    for (entry, (tag, value)) in library.dynamic.iter_mut().zip(entries) {
        entry.d_tag.set(NATIVE, tag);
        entry.d_val.set(NATIVE, value as u64);
    }
    let relocation = &mut library.relocation;
    relocation.r_offset.set(NATIVE, OFFSET_SLOT as u64);
    relocation.r_info.set(NATIVE, INITIAL_EXEC_RELOCATION.0.into());
    library.hash = [1, 1, 0, 0];
    library.tls_image = INITIAL_VALUE;
    bytes_of(&library).to_vec()
}
