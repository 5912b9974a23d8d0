//! The vDSO's functions, which libc gets from the loader.

use core::ffi::{CStr, c_char};

use heddle_elf::Sym;
use heddle_elf::symbols::{Query, Wanted};
use heddle_link::{Object, Ref, Role, query};

use crate::arch::VDSO_NAMES;
use crate::globals::Vdso;

pub(super) fn entry_points() -> Vdso {
    let Some(vdso) = query::program()
        .and_then(|program| program.next())
        .filter(|object| object.role == Role::Vdso)
    else {
        return Vdso::default();
    };
    let [clock_gettime, gettimeofday, time, getcpu, clock_getres, getrandom] =
        VDSO_NAMES.map(|name| vdso.symbol_address(name.as_bytes()).unwrap_or(0));
    Vdso {
        link_map: vdso.as_ptr() as usize,
        clock_gettime,
        gettimeofday,
        time,
        getcpu,
        clock_getres,
        getrandom,
    }
}

/// `_dl_lookup_symbol_x`, which libc only calls to find `time` and `gettimeofday` in the vDSO.
pub(super) unsafe extern "C" fn look_up(
    name: *const c_char,
    vdso: Ref<Object>,
    symbol: *mut Option<&'static Sym>,
) -> Ref<Object> {
    // SAFETY: libc passes a string and a place for the result.
    unsafe {
        *symbol = vdso.symbols.find(&Query::new(CStr::from_ptr(name).to_bytes(), Wanted::Default))
    };
    vdso
}
