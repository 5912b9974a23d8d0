//! Where one build of libc keeps the data that it shares with the loader.
//!
//! The release number does not fix the offsets, because distributions backport fields. They come
//! from libc's debugger descriptors, from probes, and from rules that are checked against both.

mod descriptors;
pub(crate) mod probe;
mod unsupported;

use core::ffi::CStr;
use core::ops::RangeInclusive;

use crate::{arch, globals, link_map};
use descriptors::Descriptors;
use probe::Prober;
pub use unsupported::Unsupported;
pub(crate) use unsupported::check;

/// The minor numbers of the 2.x releases whose private contract has been reviewed.
pub const RELEASES: RangeInclusive<u8> = arch::RELEASES;

/// A mapped `libc.so.6`, which need not be relocated.
pub trait LibcImage {
    /// The address of a defined symbol. For an IFUNC that is the resolver, which is not run.
    fn symbol(&self, name: &CStr) -> Option<usize>;
    /// The writable `GLOB_DAT` slot of an imported symbol.
    fn import_slot(&self, name: &CStr) -> Option<*mut usize>;
    /// Whether the symbol is undefined in libc.
    fn imports(&self, name: &CStr) -> bool;
    /// Visits the names of the undefined `GLIBC_PRIVATE` symbols.
    fn private_imports(&self, visit: &mut dyn FnMut(&[u8]));
}

/// The offsets and release-dependent meanings of one build of libc.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub(crate) release: u8,
    pub(crate) global: GlobalLayout,
    pub(crate) read_only: ReadOnlyLayout,
    pub(crate) cpu: arch::CpuLayout,
    pub(crate) map: MapLayout,
    pub(crate) thread: ThreadLayout,
}

/// The anchors of `_rtld_global`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct GlobalLayout {
    pub write_lock: usize,
    pub slotinfo_list: usize,
    pub stack_used: usize,
}

/// The anchors of `_rtld_global_ro`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ReadOnlyLayout {
    pub tls_static_size: usize,
    pub clock_gettime: usize,
    pub hwcap2: usize,
    pub tls_get_addr_soft: usize,
    pub find_object: Option<usize>,
    pub dlfcn_hook: usize,
    /// Early builds of 2.34 and 2.35 use the hook only while `_dl_init_all_dirs` is null.
    pub hook_needs_null_dirs: bool,
}

/// The anchors of `struct link_map`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MapLayout {
    pub phdr: usize,
    pub tls_modid: usize,
}

/// The anchors of `struct pthread`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ThreadLayout {
    pub size: usize,
    pub list: usize,
    pub specific: usize,
    pub report_events: usize,
    pub stack_block: usize,
    pub rseq: RseqPlace,
}

/// Where libc looks for a thread's restartable-sequence area.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RseqPlace {
    /// This libc does not use rseq.
    Nowhere,
    /// In the last 32 bytes of `struct pthread`.
    Descriptor,
    /// In static TLS, at `__rseq_offset` from the thread pointer.
    StaticTls,
}

/// The offsets whose probes run code in parts of libc that a small program never touches.
#[derive(Clone, Copy)]
pub(crate) struct DistantFields {
    pub clock_gettime: usize,
    pub hwcap2: usize,
    pub cpu: arch::CpuLayout,
}

/// A build whose distant fields are known from its debugging information.
pub(crate) struct ReviewedBuild {
    /// The release; the offsets of `_dl_tls_static_size` and `_dl_tls_get_addr_soft`, which enclose
    /// those fields; the offset of `l_tls_modid`; the size of `struct pthread`.
    pub shape: (u8, usize, usize, usize, usize),
    pub fields: DistantFields,
}

/// A function of the vDSO that has a slot in `_rtld_global_ro`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(dead_code, reason = "each machine has some of them")]
pub(crate) enum VdsoSlot {
    ClockGettime,
    Gettimeofday,
    Time,
    Getcpu,
    ClockGetres,
}

impl ReadOnlyLayout {
    /// How far `_dl_init_all_dirs` lies below the first vDSO slot.
    pub const DIRS_BELOW_VDSO: usize = 24;
    /// The size of the vDSO slots that every build has. One for `getrandom` may follow.
    pub const VDSO_SIZE: usize = arch::VDSO_SLOTS.len() * 8;
}

impl Layout {
    /// Measures a libc by calling a few of its functions on scratch copies of the loader's globals.
    ///
    /// # Safety
    /// `libc` must describe a mapped glibc whose code no other thread runs. The thread pointer must
    /// point at a real thread or at 4 KiB of zeroes with a self pointer.
    pub unsafe fn measure(libc: &dyn LibcImage) -> Result<Self, Unsupported> {
        // SAFETY: the caller's promise.
        unsafe { Self::measure_with(libc, arch::REVIEWED_BUILDS) }
    }

