#![no_main]

#[path = "../../crates/heddle-elf/tests/elf/exercise/elf.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    exercise::all_of(bytes);
});
