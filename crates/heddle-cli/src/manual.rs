//! Completions and manual pages.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_complete::Shell;

use crate::Verdict;
use crate::command_line::CommandLine;
use crate::output::{self, shown};

pub fn completions(shell: Shell) -> Result<Verdict> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "heddle", &mut script);
    output::print(script).map(|()| Verdict::Fine)
}

pub fn pages(folder: &Path) -> Result<Verdict> {
    let command: Command = CommandLine::command();
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .with_context(|| format!("cannot write manual pages into {}", shown(folder)))?;
    Ok(Verdict::Fine)
}
