//! The command line, from which help, manual pages and completions are made.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueHint};
use clap_complete::Shell;

/// Run programs under Heddle, a dynamic linker whose static TLS does not run out
#[derive(Parser)]
#[command(
    name = "heddle",
    version,
    after_help = "\
Examples:
  heddle run python3 app.py        Run a program, and its children, under Heddle
  heddle adopt venv/bin/python3    Make a program use Heddle from now on
  heddle deps ./plugin.so          See which libraries a file gets, and why
  heddle doctor                    Check that Heddle works on this machine

Environment:
  HEDDLE_STATIC_TLS    Each thread's reserve of static TLS, such as 64M (default 4M)
  HEDDLE_CACHE         Set it to off to do without launch plans"
)]
pub struct CommandLine {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a program or script, and its children, under Heddle
    ///
    /// The program takes this command's place, so its signals and exit status are its own. No
    /// privileges are needed and no file is changed: Heddle comes in through LD_AUDIT. That does
    /// not reach set-id programs, or children that are started with a cleared environment.
    ///
    /// If the program cannot be started, the status is 127 (not found), 126 (not executable) or
    /// 125 (no usable ld-heddle).
    #[command(after_help = "\
Examples:
  heddle run python3 -c 'import ctypes; ctypes.CDLL(\"libjemalloc.so.2\")'
  heddle run make test
  HEDDLE_STATIC_TLS=64M heddle run java -jar app.jar")]
    Run {
        /// The program, found in PATH, and its arguments
        #[arg(required = true, trailing_var_arg = true, value_names = ["PROGRAM", "ARGS"], num_args = 1.., value_hint = ValueHint::CommandWithArguments)]
        command: Vec<OsString>,
    },

    /// Show or clear the launch plans
    ///
    /// The loader stores a plan for each large program, to start it faster next time. Plans are
    /// only a cache, and can be removed at any moment.
    #[command(after_help = "\
Examples:
  heddle cache
  heddle cache clear")]
    Cache {
        #[command(subcommand)]
        action: Option<CacheAction>,
    },

    /// Print the completion script for a shell
    #[command(after_help = "\
Examples:
  source <(heddle completions bash)
  heddle completions fish > ~/.config/fish/completions/heddle.fish")]
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: Shell,
    },

    /// Write the manual pages into a folder
    #[command(after_help = "\
Examples:
  heddle man ~/.local/share/man/man1")]
    Man {
        /// The folder, which is made if need be
        #[arg(value_hint = ValueHint::DirPath)]
        folder: PathBuf,
    },
}

#[derive(Subcommand, Default)]
pub enum CacheAction {
    /// List the plans (the default)
    #[default]
    Show,
    /// Remove all plans
    Clear,
}
