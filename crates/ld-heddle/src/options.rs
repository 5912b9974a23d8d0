//! The command line, as in ld.so(8).

use alloc::vec::Vec;
use core::ffi::CStr;

use heddle_sys::text;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Task {
    Run,
    Verify,
    Help,
    Version,
    ListTunables,
    ListDiagnostics,
}

#[derive(Default)]
pub struct Options {
    pub lists: bool,
    pub inhibit_cache: bool,
    pub library_path: Option<&'static [u8]>,
    pub inhibit_rpath: Option<&'static [u8]>,
    pub preload: &'static [u8],
    pub audit: Vec<&'static [u8]>,
    pub argv0: Option<&'static CStr>,
    pub hwcaps_prepend: &'static [u8],
    pub hwcaps_mask: Option<&'static [u8]>,
}

impl Options {
    /// Also gives the number of arguments before the program's name, or says what is wrong.
    pub fn parse(arguments: &[&'static CStr]) -> Result<(Self, Task, usize), Vec<u8>> {
        let (mut options, mut task, mut next) = (Self::default(), Task::Run, 1);
        while let Some(option) = arguments
            .get(next)
            .map(|argument| argument.to_bytes())
            .filter(|argument| argument.starts_with(b"--"))
        {
            next += 1;
            let mut value = || {
                next += 1;
                arguments
                    .get(next - 1)
                    .copied()
                    .ok_or_else(|| text!["option '", option, "' needs a value"])
            };
            match option {
                b"--" => break,
                b"--list" => options.lists = true,
                b"--inhibit-cache" => options.inhibit_cache = true,
                b"--library-path" => options.library_path = Some(value()?.to_bytes()),
                b"--inhibit-rpath" => options.inhibit_rpath = Some(value()?.to_bytes()),
                b"--preload" => options.preload = value()?.to_bytes(),
                b"--audit" => options.audit.push(value()?.to_bytes()),
                b"--argv0" => options.argv0 = Some(value()?),
                b"--glibc-hwcaps-prepend" => options.hwcaps_prepend = value()?.to_bytes(),
                b"--glibc-hwcaps-mask" => options.hwcaps_mask = Some(value()?.to_bytes()),
                b"--version" => return Ok((options, Task::Version, next)),
                b"--help" => task = Task::Help,
                b"--verify" | b"--list-tunables" | b"--list-diagnostics" if task == Task::Help => {}
                b"--verify" => task = Task::Verify,
                b"--list-tunables" => task = Task::ListTunables,
                b"--list-diagnostics" => task = Task::ListDiagnostics,
                _ => return Err(text!["unrecognized option '", option, "'"]),
            }
        }
        if matches!(task, Task::Run | Task::Verify) && next >= arguments.len() {
            return Err(text!["missing program name"]);
        }
        Ok((options, task, next))
    }
}
