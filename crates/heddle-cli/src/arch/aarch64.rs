use heddle_elf::format::{self, RelocationType};

pub const INITIAL_EXEC_RELOCATION: RelocationType = format::R_AARCH64_TLS_TPREL;
