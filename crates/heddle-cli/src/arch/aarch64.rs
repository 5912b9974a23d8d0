use heddle_elf::format::{self, RelocationType};
use heddle_glibc::{Cpu, Tunables};

pub const INITIAL_EXEC_RELOCATION: RelocationType = format::R_AARCH64_TLS_TPREL;

/// The capability folders of glibc 2.36 and earlier, and their bits in `ld.so.cache`.
pub fn legacy_hwcaps(
    _cpu: &Cpu,
    tunables: &Tunables,
    platform: Option<&'static [u8]>,
) -> (Vec<&'static [u8]>, u64) {
    const TLS_BIT: u64 = 1 << 63;
    // SAFETY: takes no pointers.
    let hwcap = unsafe { libc::getauxval(libc::AT_HWCAP) };
    let atomics = hwcap & tunables.hwcap_mask() & libc::HWCAP_ATOMICS;
    let names = [
        Some(&b"tls"[..]),
        platform,
        (atomics != 0).then_some(b"atomics"),
    ];
    (names.into_iter().flatten().collect(), TLS_BIT | atomics)
}
