use heddle_elf::format::{self, RelocationType};

pub const INITIAL_EXEC_RELOCATION: RelocationType = format::R_X86_64_TPOFF64;