    /// Builds that match an entry of `reviewed` are spared the page faults of the distant probes.
    pub(crate) unsafe fn measure_with(
        libc: &dyn LibcImage,
        reviewed: &[ReviewedBuild],
    ) -> Result<Self, Unsupported> {
        // SAFETY: the caller vouches for the addresses that `libc` gives.
        let descriptors = unsafe { Descriptors::new(libc) };
        let release = descriptors.release()?;
        check_imports(libc)?;
        let thread = descriptors.thread(release)?;
        let slotinfo_list =
            descriptors.offset(c"_thread_db_rtld_global__dl_tls_dtv_slotinfo_list")?;
        let stack_used = descriptors.offset(c"_thread_db_rtld_global__dl_stack_used")?;
        let stack_user = descriptors.offset(c"_thread_db_rtld_global__dl_stack_user")?;
        check(
            stack_used == slotinfo_list + 56
                && stack_user == stack_used + 16
                && stack_used + 72 <= size_of::<globals::RtldGlobal>()
                && slotinfo_list <= size_of::<probe::Scratch>(),
            "thread lists",
        )?;

        // On the heap, where the next objects reuse its pages.
        let mut scratch = probe::Scratch::zeroed();
        // SAFETY: the caller's promise; the release and the imports are ones that the probes know.
        let prober = unsafe { Prober::attach(libc, &mut scratch)? };
        let walk = prober.phdr_walk()?;
        check(
            walk.map.tls_modid == descriptors.offset(c"_thread_db_link_map_l_tls_modid")?
                && walk.map.tls_modid
                    == descriptors.offset(c"_thread_db_link_map_l_tls_offset")? + 8
                && link_map::fits(walk.map),
            "link map",
        )?;
        check(walk.write_lock + 128 <= slotinfo_list - 16, "loader locks")?;

        let tls_static_size = prober.tls_static_size()?;
        let soft = walk.tls_get_addr_soft;
        let shape = (release, tls_static_size, soft, walk.map.tls_modid, thread.size);
        let distant = match reviewed.iter().find(|build| build.shape == shape) {
            Some(build) => build.fields,
            None => prober.distant_fields()?,
        };
        let dirs = distant.clock_gettime.wrapping_sub(ReadOnlyLayout::DIRS_BELOW_VDSO);
        check(
            distant.cpu.end() <= tls_static_size
                && (tls_static_size + 16..soft).contains(&dirs)
                && matches!(
                    distant.hwcap2.wrapping_sub(distant.clock_gettime + ReadOnlyLayout::VDSO_SIZE),
                    0 | 8
                )
                && matches!(soft.wrapping_sub(distant.hwcap2), 72 | 88),
            "vDSO table",
        )?;

        let find_object = prober.find_object()?;
        let dlfcn_hook = prober.dlfcn_hook(dirs)?;
        // One more pointer precedes the hook up to 2.35 and from 2.42.
        let last_known = find_object.unwrap_or(soft);
        check(
            find_object.is_none_or(|offset| offset == soft + 16)
                && dlfcn_hook == last_known + if (36..42).contains(&release) { 8 } else { 16 },
            "function table",
        )?;

        Ok(Self {
            release,
            global: GlobalLayout { write_lock: walk.write_lock, slotinfo_list, stack_used },
            read_only: ReadOnlyLayout {
                tls_static_size,
                clock_gettime: distant.clock_gettime,
                hwcap2: distant.hwcap2,
                tls_get_addr_soft: soft,
                find_object,
                dlfcn_hook,
                hook_needs_null_dirs: release <= 35 && prober.hook_depends_on(dirs)?,
            },
            cpu: distant.cpu,
            map: walk.map,
            thread,
        })
    }

    /// The minor number of the release: 36 for glibc 2.36.
    pub fn release(&self) -> u8 {
        self.release
    }

    /// The size of `struct pthread`.
    pub fn thread_size(&self) -> usize {
        self.thread.size
    }

    /// Where this libc keeps a thread's rseq area.
    pub fn rseq_place(&self) -> RseqPlace {
        self.thread.rseq
    }

    /// Whether this is the RHEL 9 line of 2.34, which has many later changes, rseq among them.
    pub fn is_enterprise_2_34(&self) -> bool {
        self.release == 34 && self.thread.rseq != RseqPlace::Nowhere
    }
}

/// A private import that no reviewed release has stands for a duty that the loader does not know.
fn check_imports(libc: &dyn LibcImage) -> Result<(), Unsupported> {
    let mut result = Ok(());
    libc.private_imports(&mut |name| match name {
        b"_rtld_global"
        | b"_rtld_global_ro"
        | b"_dl_argv"
        | b"__libc_enable_secure"
        | b"_dl_allocate_tls"
        | b"_dl_allocate_tls_init"
        | b"_dl_deallocate_tls"
        | b"__nptl_change_stack_perm"
        | b"_dl_find_dso_for_object"
        | b"__tunable_get_val"
        | b"__tunable_is_initialized"
        | b"_dl_audit_preinit"
        | b"_dl_audit_symbind_alt"
        | b"__rtld_global_ro_memset_non_temporal_threshold"
        | b"_dl_signal_error"
        | b"_dl_signal_exception"
        | b"_dl_catch_exception"
        | b"_dl_exception_create"
        | b"_dl_fatal_printf"
        | b"_dl_rtld_di_serinfo" => {}
        _ if arch::GUARD_IMPORTS.iter().any(|guard| guard.to_bytes() == name) => {}
        _ => result = Err(Unsupported::Import(name.into())),
    });
    result
}
