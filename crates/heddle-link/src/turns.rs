//! Who is running foreign code for the loader, and who waits for whom.
//!
//! Constructors and destructors take turns, but the turn is no lock: a waiter goes ahead once
//! every other holder is evidently waiting for another thread.

use alloc::vec::Vec;
use core::time::Duration;

use heddle_sys::sync::Event;
use heddle_sys::thread::{Task, ThreadId};

use crate::object::Phase;
use crate::stall::{self, Watch};
use crate::state::{Guard, STATE, State};
use crate::{Object, Ref};

/// How often a waiter looks at the thread that it waits for.
const POLL: Duration = Duration::from_millis(10);

static PROGRESS: Event = Event::new();

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Claim {
    /// Starts the claims of one call that finishes opening this object.
    Opening(Ref<Object>),
    /// Starts the claims of a call that unloads.
    Closing,
    /// Starts the claims of any other call.
    Call,
    Turn,
    /// The object is resolving or initialising.
    Object(Ref<Object>),
}

#[derive(Clone, Copy, PartialEq)]
enum Wait {
    Turn,
    Thread(ThreadId),
}

/// A thread with claims.
struct Worker {
    thread: ThreadId,
    task: Task,
    /// Innermost last.
    claims: Vec<Claim>,
    wait: Option<Wait>,
    watch: Watch,
}

impl Worker {
    fn is_waiting(&mut self) -> bool {
        self.wait.is_some() || self.watch.shows_waiting(self.task)
    }
}

pub(crate) struct Turns {
    workers: Vec<Worker>,
    sleepers: usize,
}

impl Turns {
    pub const fn new() -> Self {
        Self { workers: Vec::new(), sleepers: 0 }
    }

    fn worker(&mut self, thread: ThreadId) -> Option<&mut Worker> {
        self.workers.iter_mut().find(|worker| worker.thread == thread)
    }

    pub fn claim(&mut self, claim: Claim) {
        let thread = ThreadId::current();
        if let Some(worker) = self.worker(thread) {
            worker.claims.push(claim);
            worker.watch = Watch::default();
        } else {
            let claims = alloc::vec![claim];
            self.workers.push(Worker {
                thread,
                task: Task::current(),
                claims,
                wait: None,
                watch: Watch::default(),
            });
        }
    }

    pub fn is_mine(&mut self, claim: Claim) -> bool {
        self.worker(ThreadId::current()).is_some_and(|worker| worker.claims.contains(&claim))
    }

    /// Gives up this thread's innermost claim.
    pub fn release(&mut self) -> Option<Claim> {
        let thread = ThreadId::current();
        let claim = self.worker(thread)?.claims.pop();
        self.workers.retain(|worker| !worker.claims.is_empty());
        if self.sleepers > 0 {
            // Until they have looked again, they must not count as part of a cycle.
            self.workers
                .iter_mut()
                .filter(|worker| worker.wait == Some(Wait::Thread(thread)))
                .for_each(|worker| worker.wait = None);
            PROGRESS.notify_all();
        }
        claim
    }

    /// Whether `thread` is this one, or waits for it, however indirectly.
    pub fn would_close_cycle(&mut self, mut thread: ThreadId) -> bool {
        while thread != ThreadId::current() {
            match self.worker(thread).map(|worker| (worker.wait, worker.task)) {
                Some((Some(Wait::Thread(next)), _)) => thread = next,
                Some((None, task)) => return stall::waits_for_me(task),
                _ => return false,
            }
        }
        true
    }

    pub fn shows_waiting(&mut self, thread: ThreadId) -> bool {
        self.worker(thread).is_none_or(Worker::is_waiting)
    }

    /// The thread that has `object` under way. This does not touch the object.
    pub fn holder_of(&self, object: Ref<Object>) -> Option<ThreadId> {
        self.workers
            .iter()
            .find(|worker| worker.claims.contains(&Claim::Object(object)))
            .map(|worker| worker.thread)
    }

    fn turn_is_free(&mut self) -> bool {
        let me = ThreadId::current();
        let others = self
            .workers
            .iter_mut()
            .filter(|worker| worker.thread != me && worker.claims.contains(&Claim::Turn));
        // Every holder is looked at, so that all their watches run at once.
        others.map(Worker::is_waiting).filter(|is_waiting| !is_waiting).count() == 0
    }

    fn set_wait(&mut self, wait: Option<Wait>) {
        if let Some(worker) = self.worker(ThreadId::current()) {
            (worker.wait, worker.watch) = (wait, Watch::default());
        }
    }
}

fn sleep(state: &mut Guard, wait: Wait) {
    state.turns.set_wait(Some(wait));
    state.turns.sleepers += 1;
    PROGRESS.wait(state, POLL);
    state.turns.sleepers = state.turns.sleepers.saturating_sub(1);
    state.turns.set_wait(None);
}

/// Sleeps until `thread` may have made progress. The caller has ruled out a cycle.
pub(crate) fn wait_for(state: &mut Guard, thread: ThreadId) {
    sleep(state, Wait::Thread(thread));
}

/// Returns when no other thread's constructor or destructor is making progress.
pub(crate) fn await_turn(state: &mut Guard) {
    while !state.turns.turn_is_free() {
        sleep(state, Wait::Turn);
    }
}

pub(crate) fn take_turn(state: &mut Guard) {
    await_turn(state);
    state.turns.claim(Claim::Turn);
}

/// An object whose worker will never come back. Resolving can be done again; constructors cannot.
fn abandon(state: &State, object: Ref<Object>) {
    object.books(state).worker = None;
    object.set_phase(if object.phase() == Phase::Resolving { Phase::Bound } else { Phase::Ready });
}

/// Gives up all claims of this thread's innermost call.
pub(crate) fn end_call(state: &mut State) {
    loop {
        match state.turns.release() {
            Some(Claim::Object(object)) => abandon(state, object),
            Some(Claim::Turn) => {}
            Some(Claim::Opening(_) | Claim::Closing | Claim::Call) | None => return,
        }
    }
}

fn end_unwound_call() {
    end_call(&mut STATE.lock());
}

heddle_sys::call_with_cleanup!(fn call_routine_raw, end_unwound_call);

/// Calls a constructor or destructor. If it throws or its thread exits, the claims are given up.
///
/// # Safety
/// `function` must be one, and the lock must not be held.
pub(crate) unsafe fn call_routine(function: usize, [a, b, c]: [usize; 3]) {
    // SAFETY: the caller's promise.
    unsafe { call_routine_raw(a, b, c, function) };
}

/// In the child of a `fork`, where only this thread is left.
pub(crate) fn forget_other_threads(state: &mut State) {
    state.turns.sleepers = 0;
    for mut worker in core::mem::take(&mut state.turns.workers) {
        if worker.thread == ThreadId::current() {
            (worker.task, worker.watch) = (Task::current(), Watch::default());
            state.turns.workers.push(worker);
            continue;
        }
        for claim in worker.claims {
            if let Claim::Object(object) = claim {
                abandon(state, object);
            }
        }
    }
}
