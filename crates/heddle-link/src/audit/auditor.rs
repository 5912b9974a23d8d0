//! Loading auditors, each into a namespace of its own.

use alloc::vec::Vec;
use core::ffi::{c_char, c_void};

use heddle_elf::Sym;
use heddle_elf::symbols::Wanted;
use heddle_sys::once::Once;
use heddle_sys::process::{self, STDERR};
use heddle_sys::text;

use crate::query::{self, Handle};
use crate::{Destination, Mode, Object, Ref, Result, Source, arch, close, open};

/// `LAV_CURRENT`.
const INTERFACE_VERSION: u32 = 2;

type Cookie = *mut usize;
type Registers = *mut c_void;
type Name = *const c_char;

pub(super) struct Auditor {
    pub activity: Option<unsafe extern "C" fn(Cookie, u32)>,
    pub search: Option<unsafe extern "C" fn(Name, Cookie, u32) -> Name>,
    pub open: Option<unsafe extern "C" fn(*mut c_void, usize, Cookie) -> u32>,
    pub close: Option<unsafe extern "C" fn(Cookie) -> u32>,
    pub preinit: Option<unsafe extern "C" fn(Cookie)>,
    pub bind: Option<unsafe extern "C" fn(*mut Sym, u32, Cookie, Cookie, *mut u32, Name) -> usize>,
    pub plt_enter: Option<PltEnter>,
    pub plt_exit: Option<PltExit>,
}

type PltEnter = unsafe extern "C" fn(
    *mut Sym,
    u32,
    Cookie,
    Cookie,
    Registers,
    *mut u32,
    Name,
    *mut isize,
) -> usize;
type PltExit =
    unsafe extern "C" fn(*mut Sym, u32, Cookie, Cookie, Registers, Registers, Name) -> u32;

/// Unset unless there is at least one.
pub(super) static AUDITORS: Once<Vec<Auditor>> = Once::new();

/// # Safety
/// `F` must be the function pointer type of the hook called `name`.
unsafe fn hook<F: Copy>(object: Ref<Object>, name: &[u8]) -> Option<F> {
    let address = query::symbol(Handle::Object(object), name, Wanted::Default, 0)
        .ok()
        .filter(|&address| address != 0)?;
    // SAFETY: the caller's promise.
    Some(unsafe { core::mem::transmute_copy(&address) })
}

/// `Err` holds the line to print, if any.
fn examine(object: Ref<Object>, name: &[u8]) -> core::result::Result<Auditor, Vec<u8>> {
    // SAFETY: the types are those of rtld-audit(7).
    unsafe {
        let agree: unsafe extern "C" fn(u32) -> u32 = hook(object, b"la_version")
            .ok_or_else(|| refusal(name, b"undefined symbol: la_version"))?;
        match agree(INTERFACE_VERSION) {
            0 => Err(Vec::new()),
            arch::OLDEST_AUDIT_VERSION..=INTERFACE_VERSION => Ok(Auditor {
                activity: hook(object, b"la_activity"),
                search: hook(object, b"la_objsearch"),
                open: hook(object, b"la_objopen"),
                close: hook(object, b"la_objclose"),
                preinit: hook(object, b"la_preinit"),
                bind: hook(object, b"la_symbind64"),
                plt_enter: hook(object, arch::PLT_ENTER),
                plt_exit: hook(object, arch::PLT_EXIT),
            }),
            version => Err(text![
                "ERROR: audit interface '",
                name,
                "' requires version ",
                version as usize,
                " (maximum supported version ",
                INTERFACE_VERSION as usize,
                "); ignored.\n"
            ]),
        }
    }
}

fn refusal(name: &[u8], reason: &[u8]) -> Vec<u8> {
    text![
        "ERROR: ld.so: object '",
        name,
        "' cannot be loaded as audit interface: ",
        reason,
        "; ignored.\n"
    ]
}

/// An auditor that cannot be used is reported and passed over.
#[cold]
pub(crate) fn load(names: &[&[u8]]) -> Result<()> {
    let mut auditors = Vec::new();
    for name in names {
        let complaint = match open(
            Source::Name(name),
            Destination::Auditor,
            Mode { is_lazy: true, ..Mode::default() },
            0,
        ) {
            Ok(object) => {
                let object = object.expect("it was to be loaded");
                let Err(complaint) = examine(object, name).map(|auditor| auditors.push(auditor))
                else {
                    continue;
                };
                close(object.as_ptr(), false)?;
                complaint
            }
            Err(error) if error.is_unsupported_libc() => return Err(error),
            Err(error) => refusal(name, &error.text),
        };
        process::print(STDERR, &complaint);
    }
    if !auditors.is_empty() {
        AUDITORS.set(auditors);
    }
    Ok(())
}
