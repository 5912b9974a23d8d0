//! A few seconds of the soak command.

use heddle_tests::needs;
use std::process::Command;

#[test]
fn a_few_seconds_of_everything_at_once() {
    needs!(Native, Unwinder);
    let output = Command::new(env!("CARGO_BIN_EXE_soak")).arg("4").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains("forks"));
}
