//! The steps of loading that run foreign code: resolvers, then constructors.
//!
//! Each is a phase of each object, which any thread that needs the object may take on.

use heddle_elf::format::DF_1_INITFIRST;
use heddle_sys::thread::ThreadId;

use crate::object::Phase;
use crate::settings::host;
use crate::state::Guard;
use crate::trace::{self, Topic};
use crate::turns::{self, Claim};
use crate::{Object, Ref, Result, Role, relocate};

/// Waits while another thread has `object` in the phase `during`, unless that would never end.
fn await_other_worker(state: &mut Guard, object: Ref<Object>, during: Phase) {
    while object.phase() == during {
        let Some(worker) = object.books(state).worker else {
            return;
        };
        // The stock loader holds no lock during start-up constructors, so programs count on
        // their threads getting through.
        if state.turns.would_close_cycle(worker)
            || object.is_start_up && state.turns.shows_waiting(worker)
        {
            return;
        }
        turns::wait_for(state, worker);
    }
}

fn begin(state: &mut Guard, object: Ref<Object>, during: Phase) {
    object.set_phase(during);
    object.books(state).worker = Some(ThreadId::current());
    state.turns.claim(Claim::Object(object));
}

fn end(state: &mut Guard, object: Ref<Object>, after: Phase) {
    // A constructor may have called `exit`'s handlers by way of another thread.
    if object.phase() != Phase::Finalised {
        object.set_phase(after);
    }
    object.books(state).worker = None;
    state.turns.release();
}

/// Finishes the relocation of `closure`, which has dependents first.
pub(crate) fn resolve_all(state: &mut Guard, closure: &[Ref<Object>]) -> Result<()> {
    for &object in closure.iter().rev() {
        await_other_worker(state, object, Phase::Resolving);
        if object.phase() != Phase::Bound {
            continue;
        }
        begin(state, object, Phase::Resolving);
        let result = relocate::finish(state, object);
        // The program's libc must wait for the program's copy relocations.
        if result.is_ok() && object.is_libc && !object.is_start_up {
            state.unlocked(|| host().start_libc(object));
        }
        end(state, object, if result.is_ok() { Phase::Linked } else { Phase::Bound });
        result?;
    }
    Ok(())
}

pub(crate) fn call_constructors(constructors: impl Iterator<Item = usize>) {
    let (argc, argv, environment) = host().constructor_arguments();
    // SAFETY: the object says that these are its constructors.
    constructors.for_each(|constructor| unsafe {
        turns::call_routine(constructor, [argc, argv as usize, environment as usize])
    });
}

/// Runs the object's constructors, or sees that another thread has.
fn construct(state: &mut Guard, object: Ref<Object>, takes_turns: bool) {
    loop {
        await_other_worker(state, object, Phase::Initialising);
        // libc runs the program's own constructors.
        if object.phase() != Phase::Linked || object.role == Role::Program {
            return;
        }
        if takes_turns {
            turns::await_turn(state);
        }
        if object.phase() == Phase::Linked {
            break;
        }
    }
    begin(state, object, Phase::Initialising);
    state.unlocked(|| {
        trace::say(Topic::Calls, || heddle_sys::text!["\ncalling init: ", object.name(), "\n"]);
        call_constructors(object.constructors());
    });
    end(state, object, Phase::Ready);
}

/// Runs the constructors of the last loaded object that asks to go before all others.
pub(crate) fn construct_first(state: &mut Guard, closure: &[Ref<Object>], takes_turns: bool) {
    let asking = closure.iter().filter(|object| {
        object.phase() == Phase::Linked && object.dynamic.has_flag_1(DF_1_INITFIRST)
    });
    if let Some(&object) = asking.max_by_key(|object| object.serial) {
        construct(state, object, takes_turns);
    }
}

pub(crate) fn construct_all(state: &mut Guard, closure: &[Ref<Object>], takes_turns: bool) {
    closure.iter().rev().for_each(|&object| construct(state, object, takes_turns));
}

/// Runs the object's destructors, if its constructors have started and its destructors have not.
pub(crate) fn destruct(state: &mut Guard, object: Ref<Object>) {
    if matches!(object.phase(), Phase::Initialising | Phase::Ready) {
        object.set_phase(Phase::Finalised);
        state.unlocked(|| {
            trace::say(Topic::Calls, || {
                heddle_sys::text!["\ncalling fini: ", trace::Named(&object), "\n"]
            });
            call_destructors(&object);
        });
    }
}

pub(crate) fn call_destructors(object: &Object) {
    // SAFETY: the object says that these are its destructors.
    object.destructors().for_each(|destructor| unsafe { turns::call_routine(destructor, [0; 3]) });
}
