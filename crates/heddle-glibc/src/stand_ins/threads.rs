//! Threads that run on a stack of their creator's, and `fork` among threads.

use core::ffi::{c_int, c_void};
use core::ptr::NonNull;

use heddle_sys::arch::call_on_stack;
use heddle_tls::Tcb;

use super::attributes::Attributes;
use crate::arch::descriptor_offset;
use crate::host::libc::libc_function;
use crate::host::thread_state::{Launch, StartRoutine, ThreadState};
use crate::host::{CONTRACT, tcbs};
use crate::thread::Thread;

unsafe extern "C" fn start_on_callers_stack(_: *mut c_void) -> *mut c_void {
    let Launch {
        routine,
        argument,
        stack_top,
        ..
    } = ThreadState::current().launch.get();
    // SAFETY: the creator gave this stack for the purpose.
    unsafe { call_on_stack(argument, routine.expect("set by the creator"), stack_top) }
}

pub(super) unsafe extern "C" fn create(
    thread: *mut c_void,
    attributes: Option<&Attributes>,
    routine: StartRoutine,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the function's type, and `pthread_create`'s contract.
    unsafe {
        let create = libc_function!(pthread_create: fn(*mut c_void, Option<&Attributes>, StartRoutine, *mut c_void) -> c_int);
        let Some(attributes) = attributes.filter(|attributes| attributes.stack_top != 0) else {
            let renewed = attributes
                .filter(|attributes| attributes.is_outdated())
                .map(|attributes| attributes.without_stack_address());
            return create(thread, renewed.as_ref().or(attributes), routine, argument);
        };
        // libc calls back on this thread for the new TCB, which then takes the launch over.
        let launch = Launch {
            routine: Some(routine),
            argument,
            stack_top: attributes.stack_top,
            stack_size: attributes.requested_size(),
        };
        let next_launch = &ThreadState::current().next_launch;
        next_launch.set(&launch);
        let result = create(
            thread,
            Some(&attributes.without_stack_address()),
            start_on_callers_stack,
            argument,
        );
        next_launch.set(core::ptr::null());
        result
    }
}

pub(super) unsafe extern "C" fn get_attributes(
    descriptor: NonNull<u8>,
    attributes: *mut Attributes,
) -> c_int {
    // SAFETY: the function's type, and `pthread_getattr_np`'s contract: the thread exists. Its
    // launch does not change while it does.
    unsafe {
        let result = libc_function!(pthread_getattr_np: fn(NonNull<u8>, *mut Attributes) -> c_int)(
            descriptor, attributes,
        );
        let tcb = Tcb(descriptor.offset(-descriptor_offset(CONTRACT.layout.thread_size())));
        let launch = ThreadState::of(tcb).launch.get();
        if result == 0 && launch.stack_top != 0 {
            (*attributes).report_stack(launch.stack_top, launch.stack_size);
        } else if result == 0 && Thread::at(&CONTRACT.layout, tcb.at(0)).stack().start != 0 {
            (*attributes).report_addition(ThreadState::of(tcb).shape().stack_addition);
        }
        result
    }
}

pub(super) extern "C" fn fork() -> c_int {
    // SAFETY: the function's type.
    let fork = || unsafe { libc_function!(fork: fn() -> c_int)() };
    if tcbs::has_threads() {
        heddle_link::fork::in_turn(fork)
    } else {
        fork()
    }
}
