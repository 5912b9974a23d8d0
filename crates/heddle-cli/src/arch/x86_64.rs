use heddle_elf::format::{self, RelocationType};
use heddle_glibc::{Cpu, Tunables};

pub const INITIAL_EXEC_RELOCATION: RelocationType = format::R_X86_64_TPOFF64;

/// The capability folders of glibc 2.36 and earlier, and their bits in `ld.so.cache`.
pub fn legacy_hwcaps(
    cpu: &Cpu,
    tunables: &Tunables,
    platform: Option<&'static [u8]>,
) -> (Vec<&'static [u8]>, u64) {
    const TLS_BIT: u64 = 1 << 63;
    let capabilities = cpu.hwcap(0) as u64 & tunables.hwcap_mask();
    let platform_bit = match platform {
        Some(b"haswell") => 1 << 50,
        Some(b"xeon_phi") => 1 << 51,
        _ => 0,
    };
    let has = |bit, name: &'static [u8]| (capabilities & bit != 0).then_some(name);
    let names = [
        Some(&b"tls"[..]),
        platform,
        has(4, b"avx512_1"),
        has(2, b"x86_64"),
    ];
    (
        names.into_iter().flatten().collect(),
        TLS_BIT | platform_bit | capabilities,
    )
}
