//! What a run did.

use std::fmt;

use crate::launch::Way;

/// The result of one run. Its `Display` form suits an assertion's message.
pub struct Outcome {
    /// How the program was started.
    pub way: Way,
    /// As a shell reports it: 128 plus the number of a fatal signal.
    pub status: i32,
    /// The standard output, with invalid UTF-8 replaced.
    pub stdout: String,
    /// The standard error, likewise.
    pub stderr: String,
    pub(crate) timed_out: bool,
    pub(crate) command: String,
}

impl Outcome {
    /// Asserts status 0.
    #[track_caller]
    pub fn assert_success(&self) -> &Self {
        assert!(self.status == 0, "expected status 0\n{self}");
        self
    }

    /// Asserts status 0 and exactly this output.
    #[track_caller]
    pub fn assert_prints(&self, expected: &str) {
        self.assert_success();
        assert!(self.stdout == expected, "expected this output:\n{expected}\n{self}");
    }

    /// Asserts a status, and that stderr holds each of `phrases`.
    #[track_caller]
    pub fn assert_fails(&self, status: i32, phrases: &[&str]) {
        assert!(self.status == status, "expected status {status}\n{self}");
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "expected {phrase:?} on stderr\n{self}");
        }
    }

    /// Asserts the same status, stdout and stderr as another run's.
    #[track_caller]
    pub fn assert_same_as(&self, other: &Self) {
        assert!(
            self.status == other.status
                && self.stdout == other.stdout
                && self.stderr == other.stderr,
            "the runs differ\n{self}\n{other}"
        );
    }

    /// Asserts status 0, and returns the whole numbers on stdout.
    #[track_caller]
    pub fn numbers(&self) -> Vec<i64> {
        let words = self.assert_success().stdout.split_whitespace();
        words.filter_map(|word| word.parse().ok()).collect()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "== {:?}: status {}\n{}", self.way, self.status, self.command)?;
        write!(f, "-- stdout\n{}-- stderr\n{}", self.stdout, self.stderr)
    }
}
