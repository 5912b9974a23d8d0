//! glibc on x86-64.

mod cpu;
mod layout;
mod syscalls;
mod tcb;
mod tunable_ids;

pub use cpu::{Cpu, SaveArea, SaveInstruction};
pub(crate) use layout::{
    CpuLayout, REVIEWED_BUILDS, ReviewedBuild, SIZES_ENDING_IN_RSEQ, starts_by_reading,
};
pub(crate) use syscalls::{register_rseq, set_robust_list, set_tid_address};
pub(crate) use tcb::{descriptor_offset, inherit_header, set_guards, set_self_pointers};
pub(crate) use tunable_ids::hashed_tunable_order;
