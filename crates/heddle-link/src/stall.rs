//! Judging from outside whether a thread in a constructor is waiting for another thread.

use core::time::Duration;

use heddle_sys::process::monotonic_time;
use heddle_sys::thread::{Activity, Task};

use crate::state;

/// A thread that has slept this long on one futex is waiting for another.
const ON_A_FUTEX: Duration = Duration::from_millis(50);

/// Sleep and I/O end by themselves, unless they are polling or a pipe to the waiter.
const MOSTLY_IDLE: Duration = Duration::from_millis(1500);

/// Spinning cannot be told from work, except that work ends.
const BUSY: Duration = Duration::from_secs(5);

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
        let now = Sample {
            time: monotonic_time(),
            cpu_time,
        };
        let first = *self.first.get_or_insert(now);
        let last_progress = self
            .last_progress
            .filter(|last| last.cpu_time == cpu_time)
            .unwrap_or(now);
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
