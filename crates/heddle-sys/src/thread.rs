//! Naming threads, and seeing from outside what one is doing.

use core::time::Duration;

use linux_raw_sys::general::__NR_futex;

use crate::file::File;
use crate::text::{c_string, parse_decimal};
use crate::{arch, process, text};

/// A thread's TCB address: free to read, and the same in the child of a `fork`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct ThreadId(usize);

impl ThreadId {
    #[inline]
    pub fn current() -> Self {
        Self(arch::thread_pointer() as usize)
    }

    #[inline]
    pub fn get(self) -> usize {
        self.0
    }
}

/// The kernel's name for a thread of this process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Task(i32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Running,
    /// Asleep on the futex at this address.
    Futex(usize),
    /// Asleep in another system call, or in a page fault.
    Blocked,
}

impl Task {
    pub fn current() -> Self {
        Self(rustix::thread::gettid().as_raw_nonzero().get())
    }

    /// The processor time that the thread has used, or `None` if it is gone.
    pub fn cpu_time(self) -> Option<Duration> {
        const PER_THREAD_SCHEDULER_CLOCK: i32 = 6;
        process::clock(!self.0 << 3 | PER_THREAD_SCHEDULER_CLOCK)
    }

    /// `None` where `/proc` is missing or closed to this process.
    pub fn activity(self) -> Option<Activity> {
        let path = c_string(&text!["/proc/self/task/", self.0 as usize, "/syscall"]);
        let mut buffer = [0; 64];
        let line = File::open(&path).ok()?.read_at(&mut buffer, 0).ok()?;
        let mut fields = line.trim_ascii().split(|&byte| byte == b' ');
        Some(match fields.next()? {
            b"running" => Activity::Running,
            number if parse_decimal(number) == Some(__NR_futex as usize) => {
                let address = core::str::from_utf8(fields.next()?.strip_prefix(b"0x")?).ok()?;
                Activity::Futex(usize::from_str_radix(address, 16).ok()?)
            }
            _ => Activity::Blocked,
        })
    }
}

pub fn yield_now() {
    rustix::thread::sched_yield();
}
