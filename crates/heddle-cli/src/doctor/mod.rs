//! `heddle doctor`.

mod library;
pub mod self_test;

use std::ffi::CStr;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};

use crate::output::{self, BAD, GOOD, shown, shown_bytes, styled};
use crate::{Verdict, loader};

/// The output of a command that succeeds; else what it said.
fn output_of(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {}", shown(command.get_program())))?;
    let lines = output.stderr.trim_ascii().split(|&byte| byte == b'\n');
    let complaint = lines.map(shown_bytes).collect::<Vec<_>>().join("\n  ");
    ensure!(output.status.success(), "{complaint} ({})", output.status);
    Ok(shown_bytes(output.stdout.trim_ascii()))
}

fn check_loader(loader: &Path) -> Result<String> {
    let version = output_of(Command::new(loader).arg("--version"))?;
    let own = env!("CARGO_PKG_VERSION");
    ensure!(
        version.split(' ').nth(1) == Some(own),
        "{} says \"{version}\", and heddle is {own}\n  Install both from one release.",
        shown(loader)
    );
    Ok(format!("{}, version {own}", shown(loader)))
}

/// To list libc's tunables, the loader must first examine it and accept it.
fn check_libc(loader: &Path) -> Result<String> {
    // SAFETY: it returns a constant string.
    let version = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy();
    output_of(Command::new(loader).arg("--list-tunables")).map_err(|error| {
        anyhow!(
            "glibc {version} is not supported: {error}\n  Programs still run, but under the \
             system's loader. Use a release of Heddle and a glibc that suit each other."
        )
    })?;
    Ok(format!("glibc {version} is supported"))
}

/// `launcher` runs what follows it under Heddle.
fn check_threads(launcher: &mut Command) -> Result<String> {
    output_of(launcher.arg(loader::own_path()?).args(["doctor", "--self-test"]))?;
    Ok(format!(
        "{} live threads use {} of initial-exec TLS loaded late",
        self_test::THREADS,
        output::size(library::TLS_SIZE as u64)
    ))
}

fn report(subject: &str, result: Result<String>) -> Result<bool> {
    let (mark, text) = match &result {
        Ok(text) => (styled(GOOD, "ok  "), text.clone()),
        Err(error) => {
            (styled(BAD, "FAIL"), format!("{error:#}").replace('\n', "\n                "))
        }
    };
    output::print(format!("{mark}  {subject:10}  {text}\n"))?;
    Ok(result.is_ok())
}

pub fn examine() -> Result<Verdict> {
    let loader = match loader::find() {
        Ok(loader) => loader,
        Err(error) => return report("loader", Err(error)).map(Verdict::fine_if),
    };
    if !(report("loader", check_loader(&loader))? && report("libc", check_libc(&loader))?) {
        return Ok(Verdict::Trouble);
    }
    let mut through_run = Command::new(loader::own_path()?);
    let is_fine = report("self-test", check_threads(&mut Command::new(&loader)))?
        & report("heddle run", check_threads(through_run.arg("run")))?;
    Ok(Verdict::fine_if(is_fine))
}
