//! Judging from outside whether a thread in a constructor is waiting for another thread.

use core::time::Duration;

use heddle_sys::process::monotonic_time;
use heddle_sys::thread::{Activity, Task, ThreadId};

use crate::{state, walk};

/// A thread that has slept this long on one futex is waiting for another.
const ON_A_FUTEX: Duration = Duration::from_millis(50);

/// Sleep and I/O end by themselves, unless they are polling or a pipe to the waiter.
const MOSTLY_IDLE: Duration = Duration::from_millis(1500);

/// Spinning cannot be told from work, except that work ends.
const BUSY: Duration = Duration::from_secs(5);

/// A thread's descriptor, with the word that `pthread_join` sleeps on, is this near its TCB.
const DESCRIPTOR_REACH: usize = 2560;

/// Whether `task` is joining the calling thread, or waiting for its walk of the objects to end.
pub(crate) fn waits_for_me(task: Task) -> bool {
    let Some(Activity::Futex(address)) = task.activity() else {
        return false;
    };
    address.abs_diff(ThreadId::current().get()) < DESCRIPTOR_REACH
        || walk::is_held_up_by_me(address)
}

#[derive(Clone, Copy)]
struct Sample {
    time: Duration,
    cpu_time: Duration,
}

/// What waiters have seen of one call into foreign code.
#[derive(Default)]
pub(crate) struct Watch {
    first: Option<Sample>,
    last_progress: Option<Sample>,
}

impl Watch {
    pub fn shows_waiting(&mut self, task: Task) -> bool {
        let Some(cpu_time) = task.cpu_time() else {
            return true;
        };
        let now = Sample { time: monotonic_time(), cpu_time };
        let first = *self.first.get_or_insert(now);
        let last_progress =
            self.last_progress.filter(|last| last.cpu_time == cpu_time).unwrap_or(now);
        self.last_progress = Some(last_progress);

        let watched = now.time.saturating_sub(first.time);
        let is_still = now.time.saturating_sub(last_progress.time) >= ON_A_FUTEX;
        let is_idle =
            watched >= MOSTLY_IDLE && cpu_time.saturating_sub(first.cpu_time) * 4 < watched;
        watched >= BUSY
            || (is_still || is_idle)
                && match task.activity() {
                    Some(Activity::Running) => false,
                    Some(Activity::Futex(address)) => {
                        !state::locks().iter().any(|lock| lock.sleeps_at(address))
                    }
                    Some(Activity::Blocked) => is_idle,
                    None => true,
                }
    }
}
