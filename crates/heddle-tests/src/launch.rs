//! The ways to start a program, and the command line that each one takes.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;

use crate::platform::{loader, platform, setting};
use crate::run::Run;
use crate::scratch::Scratch;

/// Which loader starts a program, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// `ld-heddle PROGRAM`.
    Command,
    /// Heddle as `PT_INTERP`. Only for programs that the test built.
    Interpreter,
    /// Heddle in the system loader's place, in a private mount namespace. Children get it too.
    Mounted,
    /// The stock loader as `PT_INTERP`.
    Stock,
    /// `ld.so PROGRAM`, with the stock loader.
    StockCommand,
}

impl Way {
    /// The ways that tests of Heddle take: all three, or those of `HEDDLE_TEST_WAYS`.
    pub fn selected() -> Vec<Way> {
        let names = setting("HEDDLE_TEST_WAYS");
        let names = names.as_deref().unwrap_or("command,interpreter,mounted");
        let parse = |name: &str| match &*name.trim().to_lowercase() {
            "command" => Way::Command,
            "interpreter" => Way::Interpreter,
            "mounted" => Way::Mounted,
            "stock" => Way::Stock,
            _ => panic!("HEDDLE_TEST_WAYS: {name:?} is not command, interpreter, mounted or stock"),
        };
        names.split(',').map(parse).collect()
    }

    /// Whether Heddle is the loader.
    pub fn is_heddle(self) -> bool {
        !matches!(self, Way::Stock | Way::StockCommand)
    }

    /// Shows, once for each way, that a program started in it has Heddle and no other loader.
    pub(crate) fn prove(self) {
        static PROVEN: [OnceLock<()>; 3] = [const { OnceLock::new() }; 3];
        let Some(proven) = PROVEN.get(self as usize) else {
            return;
        };
        proven.get_or_init(|| {
            let inode = loader().metadata().expect("the loader").ino();
            let dir = Scratch::new("harness");
            let probe = dir.program("probe", "which_loader.c").arg(inode.to_string());
            probe.launch(self).assert_prints("heddle\n");
        });
    }
}

/// Builds a command line out of words of mixed types.
macro_rules! push {
    ($line:expr, $($word:expr),+) => {{ $($line.push(OsString::from($word));)+ }};
}

/// The whole command line for a run. Its variables are set last, out of the wrappers' sight.
pub(crate) fn command_line(run: &Run, way: Way) -> Vec<OsString> {
    let platform = platform();
    let mut line = Vec::new();
    push!(line, "timeout", "--kill-after=1", run.time_limit().as_secs().to_string());
    push!(line, "prlimit", "--core=0");
    line.extend(run.limits.iter().map(OsString::from));

    let mut mounts = platform.libc_mounts();
    if way == Way::Mounted {
        mounts.push((loader().to_owned(), platform.system_loader()));
    }
    mounts.extend(run.mounts.iter().cloned());
    let in_namespace = !mounts.is_empty() || run.unprivileged;
    if in_namespace {
        push!(line, "bwrap", "--die-with-parent", "--dev-bind", "/", "/");
        if run.unprivileged {
            push!(line, "--cap-drop", "ALL");
        }
        for (file, covered) in mounts {
            push!(line, "--ro-bind", file, covered);
        }
    }

    if platform.is_emulated() {
        line.extend(platform.emulator());
    } else if !in_namespace {
        push!(line, "env");
    }
    for (name, value) in run.variables(way) {
        let assignment = [&*name, &*value].join("=".as_ref());
        if platform.is_emulated() {
            push!(line, "-E", assignment);
        } else if in_namespace {
            push!(line, "--setenv", name, value);
        } else {
            push!(line, assignment);
        }
    }

    match way {
        Way::Command => push!(line, loader()),
        Way::StockCommand => push!(line, platform.system_loader()),
        _ => assert!(run.loader_options.is_empty(), "{way:?} takes no loader options"),
    }
    line.extend(run.loader_options.iter().cloned());
    line.extend((!run.program.is_empty()).then(|| run.program.clone()));
    line.extend(run.arguments.iter().cloned());
    line
}
