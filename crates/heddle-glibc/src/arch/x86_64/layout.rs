//! The x86-64 part of a libc's layout.

use core::ffi::CStr;
use core::ops::RangeInclusive;

use crate::layout::probe::{Function, Prober};
use crate::layout::{DistantFields, ReviewedBuild, Unsupported, VdsoSlot, check};

pub(crate) const RELEASES: RangeInclusive<u8> = 34..=43;

/// The sizes of `struct pthread` whose last 32 bytes are known to be the rseq area, not padding.
pub(crate) const SIZES_ENDING_IN_RSEQ: [usize; 2] = [2368, 2496];

pub(crate) const MUTEX_SIZE: usize = 40;

/// From `l_phdr` to `l_map_start`.
pub(crate) const MAP_START_AFTER_PHDR: usize = 176;

/// libc reads its guards from the TCB.
pub(crate) const GUARD_IMPORTS: [&CStr; 0] = [];

/// The vDSO slots that every build has, in their order.
pub(crate) const VDSO_SLOTS: [VdsoSlot; 5] = {
    use VdsoSlot::*;
    [ClockGettime, Gettimeofday, Time, Getcpu, ClockGetres]
};

/// Where `cpu_features` keeps its parts, as offsets in `_rtld_global_ro`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CpuLayout {
    pub leaf_count: usize,
    /// The twelve words that `sysconf` reports.
    pub cache_words: usize,
    pub numbering: Numbering,
}

/// How a build numbers the `preferred` bits from 10 up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Numbering {
    /// Bit 10 asks for `MAP_32BIT`.
    WithMap32Bit,
    /// That bit is absent, and the later ones move down.
    WithoutMap32Bit,
    /// No resolver shows it, so those bits stay clear.
    Unknown,
}

impl CpuLayout {
    pub const LEAVES: usize = 132;
    pub const LEAF_SIZE: usize = 32;

    pub fn preferred(&self) -> usize {
        Self::LEAVES + self.leaf_count * Self::LEAF_SIZE
    }

    /// The first of the cache sizes and thresholds that the string functions use.
    pub fn thresholds(&self) -> usize {
        self.preferred() + 28
    }

    pub fn has_memset_threshold(&self) -> bool {
        self.cache_words == self.thresholds() + 7 * 8
    }

    pub fn end(&self) -> usize {
        self.cache_words + 12 * 8
    }

    pub fn measure(prober: &Prober<'_>) -> Result<Self, Unsupported> {
        const SC_LEVEL1_ICACHE_SIZE: usize = 185;
        let leaf = prober.function(c"__x86_get_cpuid_feature_leaf")?;
        let sysconf = prober.function(c"sysconf")?;
        let in_place = |index: &usize| {
            let expected = prober.read_only().field(Self::LEAVES + index * Self::LEAF_SIZE);
            // SAFETY: the function only computes an address.
            unsafe { leaf(*index, 0, 0) == expected as usize }
        };
        prober.mark(|offset| offset);
        let mut layout = Self {
            leaf_count: (0..16).take_while(in_place).count(),
            // SAFETY: for this name the function returns a word of the globals.
            cache_words: unsafe { sysconf(SC_LEVEL1_ICACHE_SIZE, 0, 0) },
            numbering: Numbering::Unknown,
        };
        check(
            matches!(layout.leaf_count, 8..=10)
                && matches!(layout.cache_words.wrapping_sub(layout.thresholds()), 48 | 56),
            "CPU features",
        )?;

        // On a CPU without features, only "prefer ERMS" changes the choice of `memmove`.
        let resolver = prober.function(c"memmove")?;
        prober.mark(|_| 0);
        let choice = |preferred: u32| {
            prober.read_only().set(layout.preferred(), preferred);
            // SAFETY: a resolver only reads the globals. A plain `memmove` would move no bytes.
            unsafe { resolver(0, 0, 0) }
        };
        layout.numbering = match (choice(1 << 11) != choice(0), choice(1 << 12) != choice(0)) {
            (true, false) => Numbering::WithoutMap32Bit,
            (false, true) => Numbering::WithMap32Bit,
            _ => Numbering::Unknown,
        };
        Ok(layout)
    }
}

/// Whether a function's first instructions use `offset`, which is above 127, as a displacement.
pub(crate) fn starts_by_reading(function: Function, offset: usize) -> bool {
    // SAFETY: libc's code is readable, and the function is far from its end.
    let code = unsafe { (function as *const [u8; 32]).read() };
    code.windows(4).any(|bytes| bytes == (offset as u32).to_le_bytes())
}

const fn fields(
    clock_gettime: usize,
    hwcap2: usize,
    leaf_count: usize,
    cache_words: usize,
    numbering: Numbering,
) -> DistantFields {
    DistantFields { clock_gettime, hwcap2, cpu: CpuLayout { leaf_count, cache_words, numbering } }
}

#[rustfmt::skip]
pub(crate) const REVIEWED_BUILDS: &[ReviewedBuild] = &[
    ReviewedBuild { shape: (34, 680, 872, 1120, 2496), fields: fields(760, 800, 9, 496, Numbering::WithMap32Bit) },
    ReviewedBuild { shape: (36, 672, 848, 1152, 2368), fields: fields(736, 776, 9, 496, Numbering::WithoutMap32Bit) },
    ReviewedBuild { shape: (39, 728, 928, 1168, 2368), fields: fields(792, 840, 10, 528, Numbering::WithMap32Bit) },
    ReviewedBuild { shape: (41, 704, 904, 1168, 2368), fields: fields(768, 816, 10, 536, Numbering::WithMap32Bit) },
    ReviewedBuild { shape: (43, 672, 872, 1168, 2368), fields: fields(736, 784, 10, 536, Numbering::WithMap32Bit) },
];
