//! glibc on AArch64.

mod conventions;
mod cpu;
mod layout;
mod tcb;
mod tunable_ids;

pub use conventions::LOADER_NAMES;
pub(crate) use conventions::{
    ATTRIBUTES_SIZE, CAPABILITY_NAMES, PTHREAD_STACK_MIN, RSEQ_SIGNATURE, VDSO_NAMES,
    bytes_beyond_thread_pointer, call_resolver, platform_bit,
};
pub use cpu::Cpu;
pub(crate) use layout::{
    CpuLayout, GUARD_IMPORTS, MAP_START_AFTER_PHDR, MUTEX_SIZE, RELEASES, REVIEWED_BUILDS,
    SIZES_ENDING_IN_RSEQ, VDSO_SLOTS, starts_by_reading,
};
pub(crate) use tcb::{descriptor_offset, inherit_header, set_guards, set_self_pointers};
pub(crate) use tunable_ids::{DEFAULT_HWCAP_MASK, TAGGING_ID, hashed_tunable_order};
