//! `trapline env`.

mod check;
mod export;
mod fuzz;
mod record;
mod replay;
mod show;

use std::process::ExitCode;
use std::time::Instant;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a command, and record all that it gets from the system
    Record(record::Args),
    /// Run a recorded program again, cut off from the system, and print its output
    Replay(replay::Args),
    /// List a recording's processes, sources and messages
    Show(show::Args),
    /// Fuzz a recording: start a campaign in its folder, or resume one
    Fuzz(Box<fuzz::Args>),
    /// Run the findings and the corpus on the program as it is now, and say which findings are fixed
    Check(check::Args),
    /// Write a finding as plain files, and a script that runs the native program on them
    Export(export::Args),
}

impl Command {
    pub fn run(self, launched: Instant) -> anyhow::Result<ExitCode> {
        match self {
            Self::Record(args) => record::run(args),
            Self::Replay(args) => replay::run(args),
            Self::Check(args) => check::run(args),
            Self::Export(args) => export::run(args),
            Self::Show(args) => show::run(args),
            Self::Fuzz(args) => fuzz::run(*args, launched),
        }
    }
}
