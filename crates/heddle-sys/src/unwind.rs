//! Cleaning up when an exception or a cancellation unwinds foreign code through the loader.
//!
//! The loader is built without landing pads, so its own frames are skipped and drop nothing.

/// Defines `$name(a, b, c, function)`, which returns `function(a, b, c)` and runs `$cleanup()` if
/// the call is unwound instead.
#[macro_export]
macro_rules! call_with_cleanup {
    (fn $name:ident, $cleanup:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name(a: usize, b: usize, c: usize, function: usize) -> usize {
            extern "C" fn personality(_version: i32, actions: i32) -> i32 {
                const UA_CLEANUP_PHASE: i32 = 2;
                const URC_CONTINUE_UNWIND: i32 = 8;
                if actions & UA_CLEANUP_PHASE != 0 {
                    $cleanup();
                }
                URC_CONTINUE_UNWIND
            }
            $crate::call_with_personality!(personality)
        }
    };
}
