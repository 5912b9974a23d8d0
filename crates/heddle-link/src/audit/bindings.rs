//! `la_symbind`, `la_pltenter` and `la_pltexit`.

use core::ffi::{c_char, c_void};
use core::sync::atomic::Ordering::Relaxed;

use heddle_elf::symbols::Symbol;
use heddle_elf::{NATIVE, Sym};
use heddle_sys::once::Once;

use super::auditor::{AUDITORS, Auditor};
use super::{Interest, watchers};
use crate::lookup::Definition;
use crate::{Object, Ref, arch, lazy};

const BIND_TO: u32 = 1;
const BIND_FROM: u32 = 2;

const NO_PLT_ENTER: u32 = 1;
const NO_PLT_EXIT: u32 = 2;
const NO_PLT_HOOKS: u32 = NO_PLT_ENTER | NO_PLT_EXIT;
const FROM_DLSYM: u32 = 8;
const VALUE_CHANGED: u32 = 16;

/// The PLT hooks of auditors beyond this many cannot be turned off for single symbols.
const TRACKED_AUDITORS: usize = 32;

/// A traced PLT entry, once it is bound.
pub(super) type Slot = Once<Traced>;

pub(super) struct Traced {
    definition: Option<Definition>,
    address: usize,
    /// Two bits for each auditor: the PLT hooks that it has turned off.
    silenced: core::sync::atomic::AtomicU64,
    is_changed: bool,
}

/// One binding on its way through the auditors, each of which may change the address.
struct Event<'a> {
    from: &'a Object,
    to: &'a Object,
    symbol: Sym,
    index: u32,
    name: *const c_char,
    changed: u32,
}

impl<'a> Event<'a> {
    fn new(from: &'a Object, definition: &'a Definition, address: usize) -> Self {
        let (to, mut symbol) = (&*definition.object, *definition.symbol);
        let name = to.symbols.strings.c_str(symbol.name_offset()).unwrap_or_default().as_ptr();
        symbol.st_value.set(NATIVE, address as u64);
        Self {
            from,
            to,
            symbol,
            index: to.symbols.index_of(definition.symbol) as u32,
            name,
            changed: 0,
        }
    }

