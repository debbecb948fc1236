//! `trapline corpus`.

mod check;
mod export;
mod gather;
mod import;
mod list;
mod report;
mod rerun;
mod seeds;
mod sources;
mod traces;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the stored programs
    List(list::Args),
    /// Verify every stored entry, and set the damaged ones aside
    Check(check::Args),
    /// Run every program again from a fresh start, and report the coverage that came back
    Audit(rerun::Args),
    /// Write the fewest programs that reliably reach the same coverage to a new campaign
    Distill(rerun::DistillArgs),
    /// Add programs from files, a corpus.db, a recording, strace's output, other campaigns or a fleet
    Import(import::Args),
    /// Write the programs as syzkaller reads them: a corpus.db, or a folder
    Export(export::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::List(args) => list::run(args),
            Self::Check(args) => check::run(args),
            Self::Audit(args) => rerun::audit(args),
            Self::Distill(args) => rerun::distill(args),
            Self::Import(args) => import::run(args),
            Self::Export(args) => export::run(args),
        }
    }
}
