//! The AArch64 part of a libc's layout.

use core::ffi::CStr;
use core::ops::RangeInclusive;

use super::cpu::Features;
use crate::layout::probe::{Function, Prober};
use crate::layout::{DistantFields, ReviewedBuild, Unsupported, VdsoSlot, check};

pub(crate) const RELEASES: RangeInclusive<u8> = 36..=36;

/// The sizes of `struct pthread` whose last 32 bytes are known to be the rseq area, not padding.
pub(crate) const SIZES_ENDING_IN_RSEQ: [usize; 1] = [1856];

pub(crate) const MUTEX_SIZE: usize = 48;

/// From `l_phdr` to `l_map_start`.
pub(crate) const MAP_START_AFTER_PHDR: usize = 168;

/// The variables through which libc reads the stack guard and the pointer guard.
pub(crate) const GUARD_IMPORTS: [&CStr; 2] = [c"__stack_chk_guard", c"__pointer_chk_guard"];

/// The vDSO slots that every build has, in their order.
pub(crate) const VDSO_SLOTS: [VdsoSlot; 3] =
    [VdsoSlot::ClockGettime, VdsoSlot::Gettimeofday, VdsoSlot::ClockGetres];

/// `cpu_features` has one known form, which is only confirmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CpuLayout;

impl CpuLayout {
    pub fn end(&self) -> usize {
        Features::OFFSET + size_of::<Features>()
    }

    /// The choice of `memcpy` must follow the processor's identity, and SVE.
    pub fn measure(prober: &Prober<'_>) -> Result<Self, Unsupported> {
        const THUNDERX2: u64 = 0x431f_0af0;
        const A64FX: u64 = 0x460f_0010;
        let resolver = prober.function(c"memcpy")?;
        prober.mark(|_| 0);
        let choice = |identity, has_sve| {
            let features = Features { identity, has_sve, ..Features::default() };
            prober.read_only().set(Features::OFFSET, features);
            // SAFETY: a resolver only reads the globals. A plain `memcpy` would move no bytes.
            unsafe { resolver(0, 0, 0) }
        };
        check(
            choice(THUNDERX2, false) != choice(0, false)
                && choice(A64FX, true) != choice(A64FX, false),
            "CPU features",
        )?;
        Ok(Self)
    }
}

/// Whether a function's first instructions load a word from `offset` past a register.
pub(crate) fn starts_by_reading(function: Function, offset: usize) -> bool {
    const LOAD_WORD: u32 = 0x3e5;
    // SAFETY: libc's code is readable, and the function is far from its end.
    let code = unsafe { (function as *const [u32; 8]).read() };
    code.iter().any(|instruction| instruction >> 10 == LOAD_WORD << 12 | (offset / 8) as u32)
}

pub(crate) const REVIEWED_BUILDS: &[ReviewedBuild] = &[ReviewedBuild {
    shape: (36, 464, 624, 1192, 1856),
    fields: DistantFields { clock_gettime: 528, hwcap2: 552, cpu: CpuLayout },
}];