    /// The auditors that want it, with their numbers and both cookies. For `dlsym`, an interest
    /// in either end will do.
    fn audience(
        &self,
        either: bool,
    ) -> impl Iterator<Item = (usize, &'static Auditor, *mut usize, *mut usize)> + use<'a> {
        let has = |interest: &Interest, flag| interest.flags.load(Relaxed) & flag != 0;
        watchers(self.from).zip(watchers(self.to)).enumerate().filter_map(
            move |(number, ((auditor, from), (_, to)))| {
                let wanted = if either {
                    has(from, BIND_FROM) || has(to, BIND_TO)
                } else {
                    has(from, BIND_FROM) && has(to, BIND_TO)
                };
                wanted.then_some((number, auditor, from.cookie.as_ptr(), to.cookie.as_ptr()))
            },
        )
    }

    fn redirect(&mut self, address: usize) {
        if address != self.symbol.value() {
            self.symbol.st_value.set(NATIVE, address as u64);
            self.changed = VALUE_CHANGED;
        }
    }

    /// Calls `la_symbind`, and returns which PLT hooks were turned off.
    fn announce(&mut self, initial_flags: u32) -> u64 {
        let mut silenced = 0;
        for (number, auditor, from, to) in self.audience(initial_flags & FROM_DLSYM != 0) {
            let (Some(hook), mut flags, mut symbol) =
                (auditor.bind, initial_flags | self.changed, self.symbol)
            else {
                continue;
            };
            // SAFETY: the auditor's hook, called as rtld-audit(7) says.
            self.redirect(unsafe {
                hook(&mut symbol, self.index, from, to, &mut flags, self.name)
            });
            silenced |= silence_bits(number, flags);
        }
        silenced
    }
}

fn silence_bits(auditor: usize, flags: u32) -> u64 {
    if auditor < TRACKED_AUDITORS { u64::from(flags & NO_PLT_HOOKS) << (2 * auditor) } else { 0 }
}

fn announced(from: &Object, definition: Definition, address: usize, flags: u32) -> usize {
    if from.audit.get().is_none() {
        return address;
    }
    let mut event = Event::new(from, &definition, address);
    event.announce(flags);
    event.symbol.value()
}

pub(crate) fn bound_now(from: Ref<Object>, definition: Definition, address: usize) -> usize {
    announced(&from, definition, address, NO_PLT_HOOKS)
}

pub(crate) fn bound_lazily(from: Ref<Object>, definition: Definition, address: usize) -> usize {
    announced(&from, definition, address, 0)
}

pub(crate) fn bound_by_name(from: Ref<Object>, definition: Definition, address: usize) -> usize {
    announced(&from, definition, address, FROM_DLSYM)
}

#[inline]
pub(crate) fn watches_bindings(object: &Object) -> bool {
    object.audit.get().is_some() && AUDITORS.iter().any(|auditor| auditor.bind.is_some())
}

pub(crate) fn traces_plt(object: &Object) -> bool {
    watchers(object).any(|(auditor, _)| auditor.plt_enter.is_some() || auditor.plt_exit.is_some())
}

/// The stub for the object's PLT, if auditors trace it.
pub(crate) fn prepare_plt(object: &Object) -> Option<usize> {
    object
        .audit
        .get()
        .filter(|_| traces_plt(object))?
        .plt
        .set(object.plt.iter().map(|_| Slot::new()).collect());
    Some(arch::traced_stub())
}

/// Runs `work` on the entry's binding, which is made on first use.
fn with_traced<R>(object: Ref<Object>, index: usize, work: impl FnOnce(&Traced) -> R) -> R {
    let slot = object.audit.plt.get().and_then(|slots| slots.get(index));
    if let Some(traced) = slot.and_then(Slot::get) {
        return work(traced);
    }
    let lazy::Callee { definition, stand_in, is_lasting } = lazy::find_callee(object, index);
    let mut traced = Traced { definition, address: 0, silenced: 0.into(), is_changed: false };
    if let Some(definition) = definition {
        let mut event = Event::new(&object, &definition, definition.resolve(stand_in));
        traced.silenced = event.announce(0).into();
        (traced.address, traced.is_changed) = (event.symbol.value(), event.changed != 0);
    }
    let result = work(&traced);
    if let Some(slot) = slot.filter(|_| is_lasting) {
        slot.set(traced);
    }
    result
}

impl Traced {
    fn is_silenced(&self, auditor: usize, hook: u32) -> bool {
        self.silenced.load(Relaxed) & silence_bits(auditor, hook) != 0
    }
}

/// Returns the function to call, and raises `stack_bytes` to what any auditor wants passed on.
///
/// # Safety
/// `registers` must be this machine's `La_*_regs`.
pub(crate) unsafe fn enter_plt(
    object: Ref<Object>,
    index: usize,
    registers: *mut c_void,
    stack_bytes: &mut isize,
) -> usize {
    with_traced(object, index, |traced| {
        let Some(definition) = &traced.definition else {
            return traced.address;
        };
        let mut event = Event::new(&object, definition, traced.address);
        event.changed = if traced.is_changed { VALUE_CHANGED } else { 0 };
        for (number, auditor, from, to) in event.audience(false) {
            let Some(hook) =
                auditor.plt_enter.filter(|_| !traced.is_silenced(number, NO_PLT_ENTER))
            else {
                continue;
            };
            let (mut symbol, mut flags, mut wanted) = (event.symbol, event.changed, -1);
            // SAFETY: the auditor's hook, called as rtld-audit(7) says.
            event.redirect(unsafe {
                hook(
                    &mut symbol,
                    event.index,
                    from,
                    to,
                    registers,
                    &mut flags,
                    event.name,
                    &mut wanted,
                )
            });
            traced.silenced.fetch_or(silence_bits(number, flags), Relaxed);
            if !traced.is_silenced(number, NO_PLT_EXIT) {
                *stack_bytes = wanted.max(*stack_bytes);
            }
        }
        event.symbol.value()
    })
}

/// # Safety
/// `arguments` and `results` must be this machine's `La_*_regs` and `La_*_retval`.
pub(crate) unsafe fn leave_plt(
    object: Ref<Object>,
    index: usize,
    arguments: *mut c_void,
    results: *mut c_void,
) {
    with_traced(object, index, |traced| {
        let Some(definition) = &traced.definition else {
            return;
        };
        let event = Event::new(&object, definition, traced.address);
        for (number, auditor, from, to) in event.audience(false) {
            if let Some(hook) =
                auditor.plt_exit.filter(|_| !traced.is_silenced(number, NO_PLT_EXIT))
            {
                // SAFETY: the auditor's hook, called as rtld-audit(7) says.
                unsafe {
                    hook(
                        &mut { event.symbol },
                        event.index,
                        from,
                        to,
                        arguments,
                        results,
                        event.name,
                    )
                };
            }
        }
    });
}
