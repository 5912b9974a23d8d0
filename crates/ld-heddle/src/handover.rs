//! Handing a program whose libc is unknown to the system's loader, so that a distribution upgrade
//! cannot strand it. Nothing else ever falls back.

use alloc::vec::Vec;
use core::ffi::{CStr, c_char};

use heddle_glibc::arch::LOADER_NAMES;
use heddle_link::Error;
use heddle_link::start::Foreign;
use heddle_sys::initial_stack::{InitialStack, tags};
use heddle_sys::process::{self, STDERR};
use heddle_sys::text;

const SYSTEM_LOADER: &CStr = LOADER_NAMES[1];

pub fn announce(refusal: &Error) {
    process::print(
        STDERR,
        &text![
            "ld-heddle: ",
            refusal.message(),
            "; using ",
            SYSTEM_LOADER,
            "\n"
        ],
    );
}

/// The system's loader, unless there is none or it is Heddle too.
fn system_loader(refusal: &Error) -> Foreign {
    match Foreign::map(SYSTEM_LOADER) {
        Some(loader) if loader.symbol_address(b"heddle_version").is_none() => {
            announce(refusal);
            loader
        }
        _ => {
            process::print(
                STDERR,
                &text![
                    "ld-heddle: ",
                    refusal.message(),
                    ", and there is no other loader at ",
                    SYSTEM_LOADER,
                    "\n"
                ],
            );
            process::exit(127)
        }
    }
}

/// Starts it as the kernel would have, so that the process stays the program's own.
pub fn to_interpreter(refusal: &Error, mut stack: InitialStack) -> ! {
    let loader = system_loader(refusal);
    stack.set_auxiliary(tags::AT_BASE, loader.image.base);
    // SAFETY: the loader is mapped for good, and the program is as the kernel left it.
    unsafe { heddle_sys::arch::enter(loader.image.at(loader.image.entry), stack.start(), 0) }
}

/// Runs the same command line with it.
pub fn to_command(refusal: &Error, arguments: &[&CStr], environment: *const *const c_char) -> ! {
    system_loader(refusal);
    let rest = arguments.iter().skip(1).map(|argument| argument.as_ptr());
    let list: Vec<_> = [SYSTEM_LOADER.as_ptr()]
        .into_iter()
        .chain(rest)
        .chain([core::ptr::null()])
        .collect();
    // SAFETY: both lists end in null.
    Error::system(SYSTEM_LOADER, "cannot execute", unsafe {
        process::exec(SYSTEM_LOADER, list.as_ptr(), environment)
    })
    .exit()
}
